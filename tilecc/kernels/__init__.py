"""Ready-made kernels, written in the public language with no `tc.unsafe`.

Each function takes any supported array type. It writes to `out` if that is given, and otherwise to a new
array of the first argument's framework and device, and returns it.
"""

from tilecc.kernels.decoding import decode_attention
from tilecc.kernels.elementwise import add, transpose
from tilecc.kernels.flash import attention
from tilecc.kernels.gating import swiglu
from tilecc.kernels.gemm import matmul
from tilecc.kernels.gemv import matvec
from tilecc.kernels.normalization import layer_norm, rms_norm, softmax
from tilecc.kernels.reductions import argmax, cumsum, sum
from tilecc.kernels.sampling import sample
from tilecc.kernels.tokens import embedding, rope

__all__ = [
    "add", "argmax", "attention", "cumsum", "decode_attention", "embedding", "layer_norm", "matmul", "matvec",
    "rms_norm", "rope", "sample", "softmax", "sum", "swiglu", "transpose",
]  # fmt: skip
