"""Matrix instructions, and the loads and stores that feed them."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, product

from tilecc.compiler.backend.addresses import address
from tilecc.compiler.backend.emitter import Emitter, emits, register_types
from tilecc.compiler.backend.llvm import CONVERGENT, I32, Value, registers
from tilecc.compiler.backend.packing import Element
from tilecc.compiler.dialects import hardware
from tilecc.compiler.dialects.hardware import MMA_DEPTH_BYTES
from tilecc.compiler.dialects.types import dtype_of, size_of
from tilecc.core.dtypes import DTYPES, DType, u64

_OPERAND_TYPES = {"f32": "tf32", "f8e4m3": "e4m3", "f8e5m2": "e5m2", "i8": "s8"}
_ACCUMULATOR_TYPES = {"i32": "s32"}


def _types(accumulator: DType, a: DType, b: DType) -> tuple[str, ...]:
    operands = (_OPERAND_TYPES.get(dtype.name, dtype.name) for dtype in (a, b))
    return _ACCUMULATOR_TYPES.get(accumulator.name, accumulator.name), *operands


def _words(e: Emitter, values: Sequence[Value]) -> list[Value]:
    return [e.code.bitcast(value, I32) for value in values]


def _matrix_shape(op: hardware.LoadMatrixOp | hardware.StoreMatrixOp) -> str:
    return f"sync.aligned.m8n8.x{op.count.data}{'.trans' * op.transposed.data}.shared.b16"


@emits(hardware.LoadMatrixOp)
def _load_matrix(e: Emitter, op: hardware.LoadMatrixOp) -> None:
    count, words = op.count.data, []
    for offset in e.scalars(op.offsets):
        place = address(e, op.buffer, offset)
        text = f"ldmatrix.{_matrix_shape(op)} {registers(0, count)}, {place.operand(count)};"
        words += e.code.assembly(text, [place.base], [I32] * count, CONVERGENT)
    e.define([op.result], list(map(e.code.bitcast, words, register_types(op.result))))


@emits(hardware.StoreMatrixOp)
def _store_matrix(e: Emitter, op: hardware.StoreMatrixOp) -> None:
    count, words = op.count.data, _words(e, e.registers(op.value))
    for index, offset in enumerate(e.scalars(op.offsets)):
        place = address(e, op.buffer, offset)
        text = f"stmatrix.{_matrix_shape(op)} {place.operand(0)}, {registers(1, count)};"
        e.code.assembly(text, [place.base, *words[index * count : (index + 1) * count]], (), CONVERGENT)


@emits(hardware.MmaSyncOp)
def _mma_sync(e: Emitter, op: hardware.MmaSyncOp) -> None:
    rows, columns, depth = op.repeats.data
    a, b, sums = _words(e, e.registers(op.a)), _words(e, e.registers(op.b)), e.registers(op.accumulator)
    types = _types(dtype_of(op.accumulator), dtype_of(op.a), dtype_of(op.b))
    text = (
        f"mma.sync.aligned.m16n8k{MMA_DEPTH_BYTES // dtype_of(op.a).itemsize}.row.col.{'.'.join(types)}."
        f"{types[0]} {registers(0, 4)}, {registers(4, 4)}, {registers(8, 2)}, {registers(0, 4)};"
    )
    for k, m, n in product(range(depth), range(rows), range(columns)):
        left, right, at = 4 * (m * depth + k), 2 * (n * depth + k), 4 * (m * columns + n)
        inputs = [*a[left : left + 4], *b[right : right + 2]]
        sums[at : at + 4] = e.code.assembly(text, inputs, sums[at : at + 4], CONVERGENT)
    e.define([op.result], sums)


@emits(hardware.WgmmaOp)
def _wgmma(e: Emitter, op: hardware.WgmmaOp) -> None:
    """One piece of assembly from the fence to the commit. LLVM cannot put a move inside it, which would make
    ptxas wait for each MMA in turn."""
    rows, columns, depth = op.repeats.data
    a_dtype, b_dtype = DTYPES[op.a_dtype.data], DTYPES[op.b_dtype.data]
    in_registers = dtype_of(op.a) is not u64
    a, b = _words(e, e.registers(op.a)) if in_registers else e.registers(op.a), e.registers(op.b)
    fresh = [type for sums in op.sums for type in register_types(sums)]
    outputs = e.registers(*op.accumulators) if op.accumulators else fresh
    ends = list(accumulate(map(size_of, op.sums), initial=0))
    first_a, first_b = len(outputs), len(outputs) + len(a)
    opcode = (
        f"wgmma.mma_async.sync.aligned.m64n{op.columns.data}k{MMA_DEPTH_BYTES // a_dtype.itemsize}."
        + ".".join(_types(dtype_of(op.sums[0]), a_dtype, b_dtype))
    )
    flags = [1, 1] if a_dtype.is_float else []
    if a_dtype.bits == 16:
        flags += op.transposed.data[in_registers:]
    lines = ["wgmma.fence.sync.aligned;"]
    for k, m, n in product(range(depth), range(rows), range(columns)):
        left = registers(first_a + 4 * (m * depth + k), 4) if in_registers else f"${first_a + m * depth + k}"
        parts = (range(start, stop, (stop - start) // (rows * columns)) for start, stop in pairwise(ends))
        sums = [f"${part[m * columns + n] + at}" for part in parts for at in range(part.step)]
        adds = int(k > 0 or bool(op.accumulators))
        operands = [f"{{{', '.join(sums)}}}", left, f"${first_b + n * depth + k}", adds, *flags]
        lines.append(f"{opcode} {', '.join(map(str, operands))};")
    lines.append("wgmma.commit_group.sync.aligned;")
    e.define(op.sums, e.code.assembly("\n\t".join(lines), [*a, *b], outputs, CONVERGENT))


@emits(hardware.PendOp)
def _pend(e: Emitter, op: hardware.PendOp) -> Sequence[Element]:
    """Gives each element a register of its own here, and not wherever LLVM likes."""
    return e.code.assembly("", (), e.registers(op.input))


@emits(hardware.ProductWaitOp)
def _product_wait(e: Emitter, op: hardware.ProductWaitOp) -> None:
    text = f"wgmma.wait_group.sync.aligned {op.outstanding.data};"
    e.define(op.outputs, e.code.assembly(text, (), e.registers(*op.values), CONVERGENT))
