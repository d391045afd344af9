"""Runs a SIMT kernel's ops on tiles as a tile kernel's are run: once for each block."""

from collections.abc import Callable
from typing import Any

from xdsl.ir import Operation

from tilecc.compiler.analysis.participants import tile_scalars, touches_tiles
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import is_tile
from tilecc.compiler.interpreter.batch import Lanes, Strand
from tilecc.compiler.interpreter.collectives import meet
from tilecc.compiler.interpreter.indexed import SourceBatch
from tilecc.compiler.interpreter.program import Program


def once_a_block(rule: Callable[[Any, Program], None]) -> Callable[[Any, Program], None]:
    """A tile then has a row for each block, where a scalar has one for each thread."""

    def translate(op: Operation, program: Program) -> None:
        if not touches_tiles(op):
            return rule(op, program)
        meet(op, program, Scope.BLOCK)
        with program.aside() as steps:
            rule(op, program)
        scalars, results = program.slots(tile_scalars(op)), program.slots(op.results)

        def step(strand: Strand) -> None:
            batch, threads = strand.batch, strand.batch.launch.lanes_per_block
            assert isinstance(batch, SourceBatch)
            leaders = Strand(
                batch.by_blocks, Lanes(strand.lanes.mask[::threads]), [*strand.values], strand.at
            )
            for slot in scalars:
                leaders.values[slot] = strand.values[slot][::threads]
            for each in steps:
                each(leaders)
            for slot, result in zip(results, op.results, strict=True):
                value = leaders.values[slot]
                strand.values[slot] = value if is_tile(result) or len(value) == 1 else value.repeat(threads)

        return program.emit(step)

    return translate
