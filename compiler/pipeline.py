"""Every pass, in order."""

from tilecc.compiler.passes.base import KernelPass

# Source IR in, source IR out: proves the kernel safe and makes the remaining checks explicit.
VERIFICATION: tuple[KernelPass, ...] = ()

# Tiles to threads.
TILE_LOWERING: tuple[KernelPass, ...] = ()

# Both tracks, down to what the emitter reads.
SIMT_LOWERING: tuple[KernelPass, ...] = ()
