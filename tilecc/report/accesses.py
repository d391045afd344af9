"""The instructions that reach global memory and the tensor cores, and why an access is narrow."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.accesses import array_name
from tilecc.compiler.dialects import hardware, memory, tc, tensor_memory
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import array_of, dtype_of, size_of
from tilecc.core.limits import VECTOR_BYTES
from tilecc.report.recording import Finding, Site
from tilecc.report.widths import Limit, TileAccess, array_faults


class _Move(NamedTuple):
    array: SSAValue
    kind: str
    """As in a `Site`."""
    width: int
    text: str


def _move(op: Operation) -> _Move | None:
    if isinstance(op, memory.FlatAccessOp):
        return _by_threads(op)
    if isinstance(op, hardware.CopyAsyncOp):
        return _in_bulk(op.array, "read", f"by cp.async ({VECTOR_BYTES} bytes)")
    if isinstance(op, hardware.TmaLoadOp | hardware.TmaStoreOp) and isinstance(
        tensor_map := op.map.owner, hardware.TensorMapOp
    ):
        means = f"by TMA, box {'x'.join(map(str, tensor_map.box.data[::-1]))}"
        if isinstance(op, hardware.TmaLoadOp):
            return _in_bulk(tensor_map.array, "read", means + ", multicast" * bool(op.multicast))
        return _in_bulk(tensor_map.array, "add" if "adds" in op.properties else "write", means)
    return None


def _subject(array: SSAValue, kind: str) -> str:
    verb = f"{kind}s" if kind in ("read", "write") else f"atomic {kind} on"
    return f"{verb} `{array_name(array)}`"


def _in_bulk(array: SSAValue, kind: str, means: str) -> _Move:
    return _Move(array, kind, VECTOR_BYTES // dtype_of(array).itemsize, f"{_subject(array, kind)} {means}")


def _by_threads(op: memory.FlatAccessOp) -> _Move | None:
    is_global, value = (
        array_of(op.array).is_global,
        op.results[0] if op.results else op.operands[0],
    )
    if isinstance(op, memory.UpdateOp):
        kind = op.kind.data
    elif is_global:
        kind = "write" if isinstance(op, memory.WriteOp) else "read"
    else:
        return None
    width = size_of(value) // size_of(op.offsets)
    size, place = width * dtype_of(value).itemsize, "" if is_global else " in shared memory"
    text = f"{_subject(op.array, kind)}{place}, vector width {width} ({size} byte{'s' * (size > 1)})"
    return _Move(op.array, kind, width, text)


def _product(op: Operation) -> str | None:
    if isinstance(op, hardware.WgmmaOp):
        return f"tensor cores: wgmma m64n{op.columns.data} on {op.a_dtype.data}"
    if isinstance(op, tensor_memory.MmaOp):
        return f"tensor cores: tcgen05, of the kind {op.kind.data}"
    if isinstance(op, hardware.MmaSyncOp):
        return f"tensor cores: mma.sync on {dtype_of(op.a)}"
    return None


def instructions(kernel: tc.KernelOp, accesses: Mapping[Site, Sequence[TileAccess]]) -> Iterator[Finding]:
    sites: dict[Site, list[_Move]] = defaultdict(list)
    products = []
    for op in kernel.walk():
        if move := _move(op):
            sites[Site(span_of(op), array_name(move.array), move.kind)].append(move)
        elif text := _product(op):
            products.append((span_of(op), text))
    for site, moves in sites.items():
        yield from ((site.span, text) for text in _explained(kernel, moves, accesses.get(site, ())))
    yield from products


def _explained(kernel: tc.KernelOp, moves: list[_Move], accesses: Sequence[TileAccess]) -> Iterator[str]:
    """An unrolled loop puts several accesses at one site. What is narrower than all of them is for edges."""
    widest = max(move.width for move in moves)
    by_width: dict[int, list[Limit]] = defaultdict(list)
    realigned = [access for access in accesses if access.is_realigned]
    if realigned and all(access.is_realigned or access.is_edge for access in accesses):
        yield from _realigned(moves, [limit.reason for access in realigned for limit in access.limits])
        return
    for access in accesses:
        by_width[min([widest, *(limit.width for limit in access.limits)])] += access.limits
    has_uneven_mask = any(access.has_uneven_mask for access in accesses)
    cut = "the mask, or the end of a row, cuts a vector" if has_uneven_mask else "a row ends inside a vector"
    for move in sorted(set(moves), key=lambda move: (-move.width, move.text)):
        if move.width * dtype_of(move.array).itemsize >= VECTOR_BYTES:
            yield move.text
        elif kernel.settings.track == "simt":
            yield _with_reasons(move, _simt_reasons(move))
        elif narrower := [width for width in by_width if width <= move.width]:
            # Neighbours in a narrow access may still have been joined.
            reasons = [limit.reason for limit in by_width[max(narrower)] if limit.width <= move.width]
            yield _with_reasons(move, reasons)
        elif move.width < widest:
            yield f"edge path: {move.text}, only where {cut}"
        else:
            yield f"{move.text}: a scalar"


def _realigned(moves: list[_Move], reasons: Sequence[str]) -> Iterator[str]:
    for move in sorted(set(moves), key=lambda move: -move.width):
        if move.width > 1:
            yield _with_reasons(
                move._replace(text=f"{move.text}, realigned in registers"), reasons, "unaligned"
            )
        elif move.kind == "read":
            yield f"edge path: {move.text}, only at the ends of a row"
        else:
            yield f"{move.text}, only at the ends of each warp's part of a row"


def _with_reasons(move: _Move, reasons: Sequence[str], label: str = "narrow") -> str:
    return "\n".join([move.text, *(f"  {label}: {reason}" for reason in dict.fromkeys(reasons))])


def _simt_reasons(move: _Move) -> list[str]:
    if move.kind not in ("read", "write"):
        return []
    unmerged = f"the thread is not known to {move.kind} an aligned run of {2 * move.width} here"
    return [*array_faults(array_of(move.array), array_name(move.array)), unmerged]
