"""The user's own assembly."""

import re

from tilecc.compiler.backend import integers, llvm
from tilecc.compiler.backend.emitter import Emitter, emits
from tilecc.compiler.backend.llvm import I8, I16
from tilecc.compiler.backend.packing import llvm_type
from tilecc.compiler.dialects import simt
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import dtype_of
from tilecc.core.errors import reject


@emits(simt.PtxOp)
def _ptx(e: Emitter, op: simt.PtxOp) -> None:
    """PTX has no 8-bit registers, so such operands take 16 bits."""
    code, count = e.code, len(op.inputs) + len(op.outputs)

    def operand(match: re.Match[str]) -> str:
        if match[1] and int(match[1]) >= count:
            raise reject("E0201", f"the assembly names `{match[0]}`, but has {count} operands", span_of(op))
        return f"${{{int(match[1])}}}" if match[1] else "$$"

    if not op.assembly.data.isascii() or "\0" in op.assembly.data:
        raise reject("E0201", "assembly is ASCII text", span_of(op))
    inputs = [e.scalar(value) for value in op.inputs]
    types = [llvm_type(dtype_of(value)) for value in op.outputs]
    results = code.assembly(
        re.sub(r"\$(\d*)", operand, op.assembly.data),
        [integers.resize(code, value, I16) if value.type == I8 else value for value in inputs],
        [I16 if type == I8 else type for type in types],
        llvm.CONVERGENT,
    )
    for value, result, type in zip(op.outputs, results, types, strict=True):
        e.values[value] = [integers.resize(code, result, type)]
