"""The `tile` ops that lowering adds to move tiles between registers, shared memory and global memory."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedRegionSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_region_def,
    prop_def,
    region_def,
    result_def,
    var_operand_def,
)

from tilecc.compiler.dialects.attributes import Int, Ints, Word
from tilecc.compiler.dialects.base import PURE, READS, SIGNATURE, WRITES, expect, expect_word, typed
from tilecc.compiler.dialects.constraints import (
    BOOL,
    BUFFER,
    I64,
    INTEGER,
    RING,
    TILE,
    T,
    elements_of,
    global_array,
)
from tilecc.compiler.dialects.control import init_behind
from tilecc.compiler.dialects.definition import IRDLOperation, irdl_op_definition
from tilecc.compiler.dialects.effects import SEGMENTS
from tilecc.compiler.dialects.layout import Layout, Placement, Shape, renaming
from tilecc.compiler.dialects.tile import MmaOp
from tilecc.compiler.dialects.types import (
    BufferType,
    RingType,
    Shaped,
    TensorMemoryType,
    TileType,
    dtype_of,
    placement_of,
    shape_of,
    size_of,
    tile_type,
)

_OPERANDS = "`:` type(operands) attr-dict"


def _buffer_type(shape: Shape, like: SSAValue, placement: Placement) -> BufferType:
    return BufferType(Shaped(shape, dtype_of(like), placement=placement))


def _slot_type(ring: SSAValue) -> BufferType:
    return _buffer_type(shape_of(ring), ring, placement_of(ring))


@irdl_op_definition
class ConvertOp(IRDLOperation):
    """The same tile in another layout."""

    name = "tile.convert"
    input = operand_def(TILE)
    result = result_def(TILE)
    traits = PURE
    assembly_format = f"$input {SIGNATURE}"

    def __init__(self, input: SSAValue, layout: Layout) -> None:
        super().__init__(operands=[input], result_types=[tile_type(shape_of(input), dtype_of(input), layout)])


@irdl_op_definition
class StageOp(IRDLOperation):
    """Copies a tile from registers to a buffer of its own."""

    name = "tile.stage"
    input = operand_def(TILE)
    result = result_def(BUFFER)
    traits = WRITES
    assembly_format = f"$input {SIGNATURE}"

    def __init__(self, input: SSAValue, placement: Placement) -> None:
        super().__init__(operands=[input], result_types=[_buffer_type(shape_of(input), input, placement)])


@irdl_op_definition
class ViewOp(IRDLOperation):
    """A buffer reshaped or permuted, with nothing moved."""

    name = "tile.view"
    input = operand_def(BUFFER)
    result = result_def(BUFFER)
    traits = PURE
    assembly_format = f"$input {SIGNATURE}"

    def __init__(self, input: SSAValue, shape: Shape, placement: Placement) -> None:
        super().__init__(operands=[input], result_types=[_buffer_type(shape, input, placement)])

    def verify_(self) -> None:
        expect(size_of(self.input) == size_of(self.result), "a view keeps the size")


@irdl_op_definition
class ReadOp(IRDLOperation):
    """A buffer in registers or, with a smaller type, the box of it whose first element is `start`."""

    name = "tile.read"
    buffer = operand_def(BUFFER)
    start = prop_def(Int)
    result = result_def(TILE)
    traits = READS
    assembly_format = f"$buffer `at` $start {SIGNATURE}"

    def __init__(self, buffer: SSAValue, type: TileType | None = None, start: int = 0) -> None:
        super().__init__(
            operands=[buffer],
            properties={"start": Int(start)},
            result_types=[type or tile_type(shape_of(buffer), dtype_of(buffer))],
        )

    def verify_(self) -> None:
        whole, part = shape_of(self.buffer), shape_of(self.result)
        expect(len(whole) == len(part) and all(map(int.__ge__, whole, part)), f"{part} is no part of {whole}")
        is_aligned = not any(self.start.data & base for base in renaming(whole, part))
        expect(
            is_aligned and 0 <= self.start.data < size_of(self.buffer),
            f"no such box starts at {self.start.data}",
        )


@irdl_op_definition
class RingOp(IRDLOperation):
    """`slots` buffers that the `engine` fills ahead of their use.

    With `tma`, each slot has a full and an empty mbarrier, and is empty once `sharers` blocks of a cluster
    have released it. With `cp_async`, the threads copy a tile in the layout `copied_as`, `lead` iterations
    ahead. If the ring is `private`, each thread reads back just what it copied. A slot holds only the corner
    of its shape that is `copied`, if that is given. If it has a `reader`, no warp of another role reads it.
    If it is `per_strip`, each strip has such a ring to itself. Otherwise the strips read the same slots.
    One that is `joined` to the ring before it is filled and acquired just after that, and released with it.
    """

    name = "tile.allocate_ring"
    engine = prop_def(Word)
    slots = prop_def(Int)
    sharers = prop_def(Int)
    rounds_to_tf32 = opt_prop_def(UnitAttr)
    copied_as = opt_prop_def(TileType)
    private = opt_prop_def(UnitAttr)
    lead = opt_prop_def(Int)
    copied = opt_prop_def(Ints)
    reader = opt_prop_def(Word)
    per_strip = opt_prop_def(UnitAttr)
    joined = opt_prop_def(UnitAttr)
    result = result_def(RingType)
    traits = WRITES
    assembly_format = (
        "$engine `slots` $slots `sharers` $sharers (`tf32` $rounds_to_tf32^)? (`private` $private^)? "
        "(`lead` $lead^)? (`copied_as` $copied_as^)? (`copied` $copied^)? "
        "(`for` $reader^)? (`per_strip` $per_strip^)? (`joined` $joined^)? `:` type($result) attr-dict"
    )

    def __init__(self, engine: str, like: SSAValue | TileType, placement: Placement, slots: int = 1) -> None:
        super().__init__(
            properties={"engine": Word(engine), "slots": Int(slots), "sharers": Int(1)},
            result_types=[RingType(Shaped(shape_of(like), dtype_of(like), placement=placement))],
        )

    @property
    def copied_shape(self) -> Shape:
        return self.copied.data if self.copied else shape_of(self.result)

    @property
    def role(self) -> str:
        """Of the warps that read it."""
        return self.reader.data if self.reader else "consumer"

    @property
    def slot_bytes(self) -> int:
        return prod(self.copied_shape) * dtype_of(self.result).itemsize

    def verify_(self) -> None:
        expect_word(self.engine, ("tma", "cp_async"))
        expect(not self.joined or isinstance(self.prev_op, RingOp), "there is no ring before it to join")
        if self.reader:
            expect_word(self.reader, ("multiplier", "scaler"))
        lead, slots = self.lead.data if self.lead else 0, self.slots.data
        expect(0 <= lead < slots, f"copies {lead} iterations ahead need more than {slots} slots")


def ring_of(ring: SSAValue) -> RingOp:
    assert isinstance(ring.owner, RingOp)
    return ring.owner


class Transfer(IRDLOperation):
    """From an array into a ring. With scalar `indices` it moves the box that starts there, and with any tile
    among them it gathers. What is masked out, or in a box and outside the array, arrives as zero.

    TMA takes only a scalar mask. Along each of the `ragged` axes the box then starts at zero or later, and
    the array ends at one of `stops`. Where the box has size 1, it starts before that.
    """

    ring = operand_def(RING)
    array = operand_def(global_array(T))
    indices = var_operand_def(elements_of(INTEGER))
    mask = opt_operand_def(elements_of(BOOL))
    stops = var_operand_def(I64)
    ragged = prop_def(Ints, default_value=Ints(()))


_STOPS = "(`ragged` $ragged^ `stops` `(` $stops `)`)?"
_TRANSFER = f"$ring `,` $array `[` $indices `]` (`mask` $mask^ `:` type($mask))? {_STOPS}"
_TRANSFERRED = "type($ring) `,` type($array) `,` type($indices)"


def is_copied(op: Transfer) -> bool:
    """By the block's own threads, with `cp.async`."""
    return ring_of(op.ring).engine.data == "cp_async"


@irdl_op_definition
class FetchOp(Transfer):
    """A load into a ring's next slot: a fill and an acquire that are not yet apart."""

    name = "tile.fetch"
    result = result_def(BUFFER)
    irdl_options = SEGMENTS
    traits = WRITES
    assembly_format = f"{_TRANSFER} `:` `(` {_TRANSFERRED} `)` `->` type($result) attr-dict"

    def __init__(
        self,
        ring: SSAValue,
        array: SSAValue,
        indices: Sequence[SSAValue],
        mask: SSAValue | None,
        stops: Mapping[int, SSAValue],
    ) -> None:
        super().__init__(
            operands=[ring, array, indices, mask, list(stops.values())],
            properties={"ragged": Ints(tuple(stops))},
            result_types=[_slot_type(ring)],
        )


@irdl_op_definition
class FillOp(Transfer):
    """Starts loading the ring's next slot; with TMA, once that slot is released."""

    name = "tile.fill"
    irdl_options = SEGMENTS
    traits = WRITES
    assembly_format = f"{_TRANSFER} `:` {_TRANSFERRED} attr-dict"

    @staticmethod
    def like(fetch: FetchOp, operands: Sequence[SSAValue]) -> "FillOp":
        return FillOp.create(operands=operands, properties=fetch.properties, attributes=fetch.attributes)


@irdl_op_definition
class ShareOp(IRDLOperation):
    """Says whether the ring's next fills are the same boxes in both blocks of a cluster. If so, each block
    loads half of a box for both."""

    name = "tile.share"
    ring = operand_def(RingType)
    condition = operand_def(BOOL)
    traits = WRITES
    assembly_format = f"$ring `if` $condition {_OPERANDS}"

    def __init__(self, ring: SSAValue, condition: SSAValue) -> None:
        super().__init__(operands=[ring, condition])


@irdl_op_definition
class AcquireOp(IRDLOperation):
    """The oldest filled slot not yet acquired; with TMA, it waits for the copy."""

    name = "tile.acquire"
    ring = operand_def(RING)
    result = result_def(BUFFER)
    traits = WRITES
    assembly_format = f"$ring {SIGNATURE}"

    def __init__(self, ring: SSAValue) -> None:
        super().__init__(operands=[ring], result_types=[_slot_type(ring)])


def source_of(buffer: SSAValue) -> SSAValue:
    return buffer.owner.input if isinstance(buffer.owner, ViewOp) else buffer


def ring_behind(buffer: SSAValue) -> RingOp | None:
    """The ring that a buffer is a slot of, through views and the loops that carry it."""
    source = buffer.owner
    if isinstance(source, FetchOp | AcquireOp):
        return ring_of(source.ring)
    if isinstance(source, ViewOp):
        return ring_behind(source.input)
    init = init_behind(buffer)
    return None if init is None else ring_behind(init)


@irdl_op_definition
class ReleaseOp(IRDLOperation):
    """Gives the oldest acquired slot back to the producer, if more than `keep` are held."""

    name = "tile.release"
    ring = operand_def(RingType)
    keep = prop_def(Int)
    traits = WRITES
    assembly_format = f"$ring `keep` $keep {_OPERANDS}"

    def __init__(self, ring: SSAValue, keep: int = 0) -> None:
        super().__init__(operands=[ring], properties={"keep": Int(keep)})


@irdl_op_definition
class SumsOp(IRDLOperation):
    """`slots` accumulators in tensor memory, which take turns. Each starts at zero and gives a `tile`, which
    is `transposed` as a product is."""

    name = "tile.allocate_sums"
    slots = prop_def(Int)
    tile = prop_def(TileType)
    transposed = opt_prop_def(UnitAttr)
    result = result_def(TensorMemoryType)
    traits = WRITES
    assembly_format = "`slots` $slots `of` $tile (`transposed` $transposed^)? `:` type($result) attr-dict"

    def __init__(self, like: MmaOp, columns: int, slots: int) -> None:
        super().__init__(
            properties={"slots": Int(slots), "tile": like.result.type, "transposed": like.transposed},
            result_types=[TensorMemoryType(columns * slots)],
        )


def sums_of(sums: SSAValue) -> SumsOp:
    assert isinstance(sums.owner, SumsOp)
    return sums.owner


@irdl_op_definition
class ScalesOp(IRDLOperation):
    """`slots` places for the scales of one product, each in shared memory and again in tensor memory."""

    name = "tile.allocate_scales"
    slots = prop_def(Int)
    left = prop_def(Ints)
    right = prop_def(Ints)
    """The shapes of the scales."""
    result = result_def(TensorMemoryType)
    traits = WRITES
    assembly_format = "`slots` $slots `of` $left `and` $right `:` type($result) attr-dict"

    def __init__(self, like: MmaOp, columns: int, slots: int) -> None:
        left, right = (Ints(shape_of(each)) for each in like.scales)
        super().__init__(
            properties={"slots": Int(slots), "left": left, "right": right},
            result_types=[TensorMemoryType(columns * slots)],
        )


@irdl_op_definition
class SupplyOp(IRDLOperation):
    """Puts a product's scales into the next slot, once that is free. Every warp holds them whole."""

    name = "tile.supply"
    left = operand_def(TileType)
    right = operand_def(TileType)
    scales = operand_def(TensorMemoryType)
    traits = WRITES
    assembly_format = f"$left `,` $right `into` $scales {_OPERANDS}"

    def __init__(self, scales: SSAValue, tiles: Sequence[SSAValue]) -> None:
        super().__init__(operands=[*tiles, scales])


@irdl_op_definition
class AccumulateOp(IRDLOperation):
    """Adds `a @ b` onto the current slot. With `scales`, it uses up their oldest filled slot."""

    name = "tile.accumulate"
    a = operand_def(BufferType)
    b = operand_def(BufferType)
    sums = operand_def(TensorMemoryType)
    scales = opt_operand_def(TensorMemoryType)
    traits = WRITES
    assembly_format = (
        "$a `,` $b `onto` $sums `:` type($a) `,` type($b) `,` type($sums) "
        f"{typed('scales', 'scales')} attr-dict"
    )

    def __init__(self, sums: SSAValue, a: SSAValue, b: SSAValue, scales: SSAValue | None) -> None:
        super().__init__(operands=[a, b, sums, scales])


@irdl_op_definition
class CollectOp(IRDLOperation):
    """The current slot's sums, after which the next is current."""

    name = "tile.collect"
    sums = operand_def(TensorMemoryType)
    result = result_def(TileType)
    traits = WRITES
    assembly_format = f"$sums {SIGNATURE}"

    def __init__(self, sums: SSAValue) -> None:
        super().__init__(operands=[sums], result_types=[sums_of(sums).tile])


@irdl_op_definition
class PublishOp(IRDLOperation):
    """The multiplier's side of a `tile.collect`."""

    name = "tile.publish"
    sums = operand_def(TensorMemoryType)
    traits = WRITES
    assembly_format = f"$sums {_OPERANDS}"

    def __init__(self, sums: SSAValue) -> None:
        super().__init__(operands=[sums])


@irdl_op_definition
class BulkStoreOp(IRDLOperation):
    """A `tile.store` in which each warp passes its share through shared memory to TMA. With `kind add`,
    each element is a relaxed atomic add. It lands at some time before the next `tile.drain`. `stops` are
    as for a `Transfer`."""

    name = "tile.bulk_store"
    array = operand_def(global_array(T))
    value = operand_def(TILE)
    indices = var_operand_def(INTEGER)
    kind = prop_def(Word, default_value=Word("store"))
    may_start_before = prop_def(Ints, default_value=Ints(()))
    """The axes along which the index may be negative."""
    stops = var_operand_def(I64)
    ragged = prop_def(Ints, default_value=Ints(()))
    irdl_options = SEGMENTS
    traits = WRITES
    assembly_format = (
        f"$array `[` $indices `]` `=` $value (`kind` $kind^)? (`before` $may_start_before^)? {_STOPS} "
        "`:` type($array) `,` type($value) `,` type($indices) attr-dict"
    )

    def __init__(
        self,
        array: SSAValue,
        indices: Sequence[SSAValue],
        value: SSAValue,
        kind: str,
        stops: Mapping[int, SSAValue],
    ) -> None:
        super().__init__(
            operands=[array, value, indices, list(stops.values())],
            properties={"kind": Word(kind), "ragged": Ints(tuple(stops))},
        )

    def verify_(self) -> None:
        expect_word(self.kind, ("store", "add"))


@irdl_op_definition
class DrainOp(IRDLOperation):
    """Each warp waits until its bulk stores have landed, and makes what it has written or acquired visible to
    later ones. A barrier after it extends both to the block."""

    name = "tile.drain"
    traits = WRITES
    assembly_format = "attr-dict"


@irdl_op_definition
class TurnOp(IRDLOperation):
    """Two warp groups `take` and `pass` the turn at the tensor cores, so each computes as the other waits."""

    name = "tile.turn"
    kind = prop_def(Word)
    traits = WRITES
    assembly_format = "$kind attr-dict"

    def __init__(self, kind: str) -> None:
        super().__init__(properties={"kind": Word(kind)})

    def verify_(self) -> None:
        expect_word(self.kind, ("take", "pass"))


@irdl_op_definition
class SpecializeOp(IRDLOperation):
    """One extra thread runs `producer`, which only fills rings, while the kernel's warps run `consumer`. An
    extra warp runs any `multiplier`, and another any `scaler`."""

    name = "tile.specialize"
    producer = region_def("single_block")
    consumer = region_def("single_block")
    multiplier = opt_region_def("single_block")
    scaler = opt_region_def("single_block")
    irdl_options = (AttrSizedRegionSegments(as_property=True),)
    traits = WRITES
    assembly_format = (
        "`producer` $producer `consumer` $consumer "
        "(`multiplier` $multiplier^)? (`scaler` $scaler^)? attr-dict"
    )

    def __init__(
        self, producer: Block, consumer: Block, multiplier: Block | None, scaler: Block | None
    ) -> None:
        roles = producer, consumer, multiplier, scaler
        super().__init__(regions=[Region(role) if role else None for role in roles])


class Timing(NamedTuple):
    """An op's place in its loop's schedule: see `expand-loops`."""

    stage: int
    order: int


def timing_of(op: Operation | None) -> Timing | None:
    stage, order = (op.attributes.get(name) if op else None for name in Timing._fields)
    return Timing(stage.data, order.data) if isinstance(stage, Int) and isinstance(order, Int) else None


def set_timing(op: Operation, timing: Timing | None) -> None:
    for name in Timing._fields:
        op.attributes.pop(name, None)
    op.attributes.update({name: Int(value) for name, value in timing._asdict().items()} if timing else {})


OPS: list[type[Operation]] = [
    ConvertOp, StageOp, ViewOp, ReadOp, RingOp, FetchOp, FillOp, ShareOp, AcquireOp, ReleaseOp, BulkStoreOp,
    SumsOp, ScalesOp, SupplyOp, AccumulateOp, CollectOp, PublishOp, DrainOp, TurnOp, SpecializeOp,
]  # fmt: skip
