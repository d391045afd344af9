"""Holds every access against the ownership in its array's type.

1. Nobody writes a `tensor`, or uses atomics on it.
2. An `atomic` array is accessed only by atomics, which otherwise apply only to `disjoint` and shared ones.
3. A `partition` belongs to the tile track; `shared` and `local` arrays belong to the SIMT track, and
   no tile comes from or goes to a `local` one.
4. An array has one name: it is a parameter or a top-level allocation, and only accesses, `tc.extent` and
   `simt.address` use it. The launch keeps writable parameters apart, so two names never alias.
5. The kernel holds source-level ops only, each after the values it uses. Lowered ops address memory in
   ways that no proof sees.
6. A `tc.choose` is among different parameters, and has their type. If it is accessed, it is the one name of
   any that is writable, and no access is atomic.
7. A `distributed` array has one part for each block of the cluster, and an access goes to one of them.
8. The host computes each size of a shared array, in integers.
"""

from collections import Counter
from collections.abc import Iterator

from xdsl.ir import Block, Operation, SSAValue

from tilecc.compiler.analysis.accesses import array_name, block_of, effect_of, lanes_of
from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.analysis.host_expressions import DeviceOnly, host_expression
from tilecc.compiler.dialects import simt, tc, tile
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import ArrayType, FragmentType, PendingType, array_of
from tilecc.compiler.passes.base import KernelPass
from tilecc.core.diagnostics import Diagnostic
from tilecc.core.errors import rejection

_TRACK_OPS = {
    "tile": frozenset((*tc.DIALECT.operations, *tile.OPS)) - {tc.KernelOp, tc.ObserveOp},
    "simt": frozenset((*tc.DIALECT.operations, *simt.OPS, *tile.OPS)) - {tc.KernelOp, tc.ObserveOp},
}
_GLOBAL = {"tile": ("tensor", "disjoint", "atomic", "partition"), "simt": ("tensor", "disjoint", "atomic")}


class VerifyOwnership(KernelPass):
    name = "verify-ownership"

    def run(self, kernel: tc.KernelOp) -> None:
        errors = [
            *_parameter_errors(kernel),
            *_block_errors(kernel, kernel.body.block, set()),
            *_choice_errors(kernel),
        ]
        if errors:
            raise rejection(*dict.fromkeys(errors))


def _parameter_errors(kernel: tc.KernelOp) -> Iterator[Diagnostic]:
    track = kernel.settings.track
    for argument in kernel.body.block.args:
        if (
            isinstance(argument.type, ArrayType)
            and (found := argument.type.data.ownership) not in _GLOBAL[track]
        ):
            yield Diagnostic(
                "E0404",
                f"`{array_name(argument)}` is a {found} array, which a {track} kernel cannot take",
                span_of(kernel),
                help="declare it a `DisjointSlice`",
            )


def _choice_errors(kernel: tc.KernelOp) -> Iterator[Diagnostic]:
    choices = find(kernel, tc.ChooseOp)
    accesses: list[tc.AccessOp | simt.AddressOp] = (
        [*find(kernel, tc.AccessOp), *find(kernel, simt.AddressOp)] if choices else []
    )
    accessed, updated = (
        {op.array for op in accesses},
        {op.array for op in accesses if isinstance(op, tc.AtomicOp)},
    )
    names = Counter([*accessed, *(each for op in choices if op.result in accessed for each in op.candidates)])
    for op in choices:
        is_writable = op.result in accessed and array_of(op.result).ownership != "tensor"
        if not op.is_well_typed or any(each.owner is not kernel.body.block for each in op.candidates):
            yield Diagnostic("E0404", "`tc.choose` takes parameters, and has their type", span_of(op))
        elif is_writable and (named := [each for each in op.candidates if names[each] > 1]):
            yield Diagnostic(
                "E0404", f"`tc.choose` would give `{array_name(named[0])}` a second name", span_of(op)
            )
        elif op.result in updated:
            yield Diagnostic("E0404", "an atomic operation must name its array", span_of(op))


def _block_errors(kernel: tc.KernelOp, block: Block, outer: set[SSAValue]) -> Iterator[Diagnostic]:
    defined = list[SSAValue](block.args)
    outer.update(defined)
    for op in block.ops:
        if reason := _foreignness(kernel, op, outer):
            yield Diagnostic("E0703", f"`{op.name}` cannot be verified: {reason}", span_of(op))
        elif reason := _alias(kernel, op):
            yield Diagnostic("E0404", f"`{op.name}` {reason}", span_of(op))
        elif isinstance(op, tc.AccessOp) and (error := _access_error(op)):
            yield error
        for region in op.regions:
            yield from _block_errors(kernel, region.block, outer)
        defined += op.results
        outer.update(op.results)
    outer.difference_update(defined)


def _foreignness(kernel: tc.KernelOp, op: Operation, defined: set[SSAValue]) -> str | None:
    track = kernel.settings.track
    if (
        type(op) not in _TRACK_OPS[track]
        or any(isinstance(result.type, FragmentType | PendingType) for result in op.results)
        or (isinstance(op, simt.BarrierOp) and op.group is not None)
        or (isinstance(op, simt.AllocOp) and op.offset is not None)
        or (isinstance(op, tc.ExtentOp) and isinstance(op.array.owner, simt.AllocOp) and op.array.owner.sizes)
        or (
            isinstance(op, simt.BarrierOp)
            and op.participants is Scope.CLUSTER
            and kernel.settings.cluster == 1
        )
        or (isinstance(op, tc.PositionOp) and not _is_source_position(kernel, op))
    ):
        return f"it is not part of a {track} kernel at the source stage"
    if not defined.issuperset(op.operands):
        return "it uses a value that is not defined before it"
    if isinstance(op, tc.AccessOp | simt.AddressOp) and array_of(op.array).ownership == "distributed":
        has_parts = array_of(op.array).dims[:1] == (kernel.settings.cluster,)
        if not has_parts or not op.indices or block_of(op) is None:
            return "it does not name one block of the cluster"
    if isinstance(op, simt.AllocOp):
        try:
            for size in op.sizes:
                host_expression(size, kernel, is_size=True)
        except DeviceOnly:
            return "the host cannot compute its size"
    if isinstance(op, tc.RequireOp) and op.parent_op() is not kernel:
        return "it is not at the kernel's top level"
    return None


def _is_source_position(kernel: tc.KernelOp, op: tc.PositionOp) -> bool:
    if kernel.settings.track == "tile":
        return op.kind.data in ("block", "blocks") and op.axis.data >= 0
    return op.kind.data in ("block", "blocks", "thread") and 0 <= op.axis.data < 3


def _alias(kernel: tc.KernelOp, op: Operation) -> str | None:
    if isinstance(op, tc.ChooseOp):
        return None
    if isinstance(op, simt.AllocOp):
        return None if op.parent_op() is kernel else "is not at the kernel's top level"
    own = 1 if isinstance(op, tc.AccessOp | tc.ExtentOp | simt.AddressOp) else 0
    arrays = [value for value in (*op.operands, *op.results) if isinstance(value.type, ArrayType)]
    return f"would give `{array_name(arrays[0])}` a second name" if len(arrays) > own else None


def _access_error(op: tc.AccessOp) -> Diagnostic | None:
    ownership, effect, name = array_of(op.array).ownership, effect_of(op), array_name(op.array)
    is_atomic = isinstance(op, tc.AtomicOp)
    if ownership == "tensor" and effect != "read":
        return Diagnostic(
            "E0401",
            f"cannot write to `{name}`, which is a `Tensor`",
            span_of(op),
            "every thread may be reading it",
            help=f"declare `{name}` an `Atomic`"
            if is_atomic
            else f"declare `{name}` a `DisjointSlice` or, in a tile kernel, a `Partition`",
        )
    if ownership == "atomic" and not is_atomic:
        call = "load(index)" if effect == "read" else "store(index, value)"
        return Diagnostic(
            "E0402",
            f"plain {effect} of `{name}`, which is an `Atomic`",
            span_of(op),
            "other threads may be updating it",
            help=f"use `{name}.{call}`, or declare `{name}` a `DisjointSlice`",
        )
    if is_atomic and ownership in ("partition", "local"):
        return Diagnostic(
            "E0403",
            f"atomic operation on `{name}`, which has a single owner",
            span_of(op),
            help="use a plain access, or an `Atomic` parameter",
        )
    if ownership == "local" and lanes_of(op):
        return Diagnostic(
            "E0403",
            f"tile access to `{name}`, which has a single owner",
            span_of(op),
            "a tile belongs to the whole block",
            help="use `simt.shared`",
        )
    return None
