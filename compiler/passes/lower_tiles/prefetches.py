"""Asks L2 for a box, one bulk request a row. It is only a hint, so what cannot be asked for so is dropped."""

from collections.abc import Sequence
from math import prod

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import hardware
from tilecc.compiler.dialects.layout import WARP_SIZE, Shape
from tilecc.compiler.dialects.types import array_of
from tilecc.compiler.passes.lower_tiles.threads import ThreadBuilder
from tilecc.core.dtypes import i32, i64
from tilecc.core.limits import VECTOR_BYTES


def prefetch(builder: ThreadBuilder, array: SSAValue, origin: Sequence[SSAValue], shape: Shape) -> None:
    facts, itemsize = array_of(array).facts, array_of(array).dtype.itemsize
    if not facts.aligned or sorted(facts.strides) != ["aligned"] * (len(shape) - 1) + ["unit"]:
        return
    apply, fast, whole_vectors = builder.apply, facts.strides.index("unit"), -(VECTOR_BYTES // itemsize)
    start = apply("and", origin[fast], whole_vectors)
    length = apply(
        "and", apply("min", apply("sub", builder.extent(array, fast), start), shape[fast]), whole_vectors
    )
    size = apply("mul", builder.cast(length, i32), itemsize)
    rows = prod(shape) // shape[fast]
    for first in range(0, rows, builder.warps * WARP_SIZE):
        row, offset = apply("add", builder.cast(builder.thread, i64), first), start
        wanted = [apply("lt", row, rows), apply("ge", start, 0), apply("gt", length, 0)]
        for axis in (axis for axis in range(len(shape)) if axis != fast):
            at = apply("add", origin[axis], apply("mod", row, shape[axis]))
            wanted += apply("ge", at, 0), apply("lt", at, builder.extent(array, axis))
            offset = apply("add", offset, apply("mul", at, builder.stride(array, axis)))
            row = apply("floordiv", row, shape[axis])
        builder.insert(hardware.PrefetchOp(array, offset, size, builder.all_of(*wanted) or wanted[0]))
