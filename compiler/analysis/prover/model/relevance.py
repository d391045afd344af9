"""The few ops and values that a proof depends on. Skipping the rest keeps the prover fast."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from xdsl.ir import Block, Operation, OpResult, SSAValue

from tilecc.compiler.analysis.accesses import bounds_of, effect_of
from tilecc.compiler.analysis.dataflow import receivers
from tilecc.compiler.analysis.participants import block_wide_ops, tile_scalars
from tilecc.compiler.analysis.prover.model.counters import Counters
from tilecc.compiler.dialects import simt, tc, tile
from tilecc.compiler.dialects.choices import choice_of
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import ArrayType, array_of, dtype_of, is_tile

BARRIERS = (simt.BarrierOp, simt.WarpBarrierOp)
_ALWAYS = (simt.JointOp, tc.CheckOp, tc.ReturnOp, tc.LastBlockOp)
_UNMODELLED = (
    tile.ReduceOp,
    tile.DequantizeOp,
    tile.MmaOp,
    tile.SortOp,
    tile.TakeOp,
    simt.PtxOp,
    tc.AtomicOp,
)
_SCRAMBLING = ("xor", "mulhi", "popcount", "clz")


def ops_in(parent: Operation) -> list[Operation]:
    """Every op under this one, the outer ones first. Several times faster than `walk`."""
    found = [parent]
    for op in found:
        for region in op.regions:
            found += region.block.ops
    return found[1:]


def is_event(op: Operation) -> bool:
    if isinstance(op, tc.AccessOp):
        return bool(bounds_of(op)) or array_of(op.array).ownership != "tensor"
    return isinstance(op, _ALWAYS)


class Relevance:
    def __init__(self, kernel: tc.KernelOp) -> None:
        every = ops_in(kernel)
        self.counters = Counters(every)
        self._sources = _flows(every) | self.counters.flows()
        self.requirements = [op for op in every if isinstance(op, tc.RequireOp)]
        writes = [op for op in every if isinstance(op, tc.AccessOp) and _writes(op)]
        addressed = (op.array for op in every if isinstance(op, simt.AddressOp))
        self.written_unsafely = {op.array for op in writes if op.waiver}
        self.written_unsafely.update(array for array in addressed if array_of(array).ownership != "tensor")
        self.written = {op.array for op in writes} | self.written_unsafely
        self.scopes = sorted({Scope.BLOCK, *(op.participants for op in every if isinstance(op, BARRIERS))})
        """Those whose barriers a path keeps track of."""
        self.block_wide = block_wide_ops(kernel)
        self.racy = self._after_racy_loads()
        """Block-wide ops on tiles that threads may see differently, as each loads its own copy."""
        self.ops = _with_parents(filter(is_event, every)) | self.block_wide
        self.ops.update(op for op in every if isinstance(op, simt.AllocOp) and op.sizes)
        shared = [value for op in self.block_wide for value in tile_scalars(op)]
        self.with_barriers = _with_parents(op for op in every if isinstance(op, BARRIERS))
        self.ops.update(self.requirements)
        self.values: set[SSAValue] = set()
        exits = [op for op in every if isinstance(op, tc.LabelledExit)]
        while True:
            roots = [value for op in self.ops for value in _controls(op)]
            self.values = self._closure([*roots, *shared], lambda _: True)
            self.ops |= _with_parents(value.op for value in self.values if isinstance(value, OpResult))
            # A break matters once its loop does.
            if not (more := [op for op in exits if op not in self.ops and op.destination in self.ops]):
                break
            self.ops |= _with_parents(more)
        self.indices = self._closure(roots, _is_index_arithmetic)
        """Values that feed an index or a condition directly, unlike a hash or a seed."""

    @cached_property
    def steering(self) -> tuple[set[Operation], set[SSAValue]]:
        """The part of `ops` and `values` that it takes to follow control flow, leaving out indices."""
        flow = [op for op in self.ops if op.regions and not isinstance(op, tile.Combination)]
        roots = [*(value for op in flow for value in _controls(op)), *(self.values & self._sources.keys())]
        effects = (op for op in self.ops if isinstance(op, (*_ALWAYS, tc.LabelledExit)) or _writes(op))
        values = self._closure(roots, lambda _: True)
        return {value.op for value in values if isinstance(value, OpResult)}.union(flow, effects), values

    def may_race(self, load: tc.LoadOp | tile.LoadOp) -> bool:
        return load.waiver is not None or load.array in self.written_unsafely

    def _after_racy_loads(self) -> set[Operation]:
        loads = (op for op in self.block_wide if isinstance(op, tc.LoadOp | tile.LoadOp))
        tiles: list[SSAValue] = [op.result for op in loads if self.may_race(op)]
        found: set[Operation] = set()
        for value in tiles:
            users = [use.operation for use in value.uses]
            found.update(users)
            passed = (target for target, sources in self._sources.items() if value in sources)
            computed = (result for op in users for result in op.results)
            tiles += {each for each in (*passed, *computed) if is_tile(each)}.difference(tiles)
        return found

    def feeding(self, roots: Iterable[SSAValue]) -> set[Operation]:
        """The ops that compute these values."""
        return {value.op for value in self._closure(roots, lambda _: True) if isinstance(value, OpResult)}

    def _closure(self, roots: Iterable[SSAValue], passes: Callable[[SSAValue], bool]) -> set[SSAValue]:
        found: set[SSAValue] = set()
        waiting = list(roots)
        while waiting:
            value = waiting.pop()
            if choice := choice_of(value):
                value = choice.position
            if value not in found and not isinstance(value.type, ArrayType) and passes(value):
                found.add(value)
                waiting += self._sources.get(value, ())
                if isinstance(value, OpResult) and _is_modelled(value.op):
                    is_flow = value.op.regions and not isinstance(value.op, tile.Combination)
                    waiting += _controls(value.op) if is_flow else value.op.operands
                block = value.op.parent if isinstance(value, OpResult) else value.owner
                if isinstance(block, Block) and (around := block.parent_op()) is not None:
                    waiting += _controls(around)
        return found


def is_integer_sum(op: tile.Combination) -> bool:
    block = op.combiner.block
    total = block.last_op.operands[0].owner if block.last_op else None
    is_sum = (
        isinstance(total, tc.ApplyOp) and total.function.name == "add" and {*total.inputs} == {*block.args}
    )
    return is_sum and dtype_of(op.inputs[0]).is_integer


def _is_modelled(op: Operation) -> bool:
    return not isinstance(op, _UNMODELLED) or (isinstance(op, tile.ReduceOp) and is_integer_sum(op))


def _writes(op: Operation) -> bool:
    return isinstance(op, tc.AccessOp) and "write" in effect_of(op)


def _is_index_arithmetic(value: SSAValue) -> bool:
    owner = value.owner
    scrambles = isinstance(owner, tc.ApplyOp) and owner.function.name in _SCRAMBLING
    return not scrambles and not dtype_of(value).is_float


def _controls(op: Operation) -> Iterator[SSAValue]:
    """The operands that decide where an op goes or what it touches."""
    if isinstance(op, tc.IfOp | tc.CheckOp | tc.RequireOp):
        yield op.condition
        if isinstance(op, tc.CheckOp) and op.kind.data == "bounds":
            yield from op.details
    elif isinstance(op, tc.ForOp):
        yield from (op.start, op.stop, op.step)
    elif isinstance(op, simt.AllocOp):
        yield from op.sizes
    elif isinstance(op, tc.AccessOp):
        yield from (op.array, *op.indices)
        if op.mask is not None:
            yield op.mask


def _with_parents(ops: Iterable[Operation]) -> set[Operation]:
    found: set[Operation] = set()
    for op in ops:
        ancestor: Operation | None = op
        while ancestor is not None and ancestor not in found:
            found.add(ancestor)
            ancestor = ancestor.parent_op()
    return found


def _flows(ops: Iterable[Operation]) -> dict[SSAValue, list[SSAValue]]:
    """For each result and carried value of control flow, the values that it may take."""
    sources: dict[SSAValue, list[SSAValue]] = {}

    def connect(targets: Iterable[SSAValue], values: Iterable[SSAValue]) -> None:
        for target, value in zip(targets, values, strict=True):
            sources.setdefault(target, []).append(value)

    for op in ops:
        if isinstance(op, tc.ForOp | tc.LoopOp):
            connect(op.carried, op.inits)
            if isinstance(op, tc.ForOp):
                connect(op.outputs, op.carried)
        elif isinstance(op, tc.YieldOp | tc.LabelledExit) and (targets := receivers(op)):
            connect(targets, op.values)
    return sources
