"""The ops that compute values and touch no memory."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from xdsl.ir import BlockArgument

from tilecc.compiler.backend import casts, functions, integers, small_integers
from tilecc.compiler.backend.emitter import Emitter, emits
from tilecc.compiler.backend.llvm import F32, I32, I64, WIDTHS, Value, integer, real
from tilecc.compiler.backend.packing import Element, Lane, llvm_type, per_word
from tilecc.compiler.dialects import memory, tc
from tilecc.compiler.dialects.attributes import Ints, Number
from tilecc.compiler.dialects.layout import log2
from tilecc.compiler.dialects.types import array_of, dtype_of, size_of
from tilecc.compiler.dialects.values import ArrayQuery
from tilecc.core.dtypes import DType, bf16, f8e8m0, f32, f64
from tilecc.core.limits import VECTOR_BYTES
from tilecc.core.manifest import Slot


@emits(tc.ConstantOp)
def _constant(e: Emitter, op: tc.ConstantOp) -> Sequence[Element]:
    dtype, size = dtype_of(op.result), size_of(op.result)
    values = [_number(number, dtype) for number in op.numbers.values]
    if len(values) == 1 and (count := per_word(dtype)) > 1 and size > 1:
        word = integer(I32, sum((values[0].constant or 0) << lane * dtype.bits for lane in range(count)))
        return [Lane(word, index % count) for index in range(size)]
    return values * (size // len(values))


def _number(number: Number, dtype: DType) -> Value:
    type = llvm_type(dtype)
    if not dtype.is_float:
        return integer(type, int(number))
    if dtype.bits >= 32:
        return real(type, number)
    if math.isnan(number):
        return integer(type, 0xFF if dtype is f8e8m0 else (1 << dtype.bits - 1) - 1)
    if dtype is bf16:  # It is exact already, and this way ml_dtypes need not be imported.
        return integer(type, int(np.float32(number).view(np.uint32)) >> 16)
    return integer(type, int(np.array(float(number)).astype(dtype.numpy).view(f"u{dtype.itemsize}")))


@emits(tc.ApplyOp)
def _apply(e: Emitter, op: tc.ApplyOp) -> Sequence[Element]:
    size = size_of(op.result)
    operands = [e.elements(value, size) for value in op.inputs]
    if pair := _whole_product(op):
        rows = zip(*(e.scalars(value, size) for value in pair.inputs), strict=True)
        return [
            integers.wide_product(e.code, a, b, op.operand_dtype.is_signed)[op.function.name == "mulhi"]
            for a, b in rows
        ]
    if not _makes_an_exponent(op):
        return functions.apply(e.code, e.target, op.function, op.operand_dtype, operands)
    # `exp2` needs its operand hidden. Hiding a scale or a row's offset costs less than hiding each element.
    inputs = [e.scalars(value, size) for value in op.inputs]
    cheapest = min(inputs, key=lambda values: len({value.text for value in values}))
    cheapest[:] = map(e.code.hidden, cheapest)
    results = functions.apply(e.code, e.target, op.function, f32, inputs)
    for result in results:
        assert isinstance(result, Value)
        result.is_hidden = True
    return results


def _whole_product(op: tc.ApplyOp) -> tc.ApplyOp | None:
    """The `mulhi`, if the op is one half of a 32-bit product of which the kernel takes both."""
    name = op.function_name.data
    if name not in ("mul", "mulhi") or not op.operand_dtype.is_integer or op.operand_dtype.bits != 32:
        return None
    users = (use.operation for use in min(op.inputs, key=lambda x: isinstance(x.owner, tc.ConstantOp)).uses)
    alike = (user for user in users if isinstance(user, tc.ApplyOp) and {*user.inputs} == {*op.inputs})
    halves = {user.function_name.data: user for user in alike if user.parent is op.parent}
    return halves.get("mulhi") if "mul" in halves else None


def _makes_an_exponent(op: tc.ApplyOp) -> bool:
    if op.operand_dtype is not f32 or op.function.name not in ("add", "sub", "mul", "fma"):
        return False
    users = (use.operation for use in op.result.uses)
    return any(isinstance(user, tc.ApplyOp) and user.function.name == "exp2" for user in users)


@emits(tc.CastOp)
def _cast(e: Emitter, op: tc.CastOp) -> Sequence[Element]:
    elements, source = e.elements(op.input), dtype_of(op.input)
    if source is f64 and isinstance(elements[0], Value) and elements[0].type == F32:
        source = f32  # See `abi.passed_dtype`.
    to = dtype_of(op.result)
    if source.is_integer and to.is_float:
        known = op.attributes.get("interval")
        low, high = known.data if isinstance(known, Ints) else source.limits
        if floats := small_integers.to_floats(e.code, e.target, elements, source, to, (low, high)):
            return floats
    if to.is_integer and to.bits == 16 < source.bits and source.is_integer:
        return small_integers.to_halves(e.code, elements, source) or casts.cast(
            e.code, e.target, elements, source, to
        )
    return casts.cast(e.code, e.target, elements, source, to)


@emits(tc.BitcastOp)
def _bitcast(e: Emitter, op: tc.BitcastOp) -> Sequence[Element]:
    type = llvm_type(dtype_of(op.result))
    if WIDTHS[type] < 32:
        return e.elements(op.input)
    return [e.code.bitcast(value, type) for value in e.scalars(op.input)]


@emits(memory.PickOp)
def _pick(e: Emitter, op: memory.PickOp) -> Sequence[Element]:
    elements = [element for source in op.sources for element in e.elements(source)]
    return [elements[index] for index in op.indices.data]


@emits(memory.KeepOp)
def _keep(e: Emitter, op: memory.KeepOp) -> None:
    e.code.assembly("", e.registers(op.input))


@emits(memory.WindowOp)
def _window(e: Emitter, op: memory.WindowOp) -> None:
    """Registers cannot be indexed, so the start's high bits select words, and its low bits shift them."""
    code, itemsize, count = e.code, dtype_of(op.result).itemsize, VECTOR_BYTES // 4
    low, high, result = e.registers(op.low), e.registers(op.high), []
    more = len(high) // size_of(op.starts)
    for group, start in enumerate(e.scalars(op.starts)):
        words = low[group * count :][:count] + high[group * more :][:more]
        for step in (1 << bit for bit in reversed(range(log2(more)))):
            bit = integers.and_(code, start, integer(I32, step * 4 // itemsize))
            moves = code.compare("ne", bit, integer(I32, 0))
            words = [code.select(moves, far, near) for near, far in zip(words, words[step:], strict=False)]
        if itemsize < 4:
            bits = code.binary("mul", start, integer(I32, 8 * itemsize))  # The shift takes it modulo 32.
            words = [code.call(I32, "llvm.fshr.i32", far, near, bits) for near, far in pairwise(words)]
        result += words[:count]
    e.define([op.result], result)


@emits(memory.WithinOp)
def _within(e: Emitter, op: memory.WithinOp) -> Sequence[Element]:
    for value in e.scalars(op.input):
        above = integers.sub(e.code, value, integer(value.type, op.low.data))
        holds = e.code.compare("ule", above, integer(value.type, op.high.data - op.low.data))
        e.code.call("void", "llvm.assume", holds)
    return e.elements(op.input)


def _slot(e: Emitter, kind: str, op: ArrayQuery) -> Value:
    name = e.kernel.settings.parameters[op.array.index] if isinstance(op.array, BlockArgument) else ""
    return e.chosen.get(op.array, e.parameters)[
        Slot("extent" if kind == "extent" else "stride", name, op.axis.data)
    ]


def _multiple_of(e: Emitter, value: Value, multiple: int) -> Value:
    """Clearing bits that are zero already tells LLVM and ptxas that they are."""
    return integers.and_(e.code, value, integer(I64, -multiple))


@emits(tc.ExtentOp)
def _extent(e: Emitter, op: tc.ExtentOp) -> Sequence[Element]:
    dim = array_of(op.array).dims[op.axis.data]
    return [integer(I64, dim) if isinstance(dim, int) else _slot(e, "extent", op)]


@emits(memory.StrideOp)
def _stride(e: Emitter, op: memory.StrideOp) -> Sequence[Element]:
    array, axis = array_of(op.array), op.axis.data
    if not array.is_global:
        return [integer(I64, math.prod(array.static_shape[axis + 1 :]))]
    kind, stride = array.facts.strides[axis], _slot(e, "stride", op)
    if kind == "aligned" and e.kernel.settings.track == "simt":
        return [_multiple_of(e, stride, VECTOR_BYTES // array.dtype.itemsize)]
    return [integer(I64, 1) if kind == "unit" else stride]


@emits(memory.SkewOp)
def _skew(e: Emitter, op: memory.SkewOp) -> Sequence[Element]:
    address = e.code.convert("ptrtoint", e.pointers[op.array], I32)
    past = integers.and_(e.code, address, integer(I32, VECTOR_BYTES - 1))
    return [integers.shr(e.code, past, integer(I32, log2(dtype_of(op.array).itemsize)))]


@emits(tc.PositionOp)
def _position(e: Emitter, op: tc.PositionOp) -> Sequence[Element]:
    kind, axis = op.kind.data, op.axis.data
    if kind == "grid":
        return [e.parameters[Slot("grid", index=axis)]]
    largest = e.kernel.settings.block[axis] - 1 if kind == "thread" else 2**31 - 1
    if largest == 0:
        return [integer(I64, 0)]
    register = {"thread": "tid", "block": "ctaid", "blocks": "nctaid"}[kind]
    value = e.code.call(I32, f"llvm.nvvm.read.ptx.sreg.{register}.{'xyz'[axis]}")
    value.ones = (1 << largest.bit_length()) - 1
    return [integers.resize(e.code, value, I64)]
