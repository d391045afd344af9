"""Each function of `tilecc.kernels` as the op `tilecc::NAME`, for graphs, autograd and autocast."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch

from tilecc import kernels
from tilecc.core.errors import ContractError
from tilecc.kernels import flash, losses
from tilecc.runtime.gradients import warn_if_cut, warn_once
from tilecc.runtime.pytorch import is_traced, pytorch
from tilecc.torch import registry
from tilecc.torch.binding import Parameters
from tilecc.torch.gradients import Gradients
from tilecc.torch.results import NAMES, RESULTS

_SCALARS = {
    **dict.fromkeys(("activation", "precision"), "str"),
    **dict.fromkeys(("eps", "scale", "softcap", "temperature", "top_p"), "float"),
    **dict.fromkeys(("group", "ignore_index", "seed", "top_k", "window"), "SymInt"),
    "causal": "bool",
}
_OUTSIDE_THE_OP = ("out", "accumulate", "in_place", "return_lse")
_WRITTEN = dict.fromkeys(("append_to_cache", "decode_attention"), ("key_cache", "value_cache"))
_SAVING: dict[str, Any] = {
    "attention": flash.saving_attention,
    "cross_entropy": losses.saving_cross_entropy,
    "ragged_attention": flash.saving_ragged_attention,
}
"""What an op calls in place of the function, to get what its backward pass takes too."""
_CASTABLE = (torch.float32, torch.float16, torch.bfloat16)
_LOWERED = {
    **dict.fromkeys(("attention", "ragged_attention"), ("q", "k", "v")),
    **dict.fromkeys(("matmul", "grouped_matmul"), ("a", "b")),
}
_PROMOTED = {"add": ("x", "y"), "swiglu": ("gate", "x")}
"""Under autocast, the operands that take its dtype, and those that take the wider of theirs."""


class _Operator:
    """The op takes a dtype for the result, or None, and then the function's arguments."""

    def __init__(self, name: str) -> None:
        self.name, self.function = name, getattr(kernels, name).__wrapped__
        self.parameters = Parameters(self.function)
        self.names = tuple(each for each in self.parameters.names if each not in _OUTSIDE_THE_OP)
        self.results, self._written = NAMES.get(name, ("out",)), _WRITTEN.get(name, ())
        results = ", ".join(["Tensor"] * len(self.results))
        schema = f"(ScalarType? dtype, {', '.join(map(self._declare, self.names))}) -> ({results})"
        op = torch.library.custom_op(f"tilecc::{name}", self._run, mutates_args=self._written, schema=schema)
        op.register_fake(self._result)
        self.eagerly: Callable[..., Any] | None = None
        """The same with no dispatcher, which costs the host more than a launch."""
        if not self._written:
            gradients = Gradients(name, ("dtype", *self.names), self.results)
            op.register_autograd(gradients.backward, setup_context=gradients.save)
            self.eagerly = gradients.around(self._run)

    def _declare(self, name: str) -> str:
        if name in self._written:
            return f"Tensor({name}!) {name}"
        default = f"={self.parameters.defaults[name]}" if name in self.parameters.defaults else ""
        return f"{_SCALARS.get(name, 'Tensor')}? {name}{default}"

    def _result(self, dtype: Any, *values: Any) -> Any:
        result = RESULTS[self.name](*values)
        if dtype is None:
            return result
        first, *others = result if len(self.results) > 1 else [result]
        return (
            (first.new_empty(first.shape, dtype=dtype), *others)
            if others
            else first.new_empty(first.shape, dtype=dtype)
        )

    def _run(self, dtype: Any, *values: Any) -> Any:
        arguments = {**self.parameters.defaults, **dict(zip(self.names, values, strict=False))}
        if (arguments.get("activation") or "").startswith("activation:"):
            arguments["activation"] = registry.find(arguments["activation"])
        if dtype is not None:
            result = self._result(dtype, *values)
            arguments["out"] = result[0] if len(self.results) > 1 else result
        if "return_lse" in arguments:
            arguments["return_lse"] = True
        return _SAVING.get(self.name, self.function)(**arguments)

    def shown(self, results: Any, arguments: dict[str, Any]) -> Any:
        """Those of the op's results that the function gives."""
        if len(self.results) < 2 or self.results[0] != "out":
            return results
        return results[:2] if arguments.get("return_lse") else results[0]

    def takes(self, arguments: dict[str, Any]) -> bool:
        """Not other libraries' arrays, nor a subclass such as DTensor, which the function refuses by name."""
        arrays = [arguments.get(name) for name in (*self.names, "out") if name not in _SCALARS]
        return all(each is None or _is_dispatchable(each) for each in arrays)


def _is_dispatchable(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not value.is_meta and not hasattr(value, "__tensor_flatten__")


_OPERATORS = {name: _Operator(name) for name in kernels.__all__}


def call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`torch.compile` traces this."""
    operator = _OPERATORS[name]
    arguments = operator.parameters.bind(args, kwargs)
    if arguments is None or not operator.takes(arguments):
        return _call_outside_graph(name, args, kwargs)
    arguments = _autocast(name, arguments)
    out, adds = arguments.get("out"), arguments.get("accumulate")
    if (adds and out is None) or ((out is not None or arguments.get("in_place")) and not is_traced()):
        return _call_outside_graph(name, (), arguments)
    if callable(arguments.get("activation")):
        arguments["activation"] = _register_activation(arguments["activation"])
    op, values = getattr(torch.ops.tilecc, name), [arguments[each] for each in operator.names]
    if arguments.get("in_place"):
        with torch.no_grad():
            losses, gradient = op(None, *values)
            return losses, arguments["logits"].copy_(gradient)
    if out is None:
        if not is_traced() and operator.eagerly and not pytorch().needs_dispatcher(values):
            op = operator.eagerly
        return operator.shown(op(None, *values), arguments)
    if torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in values):
        _warn_of_out(name)
    with torch.no_grad():
        results = operator.shown(op(torch.float32 if adds else out.dtype, *values), arguments)
        result = results[0] if arguments.get("return_lse") else results
        if result.shape != out.shape and not (name == "sum" and out.numel() == 1):
            raise ContractError(f"`out` has shape {out.shape}, but the result has {result.shape}")
        out = out.add_(result) if adds else out.copy_(result)
        return (out, results[1]) if arguments.get("return_lse") else out


_REMEDY = "leave out `out=` and pass only tensors, or call it under `torch.no_grad()`"


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _call_outside_graph(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    is_enabled = torch.is_grad_enabled()
    with torch.no_grad():
        result = _OPERATORS[name].function(*args, **kwargs)
    if is_enabled:
        warn_if_cut(
            f"kernels.{name}",
            (*args, *kwargs.values()),
            result if isinstance(result, tuple) else [result],
            _REMEDY,
        )
    return result


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _warn_of_out(name: str) -> None:
    warn_once(f"kernels.{name}", _REMEDY)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _register_activation(activation: Any) -> str:
    return registry.register("activation", activation)


def _autocast(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Operands of one dtype that need no gradient stay as they are, so inference keeps its precision."""
    operands = {each: arguments[each] for each in _LOWERED.get(name, _PROMOTED.get(name, ()))}
    tensors = list(operands.values())
    if not tensors or not all(each is not None and each.dtype in _CASTABLE for each in tensors):
        return arguments
    device, dtypes = tensors[0].device.type, [each.dtype for each in tensors]
    is_settled = len(set(dtypes)) == 1 and not any(each.requires_grad for each in tensors)
    if is_settled or not torch.is_autocast_enabled(device):
        return arguments
    dtype = torch.get_autocast_dtype(device) if name in _LOWERED else reduce(torch.promote_types, dtypes)
    return {**arguments, **{each: tensor.to(dtype) for each, tensor in operands.items()}}
