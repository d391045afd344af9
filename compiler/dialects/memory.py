"""The `simt` ops that replace indexed accesses: fragments, and memory by flat offset.

An access takes one signed offset from the array's first element for each of its groups, counted in
elements of the accessed dtype, which for a shared array need not be the array's own. A group is `width`
neighbouring elements, aligned to its size of at most 16 bytes. A mask is a scalar or has one entry a group.
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    VarConstraint,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    var_operand_def,
)

from tilecc.compiler.dialects.attributes import Int, Ints, Word
from tilecc.compiler.dialects.base import (
    PURE,
    READS,
    SIGNATURE,
    WRITES,
    expect,
    expect_shape,
    expect_word,
    typed,
)
from tilecc.compiler.dialects.constraints import (
    BOOL,
    I32,
    I64,
    INTEGER,
    REGISTERS,
    SIGNED,
    T,
    array_holding,
    global_array,
    registers_of,
    values_of,
)
from tilecc.compiler.dialects.control import KernelOp
from tilecc.compiler.dialects.definition import IRDLOperation, irdl_op_definition
from tilecc.compiler.dialects.effects import ATOMICS, ORDERS, SEGMENTS
from tilecc.compiler.dialects.simt import AllocOp
from tilecc.compiler.dialects.types import (
    ArrayType,
    array_of,
    dtype_of,
    fragment_type,
    scalar_type,
    shape_of,
    size_of,
)
from tilecc.compiler.dialects.values import ArrayQuery
from tilecc.core.dtypes import DType, bf16, f16, f32, i32
from tilecc.core.limits import VECTOR_BYTES
from tilecc.core.targets import Target

_BOUNDED = VarConstraint("bounded", values_of(INTEGER))
_GROUPS = "$array `[` $offsets `:` type($offsets) `]`"
_MASK = f"{typed('mask', 'mask')} `in` type($array)"
_RESULT = f"{_MASK} `->` type($result) attr-dict"


@irdl_op_definition
class PickOp(IRDLOperation):
    """Registers chosen from the sources laid end to end. It costs no instruction."""

    name = "simt.pick"
    indices = prop_def(Ints)
    sources = var_operand_def(registers_of(T))
    result = result_def(registers_of(T))
    traits = PURE
    assembly_format = f"$sources $indices {SIGNATURE}"

    def __init__(self, sources: Sequence[SSAValue], indices: Sequence[int]) -> None:
        Operation.__init__(
            self,
            operands=sources,
            properties={"indices": Ints(tuple(indices))},
            result_types=[fragment_type(len(indices), dtype_of(sources[0]))],
        )

    def verify_(self) -> None:
        indices, total = self.indices.data, sum(map(size_of, self.sources))
        expect(all(0 <= index < total for index in indices), f"the sources have {total} registers")
        expect(size_of(self.result) == len(indices), f"the result has {len(indices)} registers")


@irdl_op_definition
class KeepOp(IRDLOperation):
    """Has the registers computed by here, and not where they are first used. It costs no instruction."""

    name = "simt.keep"
    input = operand_def(REGISTERS)
    traits = WRITES
    assembly_format = "$input `:` type($input) attr-dict"

    def __init__(self, input: SSAValue) -> None:
        super().__init__(operands=[input])


@irdl_op_definition
class WindowOp(IRDLOperation):
    """For each group of 16 bytes, as many elements of `low` and then `high`, from the group's entry of
    `starts` on. That is less than the group's share of `high`, which `sim` checks."""

    name = "simt.window"
    low = operand_def(registers_of(T))
    high = operand_def(registers_of(T))
    starts = operand_def(registers_of(I32))
    result = result_def(registers_of(T))
    traits = PURE
    assembly_format = f"$low `,` $high `from` $starts {SIGNATURE}"

    def __init__(self, low: SSAValue, high: SSAValue, starts: SSAValue) -> None:
        super().__init__(operands=[low, high, starts], result_types=[low.type])

    def verify_(self) -> None:
        dtype, count = dtype_of(self.result), size_of(self.starts)
        expect(self.low.type == self.result.type, "the result is as long as `low`")
        expect(8 <= dtype.bits <= 32, f"a window moves words or parts of one, not {dtype}")
        low, high = (size_of(part) * dtype.itemsize / count for part in (self.low, self.high))
        expect(low == VECTOR_BYTES and high in (4, 8, 16), f"no window spans {low:g} and {high:g} bytes")


@irdl_op_definition
class WithinOp(IRDLOperation):
    """Its input, of which a pass knows what no analysis could see: that it lies from `low` to `high`.

    It costs no instruction, and `sim` checks it.
    """

    name = "simt.within"
    low = prop_def(Int)
    high = prop_def(Int)
    input = operand_def(_BOUNDED)
    result = result_def(_BOUNDED)
    traits = PURE
    assembly_format = f"$input `from` $low `to` $high {SIGNATURE}"

    def __init__(self, input: SSAValue, low: int, high: int) -> None:
        super().__init__(
            operands=[input], properties={"low": Int(low), "high": Int(high)}, result_types=[input.type]
        )


@irdl_op_definition
class StrideOp(ArrayQuery):
    """A global array's stride, in elements."""

    name = "simt.stride"
    traits = PURE
    assembly_format = "$array $axis `:` type($array) attr-dict"


@irdl_op_definition
class SkewOp(IRDLOperation):
    """How many elements past a 16-byte boundary a global array's first element lies."""

    name = "simt.skew"
    array = operand_def(global_array())
    result = result_def(I32)
    traits = PURE
    assembly_format = "$array `:` type($array) attr-dict"

    def __init__(self, array: SSAValue) -> None:
        super().__init__(operands=[array], result_types=[scalar_type(i32)])


@irdl_op_definition
class PeerOp(IRDLOperation):
    """A shared array, as it lies in the block of this `rank` in the cluster."""

    name = "simt.peer"
    array = operand_def(array_holding(T, "shared"))
    rank = operand_def(I64)
    result = result_def(array_holding(T, "peer"))
    # Not pure: it may be the block's own, so no access to the array is merged across it.
    traits = READS
    assembly_format = f"$array `of` $rank {SIGNATURE}"

    def __init__(self, array: SSAValue, rank: SSAValue) -> None:
        peer = ArrayType(replace(array_of(array), ownership="peer"))
        super().__init__(operands=[array, rank], result_types=[peer])


def allocation_of(array: SSAValue) -> AllocOp | None:
    owner = array.owner.array.owner if isinstance(array.owner, PeerOp) else array.owner
    return owner if isinstance(owner, AllocOp) else None


class FlatAccessOp(IRDLOperation):
    array = operand_def(ArrayType)
    offsets = operand_def(registers_of(SIGNED))
    mask = opt_operand_def(registers_of(BOOL))

    def verify_groups(self, width: int, value: SSAValue) -> None:
        size = width * dtype_of(value).itemsize
        expect(width.bit_count() == 1 and size <= VECTOR_BYTES, f"no access is {size} bytes wide")
        expect(size_of(value) == width * size_of(self.offsets), f"{value.type} does not match the offsets")
        expect_shape(self.mask, shape_of(self.offsets))


@irdl_op_definition
class ReadOp(FlatAccessOp):
    """A masked-out group reads as `pad` (a scalar, or like the result), or as zero without one."""

    name = "simt.read"
    width = prop_def(Int)
    pad = opt_operand_def(registers_of(T))
    result = result_def(registers_of(T))
    irdl_options = SEGMENTS
    traits = READS
    assembly_format = f"{_GROUPS} `width` $width {typed('pad', 'pad')} {_RESULT}"

    def __init__(
        self,
        array: SSAValue,
        offsets: SSAValue,
        dtype: DType,
        width: int = 1,
        mask: SSAValue | None = None,
        pad: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[pad, array, offsets, mask],
            properties={"width": Int(width)},
            result_types=[fragment_type(width * size_of(offsets), dtype)],
        )

    def verify_(self) -> None:
        self.verify_groups(self.width.data, self.result)
        expect_shape(self.pad, shape_of(self.result))


@irdl_op_definition
class WriteOp(FlatAccessOp):
    name = "simt.write"
    width = prop_def(Int)
    value = operand_def(REGISTERS)
    traits = WRITES
    assembly_format = f"{_GROUPS} `width` $width `=` $value `:` type($value) {_MASK} attr-dict"

    def __init__(
        self,
        array: SSAValue,
        offsets: SSAValue,
        value: SSAValue,
        width: int = 1,
        mask: SSAValue | None = None,
    ) -> None:
        super().__init__(operands=[value, array, offsets, mask], properties={"width": Int(width)})

    def verify_(self) -> None:
        self.verify_groups(self.width.data, self.value)


@irdl_op_definition
class SendOp(FlatAccessOp):
    """`st.async` to a shared array in every block of the cluster. In each, its bytes count towards the
    mbarrier at the start of `barrier`."""

    name = "simt.send"
    width = prop_def(Int)
    value = operand_def(REGISTERS)
    barrier = operand_def(ArrayType)
    traits = WRITES
    assembly_format = (
        f"{_GROUPS} `width` $width `=` $value `:` type($value) {_MASK} "
        "`on` $barrier `:` type($barrier) attr-dict"
    )

    def __init__(
        self,
        array: SSAValue,
        offsets: SSAValue,
        value: SSAValue,
        width: int,
        mask: SSAValue | None,
        barrier: SSAValue,
    ) -> None:
        super().__init__(operands=[value, barrier, array, offsets, mask], properties={"width": Int(width)})

    def verify_(self) -> None:
        self.verify_groups(self.width.data, self.value)
        expect(dtype_of(self.value).bits >= 32, f"whole words are sent, not {dtype_of(self.value)}")
        is_shared = array_of(self.array).ownership == array_of(self.barrier).ownership == "shared"
        expect(is_shared, "only a shared array lies in every block")


def atomic_width(target: Target, kind: str, order: str, dtype: DType) -> int:
    """The most neighbours in global memory that one instruction updates, each of them atomically."""
    whole = VECTOR_BYTES // dtype.itemsize
    if order != "relaxed":
        return 1
    if kind in ("load", "store"):
        # Not packed in words: the memory model relates only accesses whose elements have one size.
        return min(whole, 4)
    if kind == "add" and dtype in (f32, f16, bf16):
        return whole if target.capability >= 90 else 2 if dtype is f16 else 1
    return 1


@irdl_op_definition
class UpdateOp(FlatAccessOp):
    """`tc.atomic` at flat offsets. Each of `values` is a scalar or like the result.

    A group is atomic element by element, and no wider than `atomic_width` allows.
    """

    name = "simt.update"
    kind = prop_def(Word)
    order = prop_def(Word)
    width = prop_def(Int, default_value=Int(1))
    values = var_operand_def(registers_of(T))
    result = result_def(registers_of(T))
    irdl_options = SEGMENTS
    traits = WRITES
    assembly_format = f"$kind $order {_GROUPS} (`width` $width^)? {typed('values', 'with')} {_RESULT}"

    def __init__(
        self,
        kind: str,
        array: SSAValue,
        offsets: SSAValue,
        values: Sequence[SSAValue],
        mask: SSAValue | None = None,
        order: str = "relaxed",
        width: int = 1,
    ) -> None:
        super().__init__(
            operands=[values, array, offsets, mask],
            properties={"kind": Word(kind), "order": Word(order), "width": Int(width)},
            result_types=[fragment_type(width * size_of(offsets), dtype_of(array))],
        )

    def verify_(self) -> None:
        expect_word(self.kind, ATOMICS)
        expect_word(self.order, ORDERS)
        self.verify_groups(self.width.data, self.result)
        if self.width.data > 1 and isinstance(kernel := self.array.owner.parent_op(), KernelOp):
            most = atomic_width(kernel.target, self.kind.data, self.order.data, dtype_of(self.result))
            is_allowed = array_of(self.array).is_global and self.width.data <= most
            expect(is_allowed, f"{kernel.target.name} has no such atomic on {self.width.data} elements")


OPS: list[type[Operation]] = [
    PickOp, KeepOp, WindowOp, WithinOp, StrideOp, SkewOp, PeerOp, ReadOp, WriteOp, SendOp, UpdateOp
]  # fmt: skip
