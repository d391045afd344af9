"""Gives the library's backward passes to autograd."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from tilecc.core.errors import ContractError
from tilecc.kernels.activations import SLOPES
from tilecc.kernels.backward import elementwise, flash, gemm, grouped, losses, normalization
from tilecc.runtime.pytorch import is_traced
from tilecc.torch import calls
from tilecc.torch.functions import refuse_second_derivative

PASSES: dict[str, Callable[..., None]] = {
    "add": elementwise.add,
    "attention": flash.attention,
    "cross_entropy": losses.cross_entropy,
    "cumsum": elementwise.cumsum,
    "embedding": elementwise.embedding,
    "grouped_matmul": grouped.grouped_matmul,
    "layer_norm": normalization.layer_norm,
    "matmul": gemm.matmul,
    "ragged_attention": flash.ragged_attention,
    "rms_norm": normalization.rms_norm,
    "rope": elementwise.rope,
    "softmax": normalization.softmax,
    "swiglu": elementwise.swiglu,
}
_LAID_OUT_ALIKE = ("a", "b", "q", "k", "v")
"""Their gradients get their strides, so that of `weight.T` or of transposed heads needs no copy."""
_FOR_BACKWARD_ONLY = ("peaks", "log_totals")


def _as_view(function: str, name: str, shape: Any, known: dict[str, Any]) -> Any:
    """An argument's gradient as a view of the result's, where it needs no kernel."""
    d_out = known["d_out"]
    if function == "add" or (name == "bias" and known["activation"] is None):
        return d_out if d_out.shape == shape else None
    return d_out.expand(shape) if function == "sum" else d_out.mT if function == "transpose" else None


class Gradients:
    """Of one function, whose op has arguments and results of these names."""

    def __init__(self, name: str, names: tuple[str, ...], results: tuple[str, ...]) -> None:
        self._name, self._names, self._results = name, names, results
        self._taken = tuple(inspect.signature(PASSES[name]).parameters) if name in PASSES else ()

    def around(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """A differentiable form of the op's implementation."""

        def forward(ctx: Any, *inputs: Any) -> Any:
            self.save(ctx, inputs, output := run(*inputs))
            return output

        methods = {"forward": staticmethod(forward), "backward": staticmethod(self.backward)}
        function: Any = type(f"tilecc_{self._name}_", (torch.autograd.Function,), methods)
        return function.apply  # type: ignore[no-any-return]

    def save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        results = dict(zip(self._results, output if len(self._results) > 1 else [output], strict=True))
        values = dict(zip(self._names, inputs, strict=True), **results)
        tensors = {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}
        ctx.kinds = {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
        ctx.others = {name: value for name, value in values.items() if name not in tensors}
        ctx.saved_names = [name for name in tensors if name in self._taken]
        ctx.save_for_backward(*map(tensors.get, ctx.saved_names))
        if _FOR_BACKWARD_ONLY[0] in results:
            ctx.mark_non_differentiable(*map(results.get, _FOR_BACKWARD_ONLY))
            ctx.set_materialize_grads(False)

    def backward(self, ctx: Any, d_out: Any, *d_others: Any) -> tuple[Any, ...]:
        refuse_second_derivative(self._name)
        known = dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True), **ctx.others)
        known |= {f"d_{name}": each for name, each in zip(self._results[1:], d_others, strict=True)}
        if d_out is None:
            d_out = ctx.saved_tensors[0].new_zeros(ctx.kinds["out"][0], dtype=ctx.kinds["out"][1])
        known["d_out"] = d_out
        wanted = [name for name, wants in zip(self._names, ctx.needs_input_grad, strict=False) if wants]
        gradients = {name: _as_view(self._name, name, ctx.kinds[name][0], known) for name in wanted}
        if empty := {name: self._room(name, ctx, known) for name in wanted if gradients[name] is None}:
            self._fill({f"d_{name}": tensor for name, tensor in empty.items()}, known)
        return tuple(map((gradients | empty).get, self._names))

    def _room(self, name: str, ctx: Any, known: dict[str, Any]) -> Any:
        if f"d_{name}" not in self._taken:
            raise ContractError(
                f"`kernels.{self._name}` has no backward pass for `{name}`; pass it detached, or write one "
                "with `tilecc.torch.function`"
            )
        shape, dtype = ctx.kinds[name]
        is_alike = name in _LAID_OUT_ALIKE and name in known
        return torch.empty_like(known[name]) if is_alike else known["d_out"].new_empty(shape, dtype=dtype)

    def _fill(self, gradients: dict[str, Any], known: dict[str, Any]) -> None:
        if known.get("activation") not in (None, *SLOPES):
            raise ContractError(
                "`kernels.matmul` has no backward pass for an activation that is given as a function; "
                "apply that apart, with `tilecc.torch.function`"
            )
        arguments = tuple(map((known | gradients).get, self._taken))
        if not is_traced():
            return PASSES[self._name](*arguments)
        leaves = calls.Leaves()
        outline = leaves.outline(arguments)
        places = zip(self._taken, calls.placeholders(outline), strict=True)
        written = [place for name, place in places if name in gradients]
        calls.record(calls.register(f"{self._name}_backward", PASSES[self._name], outline, written), leaves)
