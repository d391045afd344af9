"""The op `tilecc::call`, which stands in a graph for any function that writes to some of its tensors.

Tensors and numbers are the op's arguments, so that sizes may be symbolic. All else is in an outline.
"""

from collections.abc import Callable, Collection, Iterator
from enum import Enum
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilecc.core.dtypes import DType, dtype_named
from tilecc.jit.signature import Partitioned
from tilecc.torch import registry
from tilecc.torch.cut_gradients import warn_on_calls

Outline = tuple[Any, ...]
"""A tag, and then what a value of that kind is made from."""


class Leaves:
    """Takes values apart. `torch.compile` traces this."""

    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self.integers: list[Any] = []
        self.floats: list[Any] = []
        self.has_foreign_array = False

    def outline(self, value: Any) -> Outline:
        if value is None or isinstance(value, (bool, str, Enum)):
            return "constant", value
        if isinstance(value, torch.Tensor):
            self.tensors.append(value)
            return ("tensor",)
        if isinstance(value, (int, torch.SymInt)):
            if statically_known_true(value > 2**63 - 1):
                return "constant", value
            self.integers.append(value)
            return ("integer",)
        if isinstance(value, (float, torch.SymFloat)):
            self.floats.append(value)
            return ("float",)
        if isinstance(value, (tuple, list)):
            return "tuple", type(value) if hasattr(value, "_fields") else None, self._outlines(value)
        if isinstance(value, dict):
            return "dict", tuple(value), self._outlines(value.values())
        if isinstance(value, Partitioned):
            return "partitioned", self._outlines((value.array, value.tile))
        if isinstance(value, DType):
            return "dtype", value.name
        self.has_foreign_array = self.has_foreign_array or hasattr(value, "__dlpack__")
        return "constant", value

    def _outlines(self, values: Any) -> tuple[Outline, ...]:
        return tuple([self.outline(value) for value in values])


def rebuild(outline: Outline, tensors: Iterator[Any], integers: Iterator[Any], floats: Iterator[Any]) -> Any:
    # A closure that called itself would be a cycle, and keep the tensors until the next collection.
    built = partial(rebuild, tensors=tensors, integers=integers, floats=floats)
    match outline:
        case "constant", value:
            return value
        case "tuple", kind, items:
            return tuple.__new__(kind or tuple, map(built, items))
        case "dict", keys, items:
            return dict(zip(keys, map(built, items), strict=True))
        case "partitioned", items:
            return Partitioned(*map(built, items))
        case "dtype", name:
            return dtype_named(name)
    return next({"tensor": tensors, "integer": integers, "float": floats}[outline[0]])


class Placeholder:
    """Stands for a tensor, while it is found out which ones are written."""

    def __init__(self, number: int) -> None:
        self.number = number


def placeholders(outline: Outline) -> Any:
    return rebuild(outline, map(Placeholder, count()), count(), map(float, count()))


class Call(NamedTuple):
    function: Callable[..., Any]
    outline: Outline
    """Of its arguments."""
    written: tuple[int, ...]
    """The numbers of the tensors that it writes."""


def register(name: str, function: Callable[..., Any], outline: Outline, written: Collection[Any]) -> Any:
    """What `record` needs. `written` holds placeholders, and may hold anything else."""
    numbers = tuple(sorted(each.number for each in written if isinstance(each, Placeholder)))
    return registry.register(name, Call(function, outline, numbers)), numbers


def record(registered: tuple[str, tuple[int, ...]], leaves: Leaves) -> None:
    key, numbers = registered
    written = [tensor for number, tensor in enumerate(leaves.tensors) if number in numbers]
    read = [tensor for number, tensor in enumerate(leaves.tensors) if number not in numbers]
    torch.ops.tilecc.call(key, written, read, leaves.integers, leaves.floats)


def _run(key: str, written: list[Any], read: list[Any], integers: list[int], floats: list[float]) -> None:
    call, sources = registry.find(key), (iter(read), iter(written))
    tensors = (next(sources[number in call.written]) for number in count())
    call.function(*rebuild(call.outline, tensors, iter(integers), iter(floats)))


_SCHEMA = "(str key, Tensor(a!)[] written, Tensor[] read, SymInt[] integers, float[] floats) -> ()"
_op = torch.library.custom_op("tilecc::call", _run, mutates_args=["written"], schema=_SCHEMA)
_op.register_fake(lambda *args: None)
warn_on_calls("tilecc::call", lambda key, written, *_: (key.partition(":")[0], written))
