"""The pass: rebuilds the kernel op by op, as each thread runs it.

1. A box is clipped at every edge that it may cross, and a vector that straddles one, or that a mask cuts,
   goes by single elements.
2. Only of a `Tensor` may a masked element be touched, and what is read there gives way to the pad.
3. Of the threads that hold copies of an element, one writes it, and all get the old value of its atomic.
4. Elements move by renaming only within a thread, and by shuffles only within a warp. Otherwise they go
   through shared memory, with a barrier between the writes and the reads.
5. Shared memory is accessed by vectors and matrices only where the layout lines up with them.
6. A combiner's sides swap only if no bit can change, and its terms regroup only if it is commutative.
7. `cp.async` reads nothing outside its array, and each 16 bytes once.
8. Mbarriers are set up before any use. A slot is waited for before it is filled and, unless a test found it
   full, before it is read. A warp releases only what it holds. A cluster's blocks start together, and
   none ends before the other has released its slots.
9. One thread produces, the consumers' barriers leave it out, and registers pass only between whole groups.
10. A fence orders ordinary writes to shared memory before TMA or a product reads them.
11. TMA's coordinates fit an i32, and its boxes the hardware's limits. It stores no chunk that straddles a
    row's end. A buffer is reused only once TMA has read it, and the block waits for TMA before it ends.
12. Warp groups that take turns start with a pass and end with a take, so that no barrier is left waiting.
13. A box in unaligned rows is read by the vectors that cover its runs only from a `Tensor`, and where they
    lie in the row. It is written by vectors only within what neighbouring lanes hold under one mask.
14. Across a cluster, elements are sent to every block, which reads them once it has counted all their bytes.
15. What each thread of a SIMT kernel does alone stays as it is, and its spare warps write nothing.
16. Warps meet, between fences, before a product on tensor memory starts, after its sums are read, and before
    the memory is freed. A multiplier takes a slot of sums only once all the other warps have cleared it.
17. A scaler writes a slot of scales only once that slot's last product is over. It fences before it hands the
    slot on, and before it gives one back to TMA. The multiplier waits for the scales, and copies them first.
18. Each strip has its own producer, barrier, staged operands and slots of a `per_strip` ring. The first fills
    any other ring, whose slots all release. Strips are refused if they would need other shared memory.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, singledispatchmethod

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tilecc.compiler.analysis.boxes import BoxOp
from tilecc.compiler.analysis.dataflow import holds, used_in
from tilecc.compiler.analysis.footprint import BUFFER_ALIGNMENT, DECLARED, buffer_bytes
from tilecc.compiler.analysis.layouts import result_layout, slice_names, slice_start
from tilecc.compiler.analysis.mma_layouts import Product, is_joined, uses_tensor_memory, with_joined
from tilecc.compiler.analysis.participants import is_per_thread
from tilecc.compiler.analysis.roles import Roles
from tilecc.compiler.dialects import hardware, simt, staging, tc, tile
from tilecc.compiler.dialects.layout import (
    axis_bases,
    coordinate,
    renaming,
)
from tilecc.compiler.dialects.types import (
    BufferType,
    PendingType,
    TileType,
    dtype_of,
    fragment_type,
    is_tile,
    layout_of,
    pending_type,
    placement_of,
    scalar_type,
    shape_of,
    size_of,
)
from tilecc.compiler.passes.base import TilePass
from tilecc.compiler.passes.lower_tiles import (
    accesses,
    combine,
    exchange,
    printing,
    products,
    roles,
    shared_memory,
    taking,
)
from tilecc.compiler.passes.lower_tiles.bulk_stores import BulkStores
from tilecc.compiler.passes.lower_tiles.products import Buffer
from tilecc.compiler.passes.lower_tiles.realignment import Arriving, finish
from tilecc.compiler.passes.lower_tiles.rings import CopiedRing, Ring, TmaRing
from tilecc.compiler.passes.lower_tiles.tensor_unit import TensorUnit
from tilecc.compiler.passes.lower_tiles.threads import Held, ThreadBuilder
from tilecc.compiler.passes.lower_tiles.traffic import Traffic
from tilecc.core.dtypes import i32, i64

_Conversion = tc.CastOp | tile.ReshapeOp


class LowerTiles(TilePass):
    name = "lower-tiles"

    def run(self, kernel: tc.KernelOp) -> None:
        team = Roles(
            kernel.consumers * kernel.span,
            holds(kernel, staging.SpecializeOp),
            kernel.target,
            kernel.settings.producer_registers,
            helpers=holds(kernel, staging.SumsOp) + holds(kernel, staging.ScalesOp),
        )
        old = kernel.body.block
        new = Block(arg_types=old.arg_types)
        for argument, copy in zip(old.args, new.args, strict=True):
            copy.name_hint = argument.name_hint
        builder = ThreadBuilder(
            new,
            team,
            holds(kernel, (hardware.ProductWaitOp, staging.SumsOp)),
            kernel.span,
            kernel.has_spare_warps,
            kernel.settings.strips,
        )
        _Lowering(kernel, builder).block(old, new)
        kernel.body.erase_block(old, safe_erase=False)
        kernel.body.add_block(new)
        blocks = kernel.settings.min_blocks or (1 if team.has_producer else None)
        kernel.update(
            block=kernel.settings.block if kernel.has_spare_warps else (team.threads, 1, 1), min_blocks=blocks
        )
        if team.has_producer:
            # The hand-over of registers counts on the block starting with all of them.
            kernel.update(max_registers=None)


def _lowered(type: Attribute, in_tensor_memory: bool) -> Attribute:
    if isinstance(type, TileType):
        return fragment_type(layout_of(type).size, dtype_of(type))
    if isinstance(type, PendingType):
        return scalar_type(i32) if in_tensor_memory else pending_type(layout_of(type).size, dtype_of(type))
    if isinstance(type, BufferType):
        return scalar_type(i32)  # Where it starts in its ring, which is all that a loop need carry.
    return type


def _only_function(op: tile.Combination) -> str | None:
    """The row of the elementwise table that the combiner is, if it is just that."""
    block = op.combiner.block
    *body, end = block.ops
    if len(body) != 1 or not isinstance(only := body[0], tc.ApplyOp):
        return None
    return only.function.name if (*only.inputs, *end.operands) == (*block.args, only.result) else None


def _is_symmetric(op: tile.Combination) -> bool:
    """Whether swapping the combiner's sides changes no bit. The op's own flag is only a claim."""
    return _only_function(op) in ("add", "mul", "min", "max", "and", "or", "xor")


class _Lowering:
    def __init__(self, kernel: tc.KernelOp, builder: ThreadBuilder) -> None:
        self.kernel, self.builder = kernel, builder
        self.values: dict[SSAValue, SSAValue] = {}
        self.arriving: dict[SSAValue, Arriving] = {}
        self.postponed: list[_Conversion] = []
        """What only converts an arriving load waits with it, so that the next load is issued first."""
        self.buffers: dict[SSAValue, Buffer] = {}
        self.rings: dict[SSAValue, Ring] = {}
        self.stores = BulkStores(builder, kernel)
        self.tensors = TensorUnit(builder, kernel) if uses_tensor_memory(kernel) else None

    def block(self, old: Block, new: Block) -> Block:
        self.values |= zip(old.args, new.args, strict=True)
        with self.builder.inside(new):
            self.ops(list(old.ops))
        return new

    def ops(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            if isinstance(op, _Conversion) and self._is_awaited(op.input):
                self.postponed.append(op)
                continue
            self._await_operands(op)
            self.builder.location = op.location
            self.stores.prepare_for(op)
            is_own = isinstance(op, tc.AccessOp | tc.PrintOp) and is_per_thread(op, self.kernel)
            results = self._as_it_is(op) if is_own else self.lower(op)
            self.values |= zip(
                op.results, [results] if isinstance(results, SSAValue) else results or (), strict=False
            )

    def _await_operands(self, op: Operation) -> None:
        """A realigned load is finished only where it is used, which may be an iteration later."""
        used = used_in(op) if self.arriving or self.postponed else set()
        due = []
        for conversion in reversed(self.postponed):
            if conversion.result in used:
                used.add(conversion.input)
                due.append(conversion)
        self.postponed = [conversion for conversion in self.postponed if conversion not in due]
        if loads := {value: self.arriving.pop(value) for value in list(self.arriving) if value in used}:
            self.builder.location = op.location
            self.values |= zip(loads, finish(self.builder, list(loads.values())), strict=True)
        self.ops(due[::-1])

    def _is_awaited(self, value: SSAValue) -> bool:
        return value in self.arriving or value.owner in self.postponed

    def held(self, value: SSAValue) -> Held:
        return Held(self.values[value], layout_of(value))

    def optional(self, value: SSAValue | None) -> SSAValue | None:
        return None if value is None else self.values[value]

    def buffer(self, value: SSAValue) -> Buffer:
        if value not in self.buffers:
            ring = staging.ring_behind(value)
            assert ring is not None
            return replace(self.rings[ring.result].buffer, start=self.values[value])
        return self.buffers[value]

    def many(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self.values[value] for value in values]

    @singledispatchmethod
    def lower(self, op: Operation) -> SSAValue | Sequence[SSAValue] | None:
        return self._as_it_is(op)

    def _as_it_is(self, op: Operation) -> Sequence[SSAValue]:
        """What has the same form on fragments: control flow, elementwise ops, checks, a thread's own work."""
        lowered = partial(_lowered, in_tensor_memory=self.tensors is not None)
        blocks = [Block(arg_types=map(lowered, region.block.arg_types)) for region in op.regions]
        new = type(op).create(
            operands=self.many(op.operands),
            result_types=[*map(lowered, op.result_types)],
            properties=op.properties,
            regions=[Region(block) for block in blocks],
        )
        self.builder.insert(new)
        if isinstance(op, simt.AllocOp):
            new.attributes[DECLARED] = UnitAttr()
        if "cold" in op.attributes:
            new.attributes["cold"] = UnitAttr()
        for region, block in zip(op.regions, blocks, strict=True):
            self.block(region.block, block)
        return new.results

    # Elements in place.

    @lower.register
    def _position(self, op: tc.PositionOp) -> SSAValue | Sequence[SSAValue]:
        return self.builder.cast(self.builder.strip, i64) if op.kind.data == "strip" else self._as_it_is(op)

    @lower.register
    def _arange(self, op: tile.ArangeOp) -> SSAValue:
        shape, axis = shape_of(op.result), op.axis.data
        images = {base: coordinate(shape, axis, base) for base in axis_bases(shape, axis)}
        return self.builder.cast(self.builder.image(layout_of(op.result), images), i64)

    @lower.register
    def _broadcast(self, op: tile.BroadcastOp) -> SSAValue:
        layout = layout_of(op.result)
        if not is_tile(op.input):
            return self.builder.filled(self.values[op.input], layout.size)
        names = renaming(shape_of(op.result), shape_of(op.input))
        return self.builder.registers(self.held(op.input), [names.get(base, 0) for base in layout.registers])

    @lower.register
    def _rename(self, op: tile.ReshapeOp | tile.PermuteOp) -> SSAValue:
        return self.values[op.input]

    @lower.register
    def _cat(self, op: tile.CatOp) -> SSAValue:
        top = axis_bases(shape_of(op.result), op.axis.data)[-1]
        return exchange.join(
            self.builder, self.values[op.low], self.values[op.high], layout_of(op.result), top
        )

    # Elements between threads.

    @lower.register
    def _convert(self, op: staging.ConvertOp) -> SSAValue:
        return exchange.convert(self.builder, self.held(op.input), layout_of(op.result)).fragment

    def _spilled(self, value: SSAValue) -> SSAValue:
        return exchange.spill(self.builder, self.held(value), size_of(value))

    @lower.register
    def _slice(self, op: tile.SliceOp) -> SSAValue:
        builder, held, names, start = self.builder, self.held(op.input), slice_names(op), slice_start(op)
        if result_layout(op, held.layout) is None:
            places = builder.image(layout_of(op.result), {new: old for old, new in names.items()})
            return exchange.unspill(
                builder, self._spilled(op.input), builder.apply("add", places, start), dtype_of(op.result)
            )
        for base in filter(None, held.layout.registers + held.layout.lanes):
            if base not in names:
                held = Held(
                    exchange.halves(builder, held, base)[bool(start & base)], held.layout.without(base)
                )
        return held.fragment

    def _combiner(self, op: tile.Combination) -> combine.Combiner:
        block = op.combiner.block
        *body, end = block.ops

        def run(left: combine.Values, right: combine.Values) -> combine.Values:
            self.values |= zip(block.args, [*left, *right], strict=True)
            for inner in body:
                operands, (result,) = self.many(inner.operands), inner.results
                if isinstance(inner, tc.ApplyOp):
                    self.values[result] = self.builder.apply(inner.function.name, *operands)
                elif isinstance(inner, tc.CastOp | tc.BitcastOp):
                    self.values[result] = self.builder.value(type(inner)(operands[0], dtype_of(result)))
                else:
                    self.values[result] = self.builder.value(inner.clone())
            return [self.builder.filled(value, size_of(left[0])) for value in self.many(end.operands)]

        return run

    @lower.register
    def _combination(self, op: tile.Combination) -> Sequence[SSAValue]:
        values, layout = self.many(op.inputs), layout_of(op.inputs[0])
        bases = axis_bases(shape_of(op.inputs[0]), op.axis.data)
        if isinstance(op, tile.ScanOp):
            return combine.scan(self.builder, values, layout, bases, self._combiner(op), bool(op.reverse))
        order = combine.cheapest_order(layout, bases) if op.commutative else bases
        return combine.reduce(self.builder, values, layout, order, self._combiner(op), _is_symmetric(op))

    @lower.register
    def _sort(self, op: tile.SortOp) -> SSAValue:
        return combine.sort(self.builder, self.held(op.input), axis_bases(shape_of(op.input), op.axis.data))

    @lower.register
    def _flip(self, op: tile.FlipOp) -> SSAValue:
        return exchange.flip(self.builder, self.held(op.input), axis_bases(shape_of(op.input), op.axis.data))

    @lower.register
    def _take(self, op: tile.TakeOp) -> SSAValue:
        return taking.take(self.builder, op, self.held(op.input), self.held(op.indices))

    # Global memory, and other effects.

    @lower.register
    def _box(self, op: BoxOp) -> SSAValue | None:
        result = accesses.lower_box(self.builder, op, self.values)
        if result is None or isinstance(result, SSAValue):
            return result
        self.arriving[op.results[0]] = result
        return None

    @lower.register
    def _elements(self, op: tc.LoadOp | tc.StoreOp | tc.AtomicOp) -> SSAValue | None:
        return accesses.lower_elements(self.builder, op, self.values)

    @lower.register
    def _barrier(self, op: simt.BarrierOp) -> None:
        if op.across:
            self._as_it_is(op)
        else:
            self.builder.barrier()

    @lower.register
    def _print(self, op: tc.PrintOp) -> None:
        items = [
            printing.Spilled(self._spilled(v), shape_of(v), shown, dtype_of(v)) if shown else self.values[v]
            for v, shown in zip(op.values, printing.shown_shapes(op), strict=True)
        ]
        printing.print_once(self.builder, [text.data for text in op.texts], items)

    # Products and their operands.

    @lower.register
    def _stage(self, op: staging.StageOp) -> None:
        builder, dtype = self.builder, dtype_of(op.input)
        size = size_of(op.input) * dtype.itemsize
        whole = size + (builder.strips - 1) * buffer_bytes(size)
        space = builder.scratch("operand", whole, BUFFER_ALIGNMENT, minds_strips=True)
        start = builder.apply("mul", builder.strip, buffer_bytes(size)) if builder.strips > 1 else None
        buffer = self.buffers[op.result] = Buffer(space, placement_of(op.result), dtype, start)
        shared_memory.write(builder, buffer.shared(), self.held(op.input))
        if holds(self.kernel, hardware.ProductWaitOp):
            builder.instruction("fence_async_shared")
        builder.barrier()

    @lower.register
    def _view(self, op: staging.ViewOp) -> None:
        self.buffers[op.result] = replace(self.buffer(op.input), placement=placement_of(op.result))

    @lower.register
    def _mma(self, op: tile.MmaOp) -> SSAValue | None:
        if is_joined(op):
            return None
        builder, product = self.builder, Product.of(op, self.builder.warps)
        a, b = (self.held(value) if is_tile(value) else self.buffer(value) for value in (op.a, op.b))
        if product.unit == "mma_sync":
            return products.mma_sync(builder, product, a, b, self.held(op.accumulator))
        assert isinstance(b, Buffer)
        if self.tensors and product.unit == "tcgen05":
            return self.tensors.start(op, a, b, [*map(self.held, op.scales)])
        if product.unit == "wgmma":
            joined = with_joined(op)
            # An accumulator that is still a plain tile is zero.
            starts = [] if is_tile(op.accumulator) else [self.values[each.accumulator] for each in joined]
            parts, first = [Product.of(each, builder.warps) for each in joined], op.first_column
            sums = products.wgmma(builder, parts, a, b, starts, shape_of(op.b), first.data if first else 0)
            self.values |= zip((each.result for each in joined), sums, strict=True)
            return None
        assert isinstance(a, Buffer)
        return products.fma(builder, product, a, b, self.values[op.accumulator])

    @lower.register
    def _read(self, op: staging.ReadOp) -> SSAValue:
        layout = layout_of(op.result).renamed(renaming(shape_of(op.result), shape_of(op.buffer)))
        place = self.buffer(op.buffer).shared().at(op.start.data)
        return shared_memory.read(self.builder, place, layout, dtype_of(op.result))

    @lower.register
    def _wait(self, op: hardware.ProductWaitOp) -> Sequence[SSAValue]:
        buffers = [(self.rings[v].buffer if v in self.rings else self.buffer(v)).memory for v in op.buffers]
        for traffic in self._traffic():
            traffic.test_next_slot()
        if self.tensors:
            return self.tensors.wait(op, buffers)
        wait = hardware.ProductWaitOp(op.outstanding.data, self.many(op.values), buffers)
        return self.builder.insert(wait).outputs

    @lower.register
    def _pend(self, op: hardware.PendOp) -> SSAValue | Sequence[SSAValue]:
        return self.tensors.pend(op, self.values[op.input]) if self.tensors else self._as_it_is(op)

    @lower.register
    def _sums(
        self,
        op: staging.SumsOp | staging.ScalesOp | staging.AccumulateOp | staging.PublishOp | staging.CollectOp,
    ) -> SSAValue | None:
        assert self.tensors is not None
        return self.tensors.offloaded(op, self.buffer)

    @lower.register
    def _supply(self, op: staging.SupplyOp) -> None:
        assert self.tensors is not None
        self.tensors.scales[op.scales].supply([self.held(op.left), self.held(op.right)])

    @lower.register
    def _return(self, op: tc.ReturnOp) -> None:
        if self.tensors and not self.builder.roles.has_producer:
            self.tensors.memory.free()
        self._as_it_is(op)

    # Pipelines.

    @lower.register
    def _ring(self, op: staging.RingOp) -> None:
        if op.engine.data == "tma":
            joins = self._traffic()[-1] if op.joined else None
            self.rings[op.result] = TmaRing(self.builder, op, joins or Traffic(self.builder, op))
        else:
            self.rings[op.result] = CopiedRing(self.builder, op)

    def _traffic(self) -> list[Traffic]:
        return [*dict.fromkeys(ring.traffic for ring in self.rings.values() if isinstance(ring, TmaRing))]

    @lower.register
    def _fill(self, op: staging.FillOp) -> None:
        ring, array, indices = self.rings[op.ring], self.values[op.array], self.many(op.indices)
        if isinstance(ring, TmaRing):
            stops = dict(zip(op.ragged.data, self.many(op.stops), strict=True))
            ring.traffic.as_producer(partial(ring.fill, array, indices, self.optional(op.mask), stops))
        elif isinstance(ring, CopiedRing):
            copy = ring.gather if any(map(is_tile, op.indices)) else ring.fill
            copy(array, indices, self.optional(op.mask))

    @lower.register
    def _share(self, op: staging.ShareOp) -> None:
        if isinstance(ring := self.rings[op.ring], TmaRing):
            ring.share(self.values[op.condition])

    @lower.register
    def _acquire(self, op: staging.AcquireOp) -> SSAValue:
        return self.rings[op.ring].acquire()

    @lower.register
    def _release(self, op: staging.ReleaseOp) -> None:
        if isinstance(ring := self.rings[op.ring], TmaRing):
            ring.traffic.release(op.keep.data)

    @lower.register
    def _bulk_store(self, op: staging.BulkStoreOp) -> None:
        self.stores.store(op, self.values)

    @lower.register
    def _drain(self, op: staging.DrainOp) -> None:
        self.stores.drain()

    @lower.register
    def _turn(self, op: staging.TurnOp) -> None:
        roles.turn(self.builder, op.kind.data)

    @lower.register
    def _specialize(self, op: staging.SpecializeOp) -> None:
        builder, takes_turns = self.builder, holds(op, staging.TurnOp)

        def run(role: Region) -> None:
            self.ops(list(role.block.ops)[:-1])

        def consume() -> None:
            if takes_turns:
                roles.turn(builder, "pass", only=-1)
            run(op.consumer)
            if takes_turns:
                roles.turn(builder, "take", only=0)
            if self.tensors:
                self.tensors.memory.free()

        helpers = [partial(run, role) for role in (op.multiplier, op.scaler) if role]
        roles.specialize(builder, self._traffic(), self.tensors, partial(run, op.producer), consume, helpers)
