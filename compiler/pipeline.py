"""Every pass, in order."""

from collections.abc import Iterator
from dataclasses import replace

from tilecc.compiler.analysis.strips import product_in_thirds
from tilecc.compiler.dialects import tc
from tilecc.compiler.passes.base import KernelPass
from tilecc.compiler.passes.lower_tiles.lowering import LowerTiles
from tilecc.compiler.passes.pipelining.expand_loops import ExpandLoops
from tilecc.compiler.passes.pipelining.fetch_loads import FetchLoads
from tilecc.compiler.passes.pipelining.join_fetches import JoinFetches
from tilecc.compiler.passes.pipelining.join_rings import JoinRings
from tilecc.compiler.passes.pipelining.offload_products import OffloadProducts
from tilecc.compiler.passes.pipelining.place_waits import PlaceWaits
from tilecc.compiler.passes.pipelining.schedule_loops import ScheduleLoops
from tilecc.compiler.passes.pipelining.size_rings import SizeRings
from tilecc.compiler.passes.simplify import Simplify
from tilecc.compiler.passes.simt.address_peers import AddressPeers
from tilecc.compiler.passes.simt.allocate_shared import AllocateShared
from tilecc.compiler.passes.simt.flatten_accesses import FlattenAccesses
from tilecc.compiler.passes.simt.hoist_divisions import HoistDivisions
from tilecc.compiler.passes.simt.lower_collectives import LowerCollectives
from tilecc.compiler.passes.simt.narrow_integers import NarrowIntegers
from tilecc.compiler.passes.simt.overlap_launches import OverlapLaunches
from tilecc.compiler.passes.simt.predicate_branches import PredicateBranches
from tilecc.compiler.passes.simt.unroll_loops import UnrollLoops
from tilecc.compiler.passes.simt.vectorize_accesses import VectorizeAccesses
from tilecc.compiler.passes.tiles.choose_warps import ChooseWarps
from tilecc.compiler.passes.tiles.enlist_threads import EnlistThreads
from tilecc.compiler.passes.tiles.expand_scales import ExpandScales
from tilecc.compiler.passes.tiles.infer_layouts import InferLayouts
from tilecc.compiler.passes.tiles.order_accesses import OrderAccesses
from tilecc.compiler.passes.tiles.order_bulk_stores import OrderBulkStores
from tilecc.compiler.passes.tiles.place_boxes import PlaceBoxes
from tilecc.compiler.passes.tiles.place_columns import PlaceColumns
from tilecc.compiler.passes.tiles.place_scratch import PlaceScratch
from tilecc.compiler.passes.tiles.plan_mma import PlanMma
from tilecc.compiler.passes.tiles.schedule_tiles import ScheduleTiles
from tilecc.compiler.passes.tiles.skip_full_masks import SkipFullMasks
from tilecc.compiler.passes.tiles.skip_unit_factors import SkipUnitFactors
from tilecc.compiler.passes.tiles.span_cluster import SpanCluster
from tilecc.compiler.passes.tiles.specialize_warps import SpecializeWarps
from tilecc.compiler.passes.tiles.split_strips import SplitStrips
from tilecc.compiler.passes.tiles.split_tiles import SplitTiles
from tilecc.compiler.passes.tiles.stage_operands import StageOperands
from tilecc.compiler.passes.tiles.store_by_tma import StoreByTma
from tilecc.compiler.passes.tiles.verify_columns import VerifyColumns
from tilecc.compiler.passes.verification.budget_tickets import BudgetTickets
from tilecc.compiler.passes.verification.canonicalize_nans import CanonicalizeNans
from tilecc.compiler.passes.verification.choose_rounding import ChooseRounding
from tilecc.compiler.passes.verification.count_grid_barriers import CountGridBarriers
from tilecc.compiler.passes.verification.count_last_blocks import CountLastBlocks
from tilecc.compiler.passes.verification.hoist_checks import HoistChecks
from tilecc.compiler.passes.verification.insert_bounds_checks import InsertBoundsChecks
from tilecc.compiler.passes.verification.number_checks import NumberChecks
from tilecc.compiler.passes.verification.verify_convergence import VerifyConvergence
from tilecc.compiler.passes.verification.verify_last_blocks import VerifyLastBlocks
from tilecc.compiler.passes.verification.verify_ownership import VerifyOwnership
from tilecc.compiler.passes.verification.verify_races import VerifyRaces
from tilecc.compiler.passes.verification.verify_requirements import VerifyRequirements
from tilecc.compiler.passes.verification.version_loops import VersionLoops

# Source IR in, source IR out: proves the kernel safe and makes the remaining checks explicit.
VERIFICATION: tuple[KernelPass, ...] = (
    ChooseRounding(),
    CanonicalizeNans(),
    VerifyOwnership(),
    VerifyRequirements(),
    VerifyLastBlocks(),
    VerifyConvergence(),
    VerifyRaces(),
    InsertBoundsChecks(),
    CountGridBarriers(),
    BudgetTickets(),
    CountLastBlocks(),
    HoistChecks(),
    VersionLoops(),
    NumberChecks(),
)


def verification(with_claims: bool) -> list[KernelPass]:
    """With claims, a run on `sim` is held against them."""
    passes = list(VERIFICATION)
    if with_claims:
        from tilecc.compiler.passes.verification.observe_claims import ObserveClaims

        passes.insert(passes.index(InsertBoundsChecks()), ObserveClaims())
    return passes


# What only a SIMT kernel's source has.
THREAD_LOWERING: tuple[KernelPass, ...] = (AddressPeers(), LowerCollectives())

# Tiles to threads.
TILE_LOWERING: tuple[KernelPass, ...] = (
    EnlistThreads(),
    ExpandScales(),
    SplitStrips(),
    SplitTiles(),
    PlaceBoxes(),
    Simplify(),
    ChooseWarps(),
    PlanMma(),
    FetchLoads(),
    SkipFullMasks(),
    StageOperands(),
    Simplify(),
    JoinFetches(),
    InferLayouts(),
    OffloadProducts(),
    StoreByTma(),
    SizeRings(),
    ScheduleLoops(),
    ExpandLoops(),
    PlaceWaits(),
    OrderBulkStores(),
    OrderAccesses(),
    ScheduleTiles(),
    JoinRings(),
    SpecializeWarps(),
    LowerTiles(),
    SkipUnitFactors(),
    PlaceScratch(),
    PlaceColumns(),
    VerifyColumns(),
    SpanCluster(),
)

# Both tracks, down to what the emitter reads.
SIMT_LOWERING: tuple[KernelPass, ...] = (
    FlattenAccesses(),
    UnrollLoops(),
    Simplify(),
    VectorizeAccesses(),
    NarrowIntegers(),
    HoistDivisions(),
    PredicateBranches(),
    Simplify(),
    OverlapLaunches(),
    AllocateShared(),
)
LOWERING = (*THREAD_LOWERING, *TILE_LOWERING, *SIMT_LOWERING)


def lowerings(kernel: tc.KernelOp) -> Iterator[tuple[KernelPass, ...]]:
    """The whole lowering, then ones that spend less shared or tensor memory. Stages asked for must fit.

    The plain ones use neither TMA nor tensor memory. `wgmma` always has TMA.
    """
    stages, target = kernel.settings.stages, kernel.target
    if product_in_thirds(kernel):
        yield LOWERING
    for is_plain in (False, True) if target.has_tma and target.matrix_unit != "wgmma" else (False,):
        steps = [step for step in TILE_LOWERING if not (is_plain and isinstance(step, StoreByTma))]
        for fetched in ("all", "operands") if stages else ("all", "operands", "none"):
            yield *THREAD_LOWERING, *(_leaner(step, fetched, is_plain) for step in steps), *SIMT_LOWERING


def _leaner(step: KernelPass, fetched: str, is_plain: bool) -> KernelPass:
    if isinstance(step, SplitStrips):
        return replace(step, has_failed=True)
    if isinstance(step, ChooseWarps):
        return replace(step, spans_unasked=fetched == "all")
    if isinstance(step, ExpandScales | PlanMma):
        return replace(step, uses_tensor_memory=not is_plain)
    return replace(step, fetched=fetched, uses_tma=not is_plain) if isinstance(step, FetchLoads) else step
