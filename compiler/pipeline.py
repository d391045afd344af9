"""Every pass, in order."""

from tilecc.compiler.passes.allocate_shared import AllocateShared
from tilecc.compiler.passes.base import KernelPass
from tilecc.compiler.passes.flatten_accesses import FlattenAccesses
from tilecc.compiler.passes.insert_bounds_checks import InsertBoundsChecks
from tilecc.compiler.passes.lower_collectives import LowerCollectives
from tilecc.compiler.passes.number_checks import NumberChecks
from tilecc.compiler.passes.simplify import Simplify
from tilecc.compiler.passes.verify_ownership import VerifyOwnership

# Source IR in, source IR out: proves the kernel safe and makes the remaining checks explicit.
VERIFICATION: tuple[KernelPass, ...] = (
    VerifyOwnership(),
    InsertBoundsChecks(),
    NumberChecks(),
)

# Tiles to threads.
TILE_LOWERING: tuple[KernelPass, ...] = ()

# Both tracks, down to what the emitter reads.
SIMT_LOWERING: tuple[KernelPass, ...] = (
    LowerCollectives(),
    FlattenAccesses(),
    Simplify(),
    AllocateShared(),
)
