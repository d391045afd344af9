"""Merges a thread's accesses to neighbouring elements into vector accesses.

1. They are all reads or all writes of one array, in one block, under one mask and pad.
2. Their offsets differ by constants, and make an aligned run of a power of two of at most 16 bytes.
3. No barrier, atomic, tile's access or control flow lies between them, and none of the accesses from the
   first to the last might touch an element that another of those has written.
4. A merged read stands where the first one stood, and a merged write where the last one did.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure

from tilecc.compiler.analysis.facts.fixpoint import Facts
from tilecc.compiler.analysis.linear_forms import LinearForms, Terms
from tilecc.compiler.dialects import memory, simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import array_of, dtype_of, size_of
from tilecc.compiler.passes.base import KernelPass
from tilecc.core.limits import VECTOR_BYTES

Access = memory.ReadOp | memory.WriteOp


class VectorizeAccesses(KernelPass):
    name = "vectorize-accesses"
    tracks = ("simt",)

    def run(self, kernel: tc.KernelOp) -> None:
        facts, forms = Facts(kernel), LinearForms()
        blocks = [region.block for op in kernel.walk() for region in op.regions]
        groups = [group for block in blocks for group in _groups(block, forms)]
        merges = [run for group in groups for run in _runs(group, forms, facts)]
        order = {op: position for position, op in enumerate(kernel.walk())} if merges else {}
        for run in merges:
            _merge(run, sorted(run, key=order.__getitem__))


def _is_candidate(op: Access) -> bool:
    array = array_of(op.array)
    if isinstance(op.array.owner, simt.AllocOp):
        return array.ownership == "shared" and op.array.owner.alignment.data >= VECTOR_BYTES
    return array.facts.aligned


def _is_one_element(op: Access) -> bool:
    value = op.result if isinstance(op, memory.ReadOp) else op.value
    return size_of(value) == 1 and dtype_of(value) is dtype_of(op.array)


@dataclass
class _Window:
    """Accesses to one array, among which reads may move up and writes down."""

    groups: dict[Hashable, list[Access]] = field(default_factory=dict)
    written_terms: Terms | None = None
    written: set[int] = field(default_factory=set)

    def admits(self, terms: Terms, constant: int) -> bool:
        return not self.written or (terms == self.written_terms and constant not in self.written)

    def add(self, op: Access, terms: Terms, constant: int) -> None:
        pad = op.pad if isinstance(op, memory.ReadOp) else None
        self.groups.setdefault((type(op), terms, op.mask, pad), []).append(op)
        if isinstance(op, memory.WriteOp):
            self.written_terms = terms
            self.written.add(constant)


def _groups(block: Block, forms: LinearForms) -> Iterator[list[Access]]:
    """Accesses that may be brought together, and whose offsets differ by constants."""
    windows: list[_Window] = []
    current: dict[SSAValue, _Window] = {}
    for op in block.ops:
        if isinstance(op, Access) and _is_one_element(op):
            form = forms.of(op.offsets)
            if op.array not in current or not current[op.array].admits(*form):
                current[op.array] = _Window()
                windows.append(current[op.array])
            current[op.array].add(op, *form)
        elif not isinstance(op, tc.CheckOp) and not op.has_trait(Pure):
            current.clear()
    return (group for window in windows for group in window.groups.values())


def _runs(group: list[Access], forms: LinearForms, facts: Facts) -> Iterator[list[Access]]:
    by_offset = {forms.of(op.offsets)[1]: op for op in reversed(group) if _is_candidate(op)}
    width = VECTOR_BYTES // dtype_of(group[0].array).itemsize
    while width > 1:
        for start in sorted(by_offset):
            run = range(start, start + width)
            if all(at in by_offset for at in run) and facts.multiple(by_offset[start].offsets) >= width:
                yield [by_offset.pop(at) for at in run]
        width //= 2


def _merge(run: Sequence[Access], in_order: Sequence[Access]) -> None:
    head, width = run[0], len(run)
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
