"""Each loop's schedule, as `schedule-loops` has written it into the IR."""

from collections import Counter
from collections.abc import Iterator

from xdsl.ir import Operation

from tilecc.compiler.analysis.accesses import array_name, effect_of
from tilecc.compiler.analysis.dataflow import Slice, find
from tilecc.compiler.analysis.mma_layouts import unit_of
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.locations import span_of
from tilecc.core.diagnostics import Span

_UNITS = {"tcgen05": "tcgen05", "wgmma": "wgmma", "mma_sync": "mma.sync", "fma": "FMAs"}
_LOOPS = (tc.ForOp, tc.LoopOp)


def schedules(kernel: tc.KernelOp) -> Iterator[tuple[Span | None, str]]:
    by_tma = [op for op in find(kernel, staging.FetchOp) if not staging.is_copied(op)]
    producer = set(Slice(kernel).add(by_tma).ops) if by_tma else set()
    for loop in kernel.walk():
        # A product that is cut into steps would fill the list.
        if isinstance(loop, _LOOPS) and (rows := Counter(_rows(loop, producer))):
            is_scheduled = staging.timing_of(loop.regions[0].block.last_op)
            title = "schedule, in the order of issue:" if is_scheduled else "no schedule; it runs as written:"
            lines = (f"  {row}" + f" ({count} times)" * (count > 1) for row, count in rows.items())
            yield span_of(loop), "\n".join([title, *lines])


def _rows(loop: Operation, producer: set[Operation]) -> Iterator[str]:
    body = loop.regions[0].block
    end, timings = staging.timing_of(body.last_op), {op: staging.timing_of(op) for op in body.ops}
    for op in sorted(timings, key=lambda op: (timings[op] or staging.Timing(0, 0)).order):
        timing = timings[op]
        for inner in _outside_loops(op):
            if work := _work(inner, producer):
                stage, lead = (
                    (f"stage {timing.stage}  ", end.stage - timing.stage) if timing and end else ("", 0)
                )
                yield f"{stage}{_place(inner, loop)}  {work}{_distance(lead)}"


def _outside_loops(op: Operation) -> Iterator[Operation]:
    if not isinstance(op, _LOOPS):
        yield op
        for inner in (inner for region in op.regions for inner in region.block.ops):
            yield from _outside_loops(inner)


def _place(op: Operation, loop: Operation) -> str:
    """What is inlined from another file is shown at its call."""
    span, home = span_of(op), span_of(loop)
    while span and home and span.caller and span.file != home.file:
        span = span.caller
    return f"line {span.line if span else '?'}"


def _distance(lead: int) -> str:
    count = f"{abs(lead)} iteration{'s' * (abs(lead) > 1)}"
    return f", {count} {'ahead' if lead > 0 else 'behind'}" if lead else ""


def _work(op: Operation, producer: set[Operation]) -> str | None:
    if isinstance(op, staging.Transfer):
        slots = staging.ring_of(op.ring).slots.data
        ring = f"a ring of {slots} slot{'s' * (slots > 1)}"
        if staging.is_copied(op):
            return f"fetch `{array_name(op.array)}` by cp.async into {ring}"
        return f"await `{array_name(op.array)}` in {ring} (TMA, from the producer warp)"
    if isinstance(op, tile.MmaOp):
        return f"product on {_UNITS[unit_of(op)]}" + ", transposed" * bool(op.transposed)
    if isinstance(op, staging.AccumulateOp):
        return "product on tcgen05, in the multiplier warp"
    if isinstance(op, staging.SupplyOp):
        return "scales to shared memory, in the scaler warp"
    if isinstance(op, staging.BulkStoreOp):
        return f"{'add to' if op.kind.data == 'add' else 'store'} `{array_name(op.array)}` by TMA"
    if isinstance(op, tc.AtomicOp):
        return f"atomic {op.kind.data} on `{array_name(op.array)}`"
    if isinstance(op, tc.AccessOp) and effect_of(op) == "write":
        return f"store `{array_name(op.array)}`"
    if isinstance(op, tc.AccessOp):
        return f"load `{array_name(op.array)}` " + (
            "in the producer warp" if op in producer else "into registers"
        )
    return None
