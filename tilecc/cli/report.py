"""`tilecc compile --report`: what a kernel uses, and what became of each source line."""

import linecache
import os
from collections import defaultdict
from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tilecc.compiler.analysis import banks
from tilecc.compiler.analysis.accesses import array_name
from tilecc.compiler.backend.ptxas import assemble, find_ptxas
from tilecc.compiler.dialects import hardware, memory, staging
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.module import kernels_of
from tilecc.compiler.dialects.types import Shaped, TileType, array_of, dtype_of, layout_of, shape_of
from tilecc.compiler.driver import Compilation
from tilecc.core.diagnostics import Span
from tilecc.core.targets import TARGETS, Target

Finding = tuple[Span | None, str]

_REGISTERS_PER_SM = 1 << 16
_SCHEDULERS = 4
_RESERVED_SHARED_BYTES = 1024


class LayoutRecorder:
    """Keeps the layouts and conversions of the last stage that has any."""

    def __init__(self) -> None:
        self.tiles: dict[Shaped, list[Span]] = {}
        """Where tiles of each type are made."""
        self.conversions: list[Finding] = []

    def observe(self, module: ModuleOp) -> None:
        tiles: dict[Shaped, list[Span]] = defaultdict(list)
        for op in module.walk():
            for found in op.result_types:
                if isinstance(found, TileType) and found.data.layout and (span := span_of(op)):
                    tiles[found.data].append(span)
        if tiles:
            self.tiles = tiles
            self.conversions = [(span_of(op), text) for op in module.walk() if (text := _conversion(op))]


def _conversion(op: Operation) -> str | None:
    if not isinstance(op, staging.ConvertOp | staging.StageOp):
        return None
    what = f"{'x'.join(map(str, shape_of(op.input)))} {dtype_of(op.input)}"
    if isinstance(op, staging.StageOp):
        return f"copies {what} to shared memory for an MMA"
    layouts = layout_of(op.input), layout_of(op.result)
    if banks.is_rename(*layouts):
        return None
    means = "by shuffles" if banks.is_shuffle(*layouts) else "through shared memory"
    return f"layout conversion of {what} {means}"


def _instruction(op: Operation) -> str | None:
    if isinstance(op, memory.ReadOp | memory.WriteOp) and array_of(op.array).is_global:
        verb, value = ("reads", op.result) if isinstance(op, memory.ReadOp) else ("writes", op.value)
        width, size = op.width.data, op.width.data * dtype_of(value).itemsize
        return f"{verb} `{array_name(op.array)}`, vector width {width} ({size} bytes)"
    if isinstance(op, hardware.TmaLoadOp | hardware.TmaStoreOp) and isinstance(
        op.map.owner, hardware.TensorMapOp
    ):
        verb, box = "reads" if isinstance(op, hardware.TmaLoadOp) else "writes", op.map.owner.box.data
        shared = ", multicast" if isinstance(op, hardware.TmaLoadOp) and op.multicast else ""
        return (
            f"{verb} `{array_name(op.map.owner.array)}` by TMA, box {'x'.join(map(str, box[::-1]))}{shared}"
        )
    if isinstance(op, hardware.CopyAsyncOp):
        return f"reads `{array_name(op.array)}` by cp.async (16 bytes)"
    if isinstance(op, hardware.WgmmaOp):
        return f"tensor cores: wgmma m64n{op.columns.data} on {op.a_dtype.data}"
    if isinstance(op, hardware.MmaSyncOp):
        return f"tensor cores: mma.sync on {dtype_of(op.a)}"
    return None


def resident_blocks(target: Target, warps: int, registers: int, shared_bytes: int) -> tuple[int, str]:
    """How many blocks fit on one multiprocessor, and what allows no more."""
    per_warp = -(-max(registers, 1) // 8) * 8 * 32
    shared = -(-shared_bytes // 128) * 128 + _RESERVED_SHARED_BYTES
    limits = {
        "warps": target.resident_warps // warps,
        "blocks": target.resident_blocks,
        "registers": _REGISTERS_PER_SM // _SCHEDULERS // per_warp * _SCHEDULERS // warps,
        "shared memory": (target.shared_bytes + _RESERVED_SHARED_BYTES) // shared,
    }
    tightest = min(limits, key=limits.__getitem__)
    return limits[tightest], tightest


def _resources(compilation: Compilation) -> Iterator[tuple[str, str]]:
    manifest = compilation.manifest
    target, (x, y, z) = TARGETS[manifest.arch], manifest.block
    cluster = f", clusters of {manifest.cluster}" if manifest.cluster > 1 else ""
    yield "threads", f"{x * y * z} a block, {manifest.schedule} grid{cluster}"
    yield "shared memory", f"{manifest.shared_bytes} bytes"
    if find_ptxas() is None:
        yield "registers", "unknown, as are spills and occupancy; install nvidia-cuda-nvcc for ptxas"
    else:
        assembled, warps = assemble(compilation.ptx, target), -(-x * y * z // 32)
        blocks, limit = resident_blocks(target, warps, assembled.registers, manifest.shared_bytes)
        yield "registers", f"{assembled.registers} a thread"
        yield "spills", f"{assembled.spilled_bytes} bytes (stack frame: {assembled.stack_bytes} bytes)"
        share = blocks * warps / target.resident_warps
        yield "occupancy", f"{share:.0%}: {blocks} x {warps} warps a multiprocessor, limited by {limit}"
        yield from (("ptxas", line) for line in assembled.slowdowns)
    yield "device checks", str(len(manifest.checks))


def _by_line(findings: list[Finding]) -> Iterator[str]:
    lines: dict[tuple[str, int], dict[str, None]] = defaultdict(dict)
    for span, text in findings:
        lines[(span.file, span.line) if span else ("", 0)][text] = None
    for (file, line), texts in sorted(lines.items()):
        yield ""
        yield (
            f"{os.path.relpath(file)}:{line}  {linecache.getline(file, line).strip()}"
            if file
            else "elsewhere"
        )
        yield from (f"  {text}" for text in texts)


def report(compilation: Compilation, layouts: LayoutRecorder) -> str:
    (kernel,) = kernels_of(compilation.lowered)
    findings = [(span_of(op), text) for op in kernel.walk() if (text := _instruction(op))]
    findings += layouts.conversions
    prefixes = {"performance": "missed fast path", "check": "check"}
    findings += [(n.span, f"{prefixes.get(n.kind, 'note')}: {n.message}") for n in compilation.notes]
    rows = [*_resources(compilation), ("conversions", str(len(layouts.conversions)))]
    title = f"{kernel.kernel_name.data} for {kernel.settings.arch}"
    return "\n".join([title, *(f"  {name:<14} {text}" for name, text in rows), *_by_line(findings)])
