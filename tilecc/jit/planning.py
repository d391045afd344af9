"""`tc.planned`: runs a function of arrays once for their metadata, and then repeats only what it enqueued."""

import inspect
import operator
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import compress
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from tilecc.core.dependencies import MISSING, mutable_part
from tilecc.core.errors import ContractError
from tilecc.jit.checked import Checked
from tilecc.jit.function_scripts import Result, Unrepeatable, names_read_by, script_of, written_in
from tilecc.jit.launch_path import LaunchPath
from tilecc.jit.scripts import Script
from tilecc.runtime.arrays import Array
from tilecc.runtime.gradients import callers_level, warn_if_cut
from tilecc.runtime.interop import describe, is_array
from tilecc.runtime.pytorch import is_in_dynamo
from tilecc.runtime.records import ArrayRecord
from tilecc.runtime.streams import Launch, entered_streams
from tilecc.runtime.tracing import Trace, traced_by, tracing

_P = ParamSpec("_P")
_R = TypeVar("_R")


def planned(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Makes a function that shapes views, allocates and launches about as cheap as its launches.

    On a GPU it runs once for each kind of call, and later calls repeat what it allocated and launched.
    So it may depend only on its arrays' metadata and on its other arguments. Inside, every array is a
    `tc.Array`. One that it returns is an argument or a new array, and comes back in its own framework.
    """
    if not isinstance(function, FunctionType):
        raise ContractError(f"@tc.planned takes a plain function, not {function!r}")
    return entry_of(Planned(function), function)


def entry_of(caller: "Planned", function: Callable[_P, _R]) -> Callable[_P, _R]:
    path = LaunchPath(allocates=True)

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if is_in_dynamo():
            return caller.call_traced(call, args, kwargs)  # type: ignore[no-any-return]
        if kwargs:
            return path.enter(caller, tuple(kwargs), (*args, *kwargs.values()))  # type: ignore[no-any-return]
        return path.enter(caller, (), args)  # type: ignore[no-any-return]

    return call


def split_arguments(keywords: Sequence[str], values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    count = len(values) - len(keywords)
    return tuple(values[:count]), dict(zip(keywords, values[count:], strict=True))


class Planned:
    """In place of a grid, it has the names of the arguments that are given by keyword, which come last."""

    _stream = None
    _queue: Any = None

    def __init__(self, function: Any) -> None:
        self.function, self.name = function, function.__name__
        self._positional = list(inspect.signature(function).parameters)

    def call_traced(self, call: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """`torch.compile` traces this. Given tensors in place of views, the function might act otherwise."""
        return sys.modules["torch"].compiler.disable(call)(*args, **kwargs)

    def _run(self, grid: Any, values: tuple[Any, ...]) -> tuple[Any, Script | None]:
        names = [*self._positional, *["..."] * len(values)][: len(values) - len(grid)] + list(grid)
        arrays = {at: value for at, value in enumerate(values) if is_array(value)}
        records = {at: describe(each, f"`{names[at]}` of `{self.name}`") for at, each in arrays.items()}
        if tracing.get() is not None:
            return self._call(grid, values, records), None
        trace, watched = Trace(entered_streams.get()), names_read_by(self.function)
        with traced_by(trace):
            returned = self._call(grid, values, {at: trace.follow(arrays[at], records[at]) for at in arrays})
        made = tuple(trace.arrays[len(arrays) :])
        result = self._result(returned, trace, [*arrays, *range(len(values), len(values) + len(made))])
        # This drops the views that it returned.
        returned = result((*values, *made, returned))
        warn_if_cut(self.name, values, compress(trace.arrays, written_in(trace)))
        try:
            script = script_of(trace, watched, values, arrays, result)
        except Unrepeatable as reason:
            message, script = f"`{self.name}` cannot be planned, because it {reason}", None
            warnings.warn(message, RuntimeWarning, stacklevel=callers_level())
        return returned, script

    def _call(self, keywords: Any, values: tuple[Any, ...], records: dict[int, ArrayRecord]) -> Any:
        """It gets views, so that it cannot use a framework's own operations, which would not be repeated."""
        views = list(values)
        for at, record in records.items():
            views[at] = values[at]._with_record(record) if isinstance(values[at], Checked) else Array(record)
        args, kwargs = split_arguments(keywords, views)
        return self.function(*args, **kwargs)

    def _result(self, returned: Any, trace: Trace, places: Sequence[int], is_whole: bool = True) -> Result:
        if isinstance(returned, Launch) and is_whole:
            return operator.itemgetter(-1)
        if isinstance(returned, tuple | list):
            parts = [self._result(item, trace, places, is_whole=False) for item in returned]
            make = getattr(returned, "_make", type(returned))
            return lambda values: make([part(values) for part in parts])
        record = getattr(returned, "_tilecc_record", None)
        if record is not None and (number := trace.numbers.get(record.origin)) is not None:
            whole = trace.records[number]
            if (record.pointer, record.layout) == (whole.pointer, whole.layout):
                return operator.itemgetter(places[number])
        elif mutable_part(returned) is MISSING:
            return lambda _: returned
        raise ContractError(
            f"`{self.name}` is planned, so it may return a launch, or arguments, arrays that tilecc "
            f"allocated, constants and tuples of those, not {returned!r}; in place of a view, allocate the "
            "shape to return, and give the kernel the view"
        )
