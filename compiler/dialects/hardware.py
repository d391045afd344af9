"""The `simt` ops that stand for tensor-core and asynchronous instructions, with the PTX ISA's meaning.

Shared memory is named by its array and an i32 offset in bytes. Fragments hold elements: where an
instruction packs several into a 32-bit register, the lowest comes first.
"""

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    VarConstraint,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)

from tilecc.compiler.dialects.attributes import Int, Ints, Word
from tilecc.compiler.dialects.base import (
    PURE,
    READS,
    SIGNATURE,
    WRITES,
    expect,
    expect_word,
    typed,
)
from tilecc.compiler.dialects.constraints import (
    BOOL,
    I32,
    REGISTERS,
    SCALAR,
    SHARED_ARRAY,
    SIGNED,
    U64,
    VALUE,
    Holding,
    T,
    global_array,
    registers_of,
    values_of,
)
from tilecc.compiler.dialects.definition import IRDLOperation, irdl_op_definition
from tilecc.compiler.dialects.effects import SEGMENTS
from tilecc.compiler.dialects.tile import accumulator_dtype
from tilecc.compiler.dialects.types import (
    BufferType,
    FragmentType,
    PendingType,
    RingType,
    TensorMapType,
    dtype_of,
    fragment_type,
    pending_type,
    scalar_type,
    size_of,
)
from tilecc.core.dtypes import DTYPES, DType, bf16, bool_, f16, f32, i32, i64, u32, u64
from tilecc.core.manifest import TensorMap
from tilecc.core.tensor_maps import EXTRA_DIMENSIONS

MBARRIER_BYTES = 8
MMA_DEPTH_BYTES = 32
"""One MMA instruction covers this much of k. f32 operands are read as tf32: their low 13 bits are ignored."""
TMA_ADDS = (f16, bf16, f32, i32, u32, i64, u64)
"""The dtypes that TMA can add. Signed integers are mapped as unsigned, which wrap alike."""
_SUMS = VarConstraint("sums", Holding(FragmentType, SCALAR))
_PENDING_SUMS = Holding(PendingType, SCALAR)


@irdl_op_definition
class SharedAddressOp(IRDLOperation):
    """Where a shared array starts in the shared window, for building matrix descriptors."""

    name = "simt.shared_address"
    buffer = operand_def(SHARED_ARRAY)
    result = result_def(scalar_type(i32))
    traits = PURE
    assembly_format = "$buffer `:` type($buffer) attr-dict"

    def __init__(self, buffer: SSAValue) -> None:
        super().__init__(operands=[buffer], result_types=[scalar_type(i32)])


@irdl_op_definition
class LoadMatrixOp(IRDLOperation):
    """One `ldmatrix.m8n8.x{count}[.trans].b16` for each of `offsets`; each gives `count` registers."""

    name = "simt.load_matrix"
    buffer = operand_def(SHARED_ARRAY)
    offsets = operand_def(registers_of(I32))
    count = prop_def(Int)
    transposed = prop_def(Int)
    result = result_def(REGISTERS)
    traits = READS
    assembly_format = f"$buffer `[` $offsets `]` `count` $count `transposed` $transposed {SIGNATURE}"

    def __init__(
        self, buffer: SSAValue, offsets: SSAValue, dtype: DType, count: int, transposed: bool
    ) -> None:
        super().__init__(
            operands=[buffer, offsets],
            properties={"count": Int(count), "transposed": Int(int(transposed))},
            result_types=[fragment_type(size_of(offsets) * count * 4 // dtype.itemsize, dtype)],
        )

    def verify_(self) -> None:
        expect(self.count.data in (1, 2, 4), f"ldmatrix moves 1, 2 or 4 matrices, not {self.count.data}")


@irdl_op_definition
class StoreMatrixOp(IRDLOperation):
    """`stmatrix`, arranged as `simt.load_matrix` is."""

    name = "simt.store_matrix"
    buffer = operand_def(SHARED_ARRAY)
    offsets = operand_def(registers_of(I32))
    value = operand_def(REGISTERS)
    count = prop_def(Int)
    transposed = prop_def(Int)
    traits = WRITES
    assembly_format = (
        "$buffer `[` $offsets `]` `=` $value `count` $count `transposed` $transposed "
        "`:` type(operands) attr-dict"
    )

    def __init__(
        self, buffer: SSAValue, offsets: SSAValue, value: SSAValue, count: int, transposed: bool
    ) -> None:
        super().__init__(
            operands=[buffer, offsets, value],
            properties={"count": Int(count), "transposed": Int(int(transposed))},
        )

    def verify_(self) -> None:
        expect(self.count.data in (1, 2, 4), f"stmatrix moves 1, 2 or 4 matrices, not {self.count.data}")


@irdl_op_definition
class MmaSyncOp(IRDLOperation):
    """`mma.sync.m16n8` (row.col), `repeats` [m, n, k] times over. With one instruction's registers
    innermost, `a` is arranged [m][k], `b` [n][k] and the accumulator [m][n]."""

    name = "simt.mma_sync"
    a = operand_def(REGISTERS)
    b = operand_def(REGISTERS)
    accumulator = operand_def(_SUMS)
    repeats = prop_def(Ints)
    result = result_def(_SUMS)
    traits = WRITES
    assembly_format = f"$a `,` $b `,` $accumulator `repeats` $repeats {SIGNATURE}"

    def __init__(
        self, a: SSAValue, b: SSAValue, accumulator: SSAValue, repeats: tuple[int, int, int]
    ) -> None:
        super().__init__(
            operands=[a, b, accumulator],
            properties={"repeats": Ints(repeats)},
            result_types=[accumulator.type],
        )

    def verify_(self) -> None:
        (m, n, k), packed = self.repeats.data, 4 // dtype_of(self.a).itemsize
        sizes = (m * k * 4 * packed, n * k * 2 * packed, m * n * 4)
        expect(tuple(map(size_of, self.operands)) == sizes, f"the operands have {sizes} elements")


@irdl_op_definition
class WgmmaOp(IRDLOperation):
    """`wgmma.fence`, then `wgmma.mma_async.m64n{columns}` `repeats` [m, n, k] times over, then one commit.

    `b` holds u64 descriptors, arranged [n][k]. `a` holds descriptors or else elements, arranged [m][k]; the
    accumulator is arranged [m][n]. Without an accumulator, the first step of k overwrites the result.
    `transposed` [a, b] marks the MN-major operands. Several accumulators share out each instruction's
    columns.
    """

    name = "simt.wgmma"
    a = operand_def(REGISTERS)
    b = operand_def(registers_of(U64))
    accumulators = var_operand_def(_PENDING_SUMS)
    a_dtype = prop_def(Word)
    b_dtype = prop_def(Word)
    columns = prop_def(Int)
    repeats = prop_def(Ints)
    transposed = prop_def(Ints)
    sums = var_result_def(_PENDING_SUMS)
    traits = WRITES
    assembly_format = (
        "$a_dtype $a `,` $b_dtype $b (`onto` $accumulators^)? `columns` $columns `repeats` $repeats "
        f"`transposed` $transposed {SIGNATURE}"
    )

    def __init__(
        self,
        a: SSAValue,
        b: SSAValue,
        accumulators: Sequence[SSAValue],
        dtypes: tuple[DType, DType],
        columns: Sequence[int],
        repeats: tuple[int, int, int],
        transposed: tuple[bool, bool],
    ) -> None:
        super().__init__(
            operands=[a, b, accumulators],
            properties={
                "a_dtype": Word(dtypes[0].name),
                "b_dtype": Word(dtypes[1].name),
                "columns": Int(sum(columns)),
                "repeats": Ints(repeats),
                "transposed": Ints(tuple(map(int, transposed))),
            },
            result_types=[
                [
                    pending_type(prod(repeats[:2]) * each // 2, accumulator_dtype(dtypes[0]))
                    for each in columns
                ]
            ],
        )

    def verify_(self) -> None:
        columns = self.columns.data
        expect(8 <= columns <= 256 and columns % 8 == 0, f"wgmma has 8 to 256 columns, not {columns}")
        given, types = ([value.type for value in values] for values in (self.accumulators, self.sums))
        expect(given in ([], types), "each sum has an accumulator of its type, or none has")
        held = 2 * sum(map(size_of, self.sums)) / prod(self.repeats.data[:2])
        expect(held == columns, f"the sums hold {held:g} columns, not {columns}")
        for dtype in (self.a_dtype, self.b_dtype):
            expect_word(dtype, ("f16", "bf16", "f32", "f8e4m3", "f8e5m2", "i8", "u8"))
        is_half = DTYPES[self.a_dtype.data].bits == 16
        expect(is_half or not any(self.transposed.data), f"wgmma cannot transpose {self.a_dtype.data}")


@irdl_op_definition
class PendOp(IRDLOperation):
    """Hands a fragment over to be an accumulator."""

    name = "simt.pend"
    input = operand_def(values_of(T))
    result = result_def(Holding(PendingType, T))
    traits = WRITES
    assembly_format = f"$input {SIGNATURE}"

    def __init__(self, input: SSAValue) -> None:
        super().__init__(operands=[input], result_types=[pending_type(size_of(input), dtype_of(input))])


@irdl_op_definition
class ProductWaitOp(IRDLOperation):
    """Waits until at most `outstanding` of the warp's asynchronous products are unfinished, and gives the
    fragments of `values`, which must be finished by then. Its reads of `buffers` end here."""

    name = "simt.product_wait"
    outstanding = prop_def(Int)
    values = var_operand_def(PendingType)
    buffers = var_operand_def(SHARED_ARRAY | Holding(BufferType, SCALAR) | Holding(RingType, SCALAR))
    outputs = var_result_def(VALUE)
    irdl_options = SEGMENTS
    traits = WRITES
    assembly_format = (
        f"$outstanding {typed('values', 'for')} {typed('buffers', 'buffers')} "
        "(`->` type($outputs)^)? attr-dict"
    )

    def __init__(
        self,
        outstanding: int,
        values: Sequence[SSAValue] = (),
        buffers: Sequence[SSAValue] = (),
        types: Sequence[Attribute] = (),
    ) -> None:
        super().__init__(
            operands=[values, buffers],
            properties={"outstanding": Int(outstanding)},
            result_types=[types or [fragment_type(size_of(value), dtype_of(value)) for value in values]],
        )


@irdl_op_definition
class TensorMapOp(IRDLOperation):
    """A kernel parameter that the host encodes: see `manifest.TensorMap`."""

    name = "simt.describe"
    array = operand_def(global_array())
    axes = prop_def(Ints)
    box = prop_def(Ints)
    swizzle = prop_def(Int)
    rounds_to_tf32 = opt_prop_def(UnitAttr)
    ragged = prop_def(Ints, default_value=Ints(()))
    result = result_def(TensorMapType)
    traits = PURE
    assembly_format = (
        "$array `axes` $axes `box` $box `swizzle` $swizzle (`tf32` $rounds_to_tf32^)? "
        "(`ragged` $ragged^)? `:` type($array) attr-dict"
    )

    def __init__(
        self,
        array: SSAValue,
        axes: tuple[int, ...],
        box: tuple[int, ...],
        swizzle: int,
        rounds_to_tf32: bool = False,
        ragged: tuple[int, ...] = (),
    ) -> None:
        super().__init__(
            operands=[array],
            properties={
                "axes": Ints(axes),
                "box": Ints(box),
                "swizzle": Int(swizzle),
                "rounds_to_tf32": UnitAttr() if rounds_to_tf32 else None,
                "ragged": Ints(ragged),
            },
            result_types=[TensorMapType()],
        )

    def described(self, name: str) -> TensorMap:
        rounds = self.rounds_to_tf32 is not None
        return TensorMap(name, self.axes.data, self.box.data, self.swizzle.data, rounds, self.ragged.data)

    def verify_(self) -> None:
        box, swizzle = self.box.data + (1,) * EXTRA_DIMENSIONS * bool(self.ragged.data), self.swizzle.data
        row = box[0] * dtype_of(self.array).itemsize
        expect(len(box) <= 5 and max(box) <= 256, f"a TMA box has at most 5 axes of at most 256, not {box}")
        expect(swizzle in (0, 32, 64, 128), f"there is no {swizzle}-byte swizzle")
        expect(row % 16 == 0 and row <= (swizzle or row), f"a row of {row} bytes does not fit the swizzle")
        expect(self.rounds_to_tf32 is None or dtype_of(self.array) is f32, "only f32 rounds to tf32")


@irdl_op_definition
class TmaLoadOp(IRDLOperation):
    """`cp.async.bulk.tensor` of the box at the i32 `coordinates` (in the map's axis order), completing on
    the mbarrier at `barrier_offset`. With `multicast`, in every block of the cluster whose bit is set."""

    name = "simt.tma_load"
    map = operand_def(TensorMapType)
    coordinates = var_operand_def(I32)
    buffer = operand_def(SHARED_ARRAY)
    offset = operand_def(I32)
    barriers = operand_def(SHARED_ARRAY)
    barrier_offset = operand_def(I32)
    multicast = opt_prop_def(Int)
    traits = WRITES
    assembly_format = (
        "$map `[` $coordinates `]` `into` $buffer `[` $offset `]` `signal` $barriers `[` $barrier_offset `]` "
        "(`multicast` $multicast^)? `:` type(operands) attr-dict"
    )

    def __init__(
        self,
        map: SSAValue,
        coordinates: Sequence[SSAValue],
        destination: tuple[SSAValue, SSAValue],
        barrier: tuple[SSAValue, SSAValue],
        multicast: int | None = None,
    ) -> None:
        super().__init__(
            operands=[map, coordinates, *destination, *barrier],
            properties={"multicast": Int(multicast) if multicast else None},
        )


@irdl_op_definition
class TmaStoreOp(IRDLOperation):
    """`cp.async.bulk.tensor` to the array, clipped at its far edges; no coordinate may be negative. It
    joins the thread's next bulk group. With `adds` it is `cp.reduce.async.bulk.tensor`: a relaxed atomic add
    of each element, at device scope."""

    name = "simt.tma_store"
    map = operand_def(TensorMapType)
    coordinates = var_operand_def(I32)
    buffer = operand_def(SHARED_ARRAY)
    offset = operand_def(I32)
    adds = opt_prop_def(UnitAttr)
    traits = WRITES
    assembly_format = (
        "$map `[` $coordinates `]` `from` $buffer `[` $offset `]` (`adds` $adds^)? "
        "`:` type(operands) attr-dict"
    )

    def __init__(
        self,
        map: SSAValue,
        coordinates: Sequence[SSAValue],
        source: tuple[SSAValue, SSAValue],
        adds: bool = False,
    ) -> None:
        super().__init__(
            operands=[map, coordinates, *source], properties={"adds": UnitAttr() if adds else None}
        )


@irdl_op_definition
class MbarrierOp(IRDLOperation):
    """An operation on the 8-byte mbarrier at `offset`, with an i32 `argument`:

    `init` (the count), `arrive` (unused), `arrive_expect` (bytes), `arrive_remote` (the rank in the cluster
    of the block whose barrier it is), `wait` (the parity of the phase that must have completed).
    """

    name = "simt.mbarrier"
    kind = prop_def(Word)
    barriers = operand_def(SHARED_ARRAY)
    offset = operand_def(I32)
    argument = operand_def(I32)
    mask = opt_operand_def(BOOL)
    traits = WRITES
    assembly_format = (
        "$kind $barriers `[` $offset `]` `,` $argument (`mask` $mask^)? `:` type(operands) attr-dict"
    )

    def __init__(
        self, kind: str, barrier: tuple[SSAValue, SSAValue], argument: SSAValue, mask: SSAValue | None = None
    ) -> None:
        super().__init__(operands=[*barrier, argument, mask], properties={"kind": Word(kind)})

    def verify_(self) -> None:
        expect_word(self.kind, ("init", "arrive", "arrive_expect", "arrive_remote", "wait"))


@irdl_op_definition
class MbarrierTestOp(IRDLOperation):
    """Whether an mbarrier's phase of this parity has completed. If so, it is as good as a `wait`."""

    name = "simt.mbarrier_test"
    barriers = operand_def(SHARED_ARRAY)
    offset = operand_def(I32)
    parity = operand_def(I32)
    result = result_def(BOOL)
    traits = WRITES
    assembly_format = "$barriers `[` $offset `]` `,` $parity `:` type(operands) attr-dict"

    def __init__(self, barrier: tuple[SSAValue, SSAValue], parity: SSAValue) -> None:
        super().__init__(operands=[*barrier, parity], result_types=[scalar_type(bool_)])


@irdl_op_definition
class CopyAsyncOp(IRDLOperation):
    """One 16-byte `cp.async.cg` from each of `offsets` (in elements) to each of `destinations` (in bytes).
    Only the first `lengths` bytes (i32, 0 to 16) are read; the rest is filled with zeros."""

    name = "simt.copy_async"
    array = operand_def(global_array())
    offsets = operand_def(registers_of(SIGNED))
    buffer = operand_def(SHARED_ARRAY)
    destinations = operand_def(registers_of(I32))
    lengths = operand_def(registers_of(I32))
    traits = WRITES
    assembly_format = (
        "$array `[` $offsets `]` `into` $buffer `[` $destinations `]` `lengths` $lengths "
        "`:` type(operands) attr-dict"
    )

    def __init__(
        self, array: SSAValue, offsets: SSAValue, buffer: SSAValue, destinations: SSAValue, lengths: SSAValue
    ) -> None:
        super().__init__(operands=[array, offsets, buffer, destinations, lengths])


INSTRUCTIONS = {
    "barrier_arrive": "bar.arrive {0}, {1}",
    "cluster_barrier": "barrier.cluster.arrive.relaxed; barrier.cluster.wait",
    "fence_mbarrier_init": "fence.mbarrier_init.release.cluster",
    "fence_async_shared": "fence.proxy.async.shared::cta",
    "fence_async_global": "fence.proxy.async.global",
    "copy_commit": "cp.async.commit_group",
    "copy_wait": "cp.async.wait_group {0}",
    "bulk_commit": "cp.async.bulk.commit_group",
    "bulk_wait_read": "cp.async.bulk.wait_group.read {0}",
    "bulk_wait": "cp.async.bulk.wait_group {0}",
    "grow_registers": "setmaxnreg.inc.sync.aligned.u32 {0}",
    "shrink_registers": "setmaxnreg.dec.sync.aligned.u32 {0}",
    "wait_for_previous_grid": "griddepcontrol.wait",
    # It only counts an event for a profiler, but ptxas moves nothing across it.
    "keep_order": "pmevent 0",
    "launch_next_grid": "griddepcontrol.launch_dependents",
}


@irdl_op_definition
class InstructionOp(IRDLOperation):
    """One of `INSTRUCTIONS`, which take only constants. The shared array that it is `on` lives until here."""

    name = "simt.instruction"
    kind = prop_def(Word)
    constants = prop_def(Ints)
    buffer = opt_operand_def(SHARED_ARRAY)
    traits = WRITES
    assembly_format = "$kind $constants (`on` $buffer^ `:` type($buffer))? attr-dict"

    def __init__(self, kind: str, *constants: int, buffer: SSAValue | None = None) -> None:
        super().__init__(operands=[buffer], properties={"kind": Word(kind), "constants": Ints(constants)})

    def verify_(self) -> None:
        expect_word(self.kind, INSTRUCTIONS)
        wanted = INSTRUCTIONS[self.kind.data].count("{")
        expect(len(self.constants.data) == wanted, f"`{self.kind.data}` takes {wanted} constants")


OPS: list[type[Operation]] = [
    SharedAddressOp, LoadMatrixOp, StoreMatrixOp, MmaSyncOp, WgmmaOp, PendOp, ProductWaitOp, TensorMapOp,
    TmaLoadOp, TmaStoreOp, MbarrierOp, MbarrierTestOp, CopyAsyncOp, InstructionOp,
]  # fmt: skip
