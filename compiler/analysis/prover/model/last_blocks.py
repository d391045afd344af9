"""A call of `tc.last_block`, as the symbolic block sees it."""

from typing import NamedTuple

from tilecc.compiler.analysis.prover.logic.data_axioms import is_last_block
from tilecc.compiler.analysis.prover.logic.launch import SymbolicLaunch
from tilecc.compiler.analysis.prover.logic.terms import Term, le
from tilecc.compiler.dialects import tc


class LastBlock(NamedTuple):
    group: tuple[Term, ...]
    """The coordinates that the blocks which it counts have in common."""
    result: Term

    @property
    def is_last(self) -> Term:
        return le(1, self.result)


def last_block_of(op: tc.LastBlockOp, launch: SymbolicLaunch) -> LastBlock:
    """No call stands in a loop, so its place in the kernel names it."""
    site = [other for other in launch.kernel.walk() if isinstance(other, tc.LastBlockOp)].index(op)
    group = tuple(launch.coordinates[axis] for axis in op.shared_axes(len(launch.grid)))
    return LastBlock(group, is_last_block(site, group, launch.coordinates))
