"""The `simt` dialect as SIMT kernels are written: scratch arrays, barriers and collectives.

Threads are numbered with x fastest, and each 32 form a warp. `memory` and `hardware` hold the ops that
lowering adds.
"""

from collections.abc import Sequence

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    VarConstraint,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import MemoryAllocEffect

from tilecc.compiler.dialects.attributes import Int, Ints, Word
from tilecc.compiler.dialects.base import SIGNATURE, WRITES, expect, expect_word, typed
from tilecc.compiler.dialects.constraints import (
    BOOL,
    I64,
    INTEGER,
    REGISTERS,
    SCALAR,
    T,
    array_holding,
)
from tilecc.compiler.dialects.definition import IRDLOperation, irdl_op_definition
from tilecc.compiler.dialects.scopes import WIDTHS, Scope
from tilecc.compiler.dialects.types import ArrayType, array_of, dtype_of, scalar_type
from tilecc.core.dtypes import u32, u64

_SHUFFLED = VarConstraint("shuffled", REGISTERS)
_WIDTH = "(`width` $width^)?"


@irdl_op_definition
class AllocOp(IRDLOperation):
    """A shared or local array. In source IR it stands at the kernel's top level, and so exists once.
    `offset` is a shared array's place in the block's memory, in bytes, once that is allocated.

    `sizes` are the extents that its type leaves open. The host evaluates them, and such arrays follow each
    other from their common offset, each on a 16-byte boundary.
    """

    name = "simt.alloc"
    array_name = prop_def(Word)
    alignment = prop_def(Int)
    offset = opt_prop_def(Int)
    sizes = var_operand_def(I64)
    result = result_def(array_holding(SCALAR, "shared", "distributed", "local"))
    traits = traits_def(MemoryAllocEffect())
    assembly_format = (
        f"$array_name `align` $alignment (`at` $offset^)? {typed('sizes', 'sizes')} "
        "`:` type($result) attr-dict"
    )

    def __init__(
        self, name: str, type: ArrayType, alignment: int = 16, sizes: Sequence[SSAValue] = ()
    ) -> None:
        super().__init__(
            operands=[sizes],
            properties={"array_name": Word(name), "alignment": Int(alignment)},
            result_types=[type],
        )

    @property
    def extents(self) -> list[int | SSAValue]:
        sizes = iter(self.sizes)
        return [dim if isinstance(dim, int) else next(sizes) for dim in array_of(self.result).dims]

    def verify_(self) -> None:
        expect(len(self.sizes) == array_of(self.result).dims.count(None), "each open extent needs a size")
        expect(not self.sizes or self.alignment.data <= 16, "such an array is aligned to 16 bytes")


class JointOp(IRDLOperation):
    """All the threads of some scope must reach it together."""

    @property
    def participants(self) -> Scope:
        raise NotImplementedError


class LaneOp(JointOp):
    """It acts within each aligned group of `width` lanes, or within each warp."""

    width = prop_def(Int, default_value=Int(32))

    @property
    def participants(self) -> Scope:
        return Scope.of_width(self.width.data)

    def verify_(self) -> None:
        expect(self.width.data in WIDTHS, f"a group has 2, 4, 8, 16 or 32 lanes, not {self.width.data}")


@irdl_op_definition
class BarrierOp(JointOp):
    """Waits for the whole block, or `across` its cluster or grid, and orders their accesses. In lowered IR
    it may wait for a `group` [hardware barrier, thread count]."""

    name = "simt.barrier"
    group = opt_prop_def(Ints)
    across = opt_prop_def(Word)
    traits = WRITES
    assembly_format = "(`group` $group^)? (`across` $across^)? attr-dict"

    def __init__(self, group: tuple[int, int] | None = None, across: Scope = Scope.BLOCK) -> None:
        wider = None if across is Scope.BLOCK else Word(across.noun)
        super().__init__(properties={"group": Ints(group) if group else None, "across": wider})

    @property
    def participants(self) -> Scope:
        return Scope[self.across.data.upper()] if self.across else Scope.BLOCK

    def verify_(self) -> None:
        expect_word(self.across, () if self.group else ("cluster", "grid"))


@irdl_op_definition
class WarpBarrierOp(LaneOp):
    """Waits for the group, and orders its lanes' accesses."""

    name = "simt.warp_barrier"
    traits = WRITES
    assembly_format = f"{_WIDTH} attr-dict"

    def __init__(self, width: int = 32) -> None:
        super().__init__(properties={"width": Int(width)})


def barrier_for(scope: Scope) -> JointOp:
    return WarpBarrierOp(scope.width) if scope > Scope.BLOCK else BarrierOp(across=scope)


@irdl_op_definition
class ShuffleOp(LaneOp):
    """Another lane's value: the group's lane `selector` modulo its width (`index`), or this one `xor` it,
    less it (`up`) or plus it (`down`). Only the selector's low five bits count; past the group's edge a lane
    keeps its own value."""

    name = "simt.shuffle"
    mode = prop_def(Word)
    value = operand_def(_SHUFFLED)
    selector = operand_def(INTEGER)
    result = result_def(_SHUFFLED)
    traits = WRITES
    assembly_format = f"$mode $value `,` $selector {_WIDTH} {SIGNATURE}"

    def __init__(self, mode: str, value: SSAValue, selector: SSAValue, width: int = 32) -> None:
        super().__init__(
            operands=[value, selector],
            properties={"mode": Word(mode), "width": Int(width)},
            result_types=[value.type],
        )

    def verify_(self) -> None:
        super().verify_()
        expect_word(self.mode, ("index", "xor", "up", "down"))


@irdl_op_definition
class BallotOp(LaneOp):
    """One bit for each lane of the group, the first lowest."""

    name = "simt.ballot"
    condition = operand_def(BOOL)
    result = result_def(scalar_type(u32))
    traits = WRITES
    assembly_format = f"$condition {_WIDTH} `:` type($condition) attr-dict"

    def __init__(self, condition: SSAValue, width: int = 32) -> None:
        super().__init__(
            operands=[condition], properties={"width": Int(width)}, result_types=[scalar_type(u32)]
        )


@irdl_op_definition
class MatchOp(LaneOp):
    """As a ballot, of the lanes whose value is this one's."""

    name = "simt.match"
    value = operand_def(INTEGER)
    result = result_def(scalar_type(u32))
    traits = WRITES
    assembly_format = f"$value {_WIDTH} `:` type($value) attr-dict"

    def __init__(self, value: SSAValue, width: int = 32) -> None:
        super().__init__(operands=[value], properties={"width": Int(width)}, result_types=[scalar_type(u32)])


@irdl_op_definition
class CollectiveOp(LaneOp):
    """A `sum`, `max` or `min` that every thread of the group (`warp`) or `block` gets, or a running sum in
    thread order (`scan`, `exclusive_scan`). It orders no memory. Lowered IR keeps only those that
    `redux.sync` computes."""

    name = "simt.collective"
    scope = prop_def(Word)
    kind = prop_def(Word)
    value = operand_def(T)
    result = result_def(T)
    traits = WRITES
    assembly_format = f"$scope $kind $value {_WIDTH} {SIGNATURE}"

    def __init__(self, scope: str, kind: str, value: SSAValue, width: int = 32) -> None:
        super().__init__(
            operands=[value],
            properties={"scope": Word(scope), "kind": Word(kind), "width": Int(width)},
            result_types=[value.type],
        )

    @property
    def participants(self) -> Scope:
        return Scope.BLOCK if self.scope.data == "block" else super().participants

    def verify_(self) -> None:
        super().verify_()
        expect_word(self.scope, ("warp", "block"))
        expect_word(self.kind, ("sum", "max", "min", "scan", "exclusive_scan"))


@irdl_op_definition
class AddressOp(IRDLOperation):
    """For inline assembly: where an element lies in its own state space, or the first one without `indices`.
    Nothing checks them."""

    name = "simt.address"
    array = operand_def(
        array_holding(SCALAR, "tensor", "disjoint", "atomic", "shared", "distributed", "peer")
    )
    indices = var_operand_def(I64)
    result = result_def(INTEGER)
    traits = WRITES
    assembly_format = f"$array `[` $indices `]` {SIGNATURE}"

    def __init__(self, array: SSAValue, indices: Sequence[SSAValue]) -> None:
        dtype = u64 if array_of(array).is_global else u32
        super().__init__(operands=[array, indices], result_types=[scalar_type(dtype)])

    def verify_(self) -> None:
        array = array_of(self.array)
        expect(len(self.indices) in (0, array.rank), f"the array has {array.rank} axes")
        expect(dtype_of(self.result) is (u64 if array.is_global else u32), "it is a ui64, or ui32 on chip")


@irdl_op_definition
class PtxOp(IRDLOperation):
    """Inline assembly, in which `$0`, `$1`, ... name the results and then the inputs."""

    name = "simt.ptx"
    assembly = prop_def(Word)
    # An array is well formed here, so that `verify-ownership` can say why it is unsafe.
    inputs = var_operand_def(SCALAR | array_holding(SCALAR))
    outputs = var_result_def(SCALAR | array_holding(SCALAR))
    traits = WRITES
    assembly_format = f"$assembly `(` $inputs `)` {SIGNATURE}"

    def __init__(self, assembly: str, inputs: Sequence[SSAValue], types: Sequence[Attribute]) -> None:
        super().__init__(operands=[inputs], properties={"assembly": Word(assembly)}, result_types=[types])


OPS: list[type[Operation]] = [
    AllocOp, BarrierOp, WarpBarrierOp, ShuffleOp, BallotOp, MatchOp, CollectiveOp, AddressOp, PtxOp
]  # fmt: skip
