"""Ready-made kernels, written in the public language with no `tc.unsafe`.

Each function takes any supported array type. It writes to `out` if that is given, and otherwise to a new
array of the first argument's framework and device, and returns it.
"""

from tilecc.kernels.decoding import decode_attention
from tilecc.kernels.elementwise import add, transpose
from tilecc.kernels.flash import attention, ragged_attention
from tilecc.kernels.gating import swiglu
from tilecc.kernels.gemm import matmul
from tilecc.kernels.gemv import matvec
from tilecc.kernels.grouped import grouped_matmul
from tilecc.kernels.losses import cross_entropy, cross_entropy_with_gradient
from tilecc.kernels.microscaled import matmul_mxfp4, quantize_mxfp4
from tilecc.kernels.normalization import layer_norm, rms_norm, softmax
from tilecc.kernels.paging import append_to_cache, paged_attention
from tilecc.kernels.quantized import matmul_4bit, pack_4bit, quantize_4bit
from tilecc.kernels.reductions import argmax, cumsum, sum
from tilecc.kernels.sampling import sample
from tilecc.kernels.scaled import scaled_matmul
from tilecc.kernels.tokens import embedding, rope

__all__ = [
    "add", "append_to_cache", "argmax", "attention", "cross_entropy", "cross_entropy_with_gradient", "cumsum",
    "decode_attention", "embedding", "grouped_matmul", "layer_norm", "matmul", "matmul_4bit", "matmul_mxfp4",
    "matvec", "pack_4bit", "paged_attention", "quantize_4bit", "quantize_mxfp4", "ragged_attention",
    "rms_norm", "rope", "sample", "scaled_matmul", "softmax", "sum", "swiglu", "transpose",
]  # fmt: skip
