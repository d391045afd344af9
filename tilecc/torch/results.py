"""For each library function, an empty result for tensors whose sizes may be symbolic."""

from collections.abc import Callable
from typing import Any

import torch

from tilecc.kernels.arguments import is_f8, sum_dtype
from tilecc.kernels.quantized import PER_WORD, RUN
from tilecc.runtime.pytorch import pytorch, torch_dtype


def _alike(first: Any, *_: Any) -> Any:
    return first.new_empty(first.shape)


def _summed(x: Any) -> Any:
    return torch_dtype(sum_dtype(pytorch().dtypes[x.dtype]))


def _places(x: Any, *_: Any) -> Any:
    return x.new_empty(x.shape[:-1], dtype=torch.int64)


def _product(a: Any, b: Any, *_: Any) -> Any:
    shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:])
    keeps_dtype = a.is_floating_point() and not is_f8(pytorch().dtypes[a.dtype])
    return a.new_empty(shape, dtype=a.dtype if keeps_dtype else _summed(a))


def _attended(q: Any, shape: Any, count: int) -> Any:
    return _alike(q), *(q.new_empty(shape, dtype=torch.float32) for _ in range(count))


def _losses(logits: Any) -> Any:
    return logits.new_empty(logits.shape[:-1], dtype=torch.promote_types(logits.dtype, torch.float32))


def _grouped(a: Any, b: Any, starts: Any, order: Any = None, *_: Any) -> Any:
    return a.new_empty(((a if order is None else order).shape[0], b.shape[2]))


def _with_packed_weights(a: Any, packed: Any, *_: Any) -> Any:
    return a.new_empty((*a.shape[:-1], packed.shape[0]))


def _microscaled(w: Any) -> Any:
    forms = (2, torch.uint8), (32, torch.float8_e8m0fnu)
    return tuple(w.new_empty((w.shape[0], w.shape[1] // run), dtype=dtype) for run, dtype in forms)


def _packed(w: Any) -> Any:
    return w.new_empty((w.shape[0], (w.shape[1] + RUN - 1) // RUN * (RUN // PER_WORD)), dtype=torch.int32)


NAMES = {
    "append_to_cache": (),
    "attention": ("out", "lse", "peaks", "log_totals"),
    "cross_entropy": ("out", "peaks", "log_totals"),
    "cross_entropy_with_gradient": ("losses", "gradient"),
    "paged_attention": ("out", "lse"),
    "quantize_4bit": ("packed", "scales"),
    "quantize_mxfp4": ("packed", "scales"),
    "ragged_attention": ("out", "lse", "peaks", "log_totals"),
}
"""Of an op's results, where that is not just `out`. The peaks and the totals are for the backward pass."""

RESULTS: dict[str, Callable[..., Any]] = {
    "add": lambda x, y, *_: x.new_empty(torch.broadcast_shapes(x.shape, y.shape)),
    "argmax": _places,
    "append_to_cache": lambda *_: None,
    "attention": lambda q, *_: _attended(q, q.shape[:3], 3),
    "cross_entropy": lambda logits, *_: tuple(_losses(logits) for _ in range(3)),
    "cross_entropy_with_gradient": lambda logits, *_: (_losses(logits), _alike(logits)),
    "cumsum": lambda x, *_: x.new_empty(x.shape, dtype=_summed(x)),
    "decode_attention": _alike,
    "embedding": lambda table, ids, *_: table.new_empty((*ids.shape, table.shape[1])),
    "grouped_matmul": _grouped,
    "layer_norm": _alike,
    "matmul": _product,
    "matmul_4bit": _with_packed_weights,
    "matmul_mxfp4": _with_packed_weights,
    "matvec": lambda w, *_: w.new_empty(w.shape[:1]),
    "pack_4bit": _packed,
    "paged_attention": lambda q, *_: _attended(q, q.shape[:-1], 1),
    "quantize_4bit": lambda w, group=128: (_packed(w), w.new_empty((w.shape[1] // group, w.shape[0]))),
    "quantize_mxfp4": _microscaled,
    "ragged_attention": lambda q, *_: _attended(q, (q.shape[1], q.shape[0]), 3),
    "rms_norm": _alike,
    "rope": _alike,
    "sample": _places,
    "scaled_matmul": lambda a, b, *_: a.new_empty((a.shape[0], b.shape[1]), dtype=torch.bfloat16),
    "softmax": _alike,
    "sum": lambda x, *_: x.new_empty((), dtype=_summed(x)),
    "swiglu": _alike,
    "transpose": lambda x, *_: _alike(x.mT),
}
