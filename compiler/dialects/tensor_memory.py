"""The `simt` ops that stand for `tcgen05` instructions, with the PTX ISA's meaning.

Tensor memory has 128 lanes of 512 columns, each of 32 bits. It is named by some of its columns and an i32
offset, whose high half counts lanes. A whole warp runs each op.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import MemoryAllocEffect

from tilecc.compiler.dialects.attributes import Int, Ints, Word
from tilecc.compiler.dialects.base import SIGNATURE, WRITES, expect, expect_word, typed
from tilecc.compiler.dialects.constraints import I32, REGISTERS, SHARED_ARRAY, U64, one_of, registers_of
from tilecc.compiler.dialects.definition import IRDLOperation, irdl_op_definition
from tilecc.compiler.dialects.effects import SEGMENTS
from tilecc.compiler.dialects.types import (
    ArrayType,
    TensorMemoryType,
    bytes_of,
    dtype_of,
    fragment_type,
    size_of,
)
from tilecc.core.dtypes import DType, u64

COLUMNS, LEAST_RESERVED = 512, 32
LANE = 1 << 16
"""What the next lane adds to an address."""
COLUMN_BYTES = 128
"""In one warp's lanes."""
KINDS = ("f16", "tf32", "f8f6f4", "i8", "mxf8f6f4", "mxf4", "mxf4nvf4")
_OPERANDS = "`:` type(operands) attr-dict"


class Pattern(NamedTuple):
    """What one repeat of a load or store moves."""

    words: int
    """Of each thread."""
    columns: int


PATTERNS = {"16x256b": Pattern(4, 8), "16x128b": Pattern(2, 4), "32x32b": Pattern(1, 1)}


def columns_of(memory: SSAValue) -> int:
    assert isinstance(memory.type, TensorMemoryType)
    return memory.type.data


@irdl_op_definition
class ReserveOp(IRDLOperation):
    """`tcgen05.alloc`, which writes the address into `mailbox`, and gives up the right to reserve more."""

    name = "simt.reserve_columns"
    mailbox = operand_def(SHARED_ARRAY)
    columns = prop_def(Int)
    traits = WRITES
    assembly_format = f"$columns `into` $mailbox {_OPERANDS}"

    def __init__(self, mailbox: SSAValue) -> None:
        super().__init__(operands=[mailbox], properties={"columns": Int(COLUMNS)})

    def verify_(self) -> None:
        count = self.columns.data
        is_valid = LEAST_RESERVED <= count <= COLUMNS and count.bit_count() == 1
        expect(is_valid, f"a block reserves a power of two of columns from 32 to 512, not {count}")


@irdl_op_definition
class FreeOp(IRDLOperation):
    """`tcgen05.dealloc`."""

    name = "simt.free_columns"
    base = operand_def(I32)
    columns = prop_def(Int)
    traits = WRITES
    assembly_format = "$columns `from` $base attr-dict"

    def __init__(self, base: SSAValue) -> None:
        super().__init__(operands=[base], properties={"columns": Int(COLUMNS)})


@irdl_op_definition
class ColumnsOp(IRDLOperation):
    """Some of the columns that were reserved from `base` on, at an `offset` once they are placed."""

    name = "simt.columns"
    base = operand_def(I32)
    offset = opt_prop_def(Int)
    result = result_def(TensorMemoryType)
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "$base (`at` $offset^)? `:` type($result) attr-dict"

    def __init__(self, base: SSAValue, count: int) -> None:
        super().__init__(operands=[base], result_types=[TensorMemoryType(count)])


class Transfer(IRDLOperation):
    """One instruction of `count` repeats of a pattern at each of `offsets`, and then a wait for them."""

    memory = operand_def(TensorMemoryType)
    offsets = operand_def(registers_of(I32))
    pattern = prop_def(Word)
    count = prop_def(Int)

    @property
    def words(self) -> int:
        """Of each thread, in one instruction."""
        return PATTERNS[self.pattern.data].words * self.count.data

    def verify_(self) -> None:
        expect_word(self.pattern, PATTERNS)
        expect(self.count.data.bit_count() == 1 and self.words <= 128, "it repeats a power of two of times")
        moved = bytes_of((self.results or self.operands)[0])
        expect(moved == 4 * self.words * size_of(self.offsets), f"its pattern does not move {moved} bytes")


_PLACE = "$memory `[` $offsets `]` $pattern `count` $count"


@irdl_op_definition
class LoadOp(Transfer):
    name = "simt.tensor_load"
    result = result_def(REGISTERS)
    traits = WRITES
    assembly_format = f"{_PLACE} {SIGNATURE}"

    def __init__(self, memory: SSAValue, offsets: SSAValue, pattern: str, count: int, dtype: DType) -> None:
        super().__init__(
            operands=[memory, offsets],
            properties={"pattern": Word(pattern), "count": Int(count)},
            result_types=[fragment_type(PATTERNS[pattern].words * count * size_of(offsets), dtype)],
        )


@irdl_op_definition
class StoreOp(Transfer):
    name = "simt.tensor_store"
    value = operand_def(REGISTERS)
    traits = WRITES
    assembly_format = f"{_PLACE} `=` $value {_OPERANDS}"

    def __init__(
        self, memory: SSAValue, offsets: SSAValue, pattern: str, count: int, value: SSAValue
    ) -> None:
        super().__init__(
            operands=[value, memory, offsets], properties={"pattern": Word(pattern), "count": Int(count)}
        )


@irdl_op_definition
class MmaOp(IRDLOperation):
    """One elected lane starts a `tcgen05.mma` for each of the descriptors in `instructions`.

    Each adds onto `sums` at one of `places` or, where `adds` is 0, overwrites them. `b` holds descriptors of
    shared memory. So does `a`, unless it holds offsets in `left`. `scale_places` are those of `a` in
    `scales`, and then those of `b`.
    """

    name = "simt.tensor_mma"
    sums = operand_def(TensorMemoryType)
    places = operand_def(registers_of(I32))
    left = opt_operand_def(TensorMemoryType)
    a = operand_def(REGISTERS)
    b = operand_def(registers_of(U64))
    scales = opt_operand_def(TensorMemoryType)
    scale_places = opt_operand_def(registers_of(I32))
    kind = prop_def(Word)
    instructions = prop_def(Ints)
    adds = prop_def(Ints)
    irdl_options = SEGMENTS
    traits = WRITES
    assembly_format = (
        "$kind $instructions `adds` $adds $sums `[` $places `]` `a` $a `b` $b "
        "`:` type($sums) `,` type($places) `,` type($a) `,` type($b) "
        f"{typed('left', 'left')} {typed('scales', 'scales')} {typed('scale_places', 'at')} attr-dict"
    )

    def __init__(
        self,
        kind: str,
        instructions: Sequence[int],
        adds: Sequence[bool],
        sums: tuple[SSAValue, SSAValue],
        a: tuple[SSAValue | None, SSAValue],
        b: SSAValue,
        scales: tuple[SSAValue, SSAValue] | None,
    ) -> None:
        super().__init__(
            operands=[*sums, *a, b, *(scales or (None, None))],
            properties={
                "kind": Word(kind),
                "instructions": Ints(tuple(instructions)),
                "adds": Ints(tuple(map(int, adds))),
            },
        )

    def verify_(self) -> None:
        expect_word(self.kind, KINDS)
        count = len(self.instructions.data)
        sizes = len(self.adds.data), *map(size_of, (self.places, self.a, self.b))
        expect(set(sizes) == {count}, "each instruction needs its own operands")
        expect(
            (self.left is None) == (dtype_of(self.a) is u64), "`a` holds descriptors, or offsets in `left`"
        )
        given = size_of(self.scale_places) if self.scales and self.scale_places else 0
        expect(given == 2 * count * self.kind.data.startswith("mx"), "just the `mx` kinds have scales")


@irdl_op_definition
class CopyOp(IRDLOperation):
    """One elected lane starts a `tcgen05.cp` for each descriptor of shared memory in `sources`. Each copies
    32 rows of 16 bytes to four columns at one of `places`, in every warp's lanes."""

    name = "simt.tensor_copy"
    memory = operand_def(TensorMemoryType)
    places = operand_def(registers_of(I32))
    sources = operand_def(registers_of(U64))
    traits = WRITES
    assembly_format = f"$memory `[` $places `]` `=` $sources {_OPERANDS}"

    def __init__(self, memory: SSAValue, places: SSAValue, sources: SSAValue) -> None:
        super().__init__(operands=[memory, places, sources])

    def verify_(self) -> None:
        expect(size_of(self.places) == size_of(self.sources), "each copy needs its own operands")


@irdl_op_definition
class CommitOp(IRDLOperation):
    """The mbarrier at `offset` gets an arrival once the elected lane's MMAs and copies so far are over."""

    name = "simt.tensor_commit"
    barriers = operand_def(SHARED_ARRAY)
    offset = operand_def(I32)
    traits = WRITES
    assembly_format = f"$barriers `[` $offset `]` {_OPERANDS}"

    def __init__(self, barrier: tuple[SSAValue, SSAValue]) -> None:
        super().__init__(operands=barrier)


@irdl_op_definition
class FenceOp(IRDLOperation):
    """Orders the warp's other `tcgen05` instructions `before` or `after` a synchronisation of threads.
    The memories that it is `on` live until here."""

    name = "simt.tensor_fence"
    side = prop_def(Word)
    memories = var_operand_def(one_of(ArrayType, TensorMemoryType))
    traits = WRITES
    assembly_format = f"$side {typed('memories', 'on')} attr-dict"

    def __init__(self, side: str, memories: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[memories], properties={"side": Word(side)})

    def verify_(self) -> None:
        expect_word(self.side, ("before", "after"))


OPS: list[type[Operation]] = [ReserveOp, FreeOp, ColumnsOp, LoadOp, StoreOp, MmaOp, CopyOp, CommitOp, FenceOp]
