"""Merges a thread's accesses to neighbouring elements into vector accesses.

Accesses merge if
1. they are all reads or all writes of one array, in one block, under one mask;
2. their offsets differ by constants, and make an aligned run of a power of two of at most 16 bytes; and
3. no barrier, atomic or control flow lies between them, nor an access of the other kind to that array, nor
   (for writes) a write that might be to the same element.
A merged read stands where the first one stood, and a merged write where the last one did.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure

from tilecc.compiler.analysis.congruences import Congruences
from tilecc.compiler.dialects import memory, simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import array_of, dtype_of, size_of
from tilecc.compiler.passes.base import KernelPass
from tilecc.core.limits import VECTOR_BYTES

Access = memory.ReadOp | memory.WriteOp


@dataclass(frozen=True)
class VectorizeAccesses(KernelPass):
    name = "vectorize-accesses"
    tracks = ("simt",)

    def run(self, kernel: tc.KernelOp) -> None:
        facts = Congruences()
        blocks = [region.block for op in kernel.walk() for region in op.regions]
        merges = [run for block in blocks for group in _groups(block, facts) for run in _runs(group, facts)]
        for run in merges:
            _merge(run)


def _is_candidate(op: Access) -> bool:
    array = array_of(op.array)
    is_single = op.width.data == 1 and size_of(op.offsets) == 1
    if isinstance(op.array.owner, simt.AllocOp):
        return is_single and array.ownership == "shared" and op.array.owner.alignment.data >= VECTOR_BYTES
    return is_single and array.facts.aligned


def _groups(block: Block, facts: Congruences) -> Iterator[list[Access]]:
    """Accesses that may move past each other, and whose offsets differ by constants."""
    pending: dict[SSAValue, dict[Hashable, list[Access]]] = defaultdict(dict)
    for op in block.ops:
        if isinstance(op, Access):
            terms, constant = facts.linear_form(op.offsets)
            groups = pending[op.array]
            key = type(op), terms, op.mask, op.pad if isinstance(op, memory.ReadOp) else None
            if any(_may_conflict(op, other, facts) for group in groups.values() for other in group[-1:]) or (
                isinstance(op, memory.WriteOp)
                and any(facts.linear_form(other.offsets)[1] == constant for other in groups.get(key, ()))
            ):
                yield from groups.values()
                groups.clear()
            groups.setdefault(key, []).append(op)
        elif not isinstance(op, tc.CheckOp) and not op.has_trait(Pure):
            yield from (group for groups in pending.values() for group in groups.values())
            pending.clear()
    yield from (group for groups in pending.values() for group in groups.values())


def _may_conflict(op: Access, other: Access, facts: Congruences) -> bool:
    if isinstance(op, memory.WriteOp) and isinstance(other, memory.WriteOp):
        return (
            op.mask is not other.mask
            or facts.linear_form(op.offsets)[0] != facts.linear_form(other.offsets)[0]
        )
    return type(op) is not type(other)


def _runs(group: list[Access], facts: Congruences) -> Iterator[list[Access]]:
    by_offset = {facts.linear_form(op.offsets)[1]: op for op in reversed(group) if _is_candidate(op)}
    width = VECTOR_BYTES // dtype_of(group[0].array).itemsize
    while width > 1:
        for start in sorted(by_offset):
            run = range(start, start + width)
            if all(at in by_offset for at in run) and facts.multiple(by_offset[start].offsets) >= width:
                members = [by_offset.pop(at) for at in run]
                yield members
        width //= 2


def _merge(run: Sequence[Access]) -> None:
    head, width = run[0], len(run)
    assert head.parent is not None
    members = set(run)
    in_order = [op for op in head.parent.ops if op in members]
    if isinstance(head, memory.WriteOp):
        builder = Builder.before(in_order[-1])
        value = builder.pick([op.value for op in run if isinstance(op, memory.WriteOp)], range(width))
        builder.insert(memory.WriteOp(head.array, head.offsets, value, width, head.mask))
        for op in run:
            Rewriter.erase_op(op)
        return
    first = in_order[0]
    assert isinstance(first, memory.ReadOp)
    builder = Builder.before(first)
    start = builder.apply("sub", first.offsets, run.index(first))
    whole = builder.value(memory.ReadOp(head.array, start, dtype_of(head.result), width, head.mask, head.pad))
    for op, element in zip(run, [builder.pick(whole, [at]) for at in range(width)], strict=True):
        Rewriter.replace_op(op, [], [element])
