"""What a kernel takes of a multiprocessor."""

from collections.abc import Iterator

from tilecc.compiler.backend.ptxas import assemble, find_ptxas
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.dialects.module import kernels_of
from tilecc.compiler.driver import Compilation
from tilecc.core.targets import TARGETS, Target

_REGISTERS_PER_SM = 1 << 16
_SCHEDULERS = 4
_RESERVED_SHARED_BYTES = 1024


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


def resources(compilation: Compilation) -> Iterator[tuple[str, str]]:
    manifest = compilation.manifest
    target, (x, y, z) = TARGETS[manifest.arch], manifest.block
    cluster = f", clusters of {manifest.cluster}" if manifest.cluster > 1 else ""
    (source,), (lowered,) = kernels_of(compilation.source), kernels_of(compilation.lowered)
    yield (
        "threads",
        f"{x * y * z} a block, {'cooperative' if manifest.cooperative else manifest.schedule} grid{cluster}",
    )
    if lowered.settings.warps:
        computing = lowered.consumers
        others = 0 if lowered.has_spare_warps else x // WARP_SIZE - computing
        origin = (
            "for tiles" if manifest.track == "simt" else "as given" if source.settings.warps else "by default"
        )
        yield "warps", f"{computing} {origin}" + f", and {others} more for fetching" * bool(others)
    if asked := source.settings.max_registers:
        is_kept = lowered.settings.max_registers
        yield (
            "max_registers",
            str(asked) if is_kept else f"{asked} is ignored, as the warps' roles share them out",
        )
    sized = "".join(f", and `{array.name}` as each launch sizes it" for array in manifest.sized_arrays)
    yield "shared memory", f"{manifest.shared_bytes} bytes{sized}"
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
