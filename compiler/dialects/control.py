"""The kernel and its structured control flow. Unlike in `scf`, any region may end in an exit."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    RangeOf,
    RangeVarConstraint,
    VarConstraint,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import (
    IsolatedFromAbove,
    IsTerminator,
    MemoryWriteEffect,
    NoMemoryEffect,
    RecursiveMemoryEffect,
)
from xdsl.utils.exceptions import VerifyException

from tilecc.compiler.dialects.attributes import Settings, SettingsAttr, Word
from tilecc.compiler.dialects.base import expect, optional_word
from tilecc.compiler.dialects.constraints import (
    BOOL,
    CARRIED,
    SIGNED,
)
from tilecc.compiler.dialects.definition import IRDLOperation, irdl_op_definition
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.core.targets import TARGETS, Target

_VALUES = "($values^ `:` type($values))? attr-dict"
_RESULTS = "(`->` type($outputs)^)?"
_COUNTER = VarConstraint("counter", SIGNED)
_CARRIED_THROUGH = RangeVarConstraint("carried", RangeOf(CARRIED))
# An exit counts as a write, so that DCE keeps the branch that holds it.
_EXIT = traits_def(IsTerminator(), MemoryWriteEffect())


def _expect_types(values: Sequence[SSAValue], wanted: Sequence[SSAValue]) -> None:
    given, types = ([value.type for value in group] for group in (values, wanted))
    expect(given == types, f"expected ({', '.join(map(str, types))}), not ({', '.join(map(str, given))})")


@irdl_op_definition
class KernelOp(IRDLOperation):
    """Its block's arguments are the run-time parameters, named by `settings.parameters`."""

    name = "tc.kernel"
    kernel_name = prop_def(Word)
    contract = prop_def(SettingsAttr)
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())
    assembly_format = "$kernel_name $contract $body attr-dict"

    def __init__(self, name: str, settings: Settings, body: Block) -> None:
        super().__init__(
            properties={"kernel_name": Word(name), "contract": SettingsAttr(settings)}, regions=[Region(body)]
        )

    @property
    def settings(self) -> Settings:
        return self.contract.data

    @property
    def target(self) -> Target:
        return TARGETS[self.settings.arch]

    @property
    def warps(self) -> int:
        """Those that run a tile kernel's body, in all the blocks of a piece, once `choose-warps` has run."""
        return (self.settings.warps or 1) * self.span

    @property
    def consumers(self) -> int:
        """The warps of one block that run the kernel's body, in all its strips."""
        return (self.settings.warps or 1) * self.settings.strips

    @property
    def span(self) -> int:
        return self.settings.span or 1

    @property
    def has_spare_warps(self) -> bool:
        """Whether a SIMT kernel has more than its tiles are laid out over."""
        declared = self.settings.declared_block
        return declared is not None and prod(declared) > self.warps * WARP_SIZE

    def update(self, **changes: Any) -> None:
        self.contract = SettingsAttr(replace(self.settings, **changes))

    def verify_(self) -> None:
        expect(self.settings.arch in TARGETS, f"unknown arch `{self.settings.arch}`")
        block, rank = self.settings.block, self.settings.grid_rank
        is_block = isinstance(block, tuple) and len(block) == 3 and all(size > 0 for size in block)
        expect(is_block, f"`block` is three thread counts, not {block}")
        expect(isinstance(rank, int) and rank >= 0, f"`grid_rank` is a count, not {rank}")
        expect(len(self.settings.parameters) == len(self.body.block.args), "every argument needs a name")


@irdl_op_definition
class IfOp(IRDLOperation):
    name = "tc.if"
    condition = operand_def(BOOL)
    outputs = var_result_def(CARRIED)
    then = region_def("single_block")
    otherwise = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())
    assembly_format = f"$condition `:` type($condition) {_RESULTS} $then `else` $otherwise attr-dict"

    def __init__(
        self, condition: SSAValue, types: Sequence[Attribute], then: Block, otherwise: Block
    ) -> None:
        super().__init__(
            operands=[condition], result_types=[types], regions=[Region(then), Region(otherwise)]
        )


@irdl_op_definition
class ForOp(IRDLOperation):
    """A loop over Python's `range(start, stop, step)`: the counter never wraps, and a zero step gives no
    iterations. The block takes the counter, then the carried values, which are also the results."""

    name = "tc.for"
    start = operand_def(_COUNTER)
    stop = operand_def(_COUNTER)
    step = operand_def(_COUNTER)
    inits = var_operand_def(_CARRIED_THROUGH)
    outputs = var_result_def(_CARRIED_THROUGH)
    label = opt_prop_def(Word)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())
    assembly_format = (
        "$start `to` $stop `step` $step `:` type($start) `,` type($stop) `,` type($step) "
        f"(`carry` $inits^ `:` type($inits))? (`label` $label^)? {_RESULTS} $body attr-dict"
    )

    def __init__(
        self,
        start: SSAValue,
        stop: SSAValue,
        step: SSAValue,
        inits: Sequence[SSAValue],
        body: Block,
        label: str | None = None,
    ) -> None:
        super().__init__(
            operands=[start, stop, step, inits],
            result_types=[[init.type for init in inits]],
            properties={"label": optional_word(label)},
            regions=[Region(body)],
        )

    @property
    def counter(self) -> SSAValue:
        return self.body.block.args[0]

    @property
    def carried(self) -> Sequence[SSAValue]:
        return self.body.block.args[1:]

    def verify_(self) -> None:
        _expect_types(self.body.block.args, [self.start, *self.inits])


def init_behind(value: SSAValue) -> SSAValue | None:
    """What a `for` loop's carried value or result starts as. None for a value that no such loop gives."""
    source = value.owner
    loop = source.parent_op() if isinstance(source, Block) else source
    if not isinstance(loop, ForOp):
        return None
    return loop.inits[(loop.outputs if loop is source else loop.carried).index(value)]


@irdl_op_definition
class LoopOp(IRDLOperation):
    """Repeats until a break, which gives the results. The block takes the carried values."""

    name = "tc.loop"
    inits = var_operand_def(CARRIED)
    outputs = var_result_def(CARRIED)
    label = opt_prop_def(Word)
    body = region_def("single_block")
    traits = traits_def(MemoryWriteEffect())
    assembly_format = f"(`carry` $inits^ `:` type($inits))? (`label` $label^)? {_RESULTS} $body attr-dict"

    def __init__(
        self, inits: Sequence[SSAValue], types: Sequence[Attribute], body: Block, label: str
    ) -> None:
        super().__init__(
            operands=[inits], result_types=[types], properties={"label": Word(label)}, regions=[Region(body)]
        )

    @property
    def carried(self) -> Sequence[SSAValue]:
        return self.body.block.args

    def verify_(self) -> None:
        _expect_types(self.carried, self.inits)


@irdl_op_definition
class ScopeOp(IRDLOperation):
    """Runs once, and a break may leave it early: an inlined helper, or an iteration of an unrolled loop."""

    name = "tc.scope"
    outputs = var_result_def(CARRIED)
    label = prop_def(Word)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())
    assembly_format = f"`label` $label {_RESULTS} $body attr-dict"

    def __init__(self, types: Sequence[Attribute], body: Block, label: str) -> None:
        super().__init__(result_types=[types], properties={"label": Word(label)}, regions=[Region(body)])


@irdl_op_definition
class YieldOp(IRDLOperation):
    """The ordinary end of a region: its parent's results or, in a loop, the next iteration's carried
    values."""

    name = "tc.yield"
    values = var_operand_def(CARRIED)
    traits = traits_def(IsTerminator(), NoMemoryEffect())
    assembly_format = _VALUES

    def __init__(self, *values: SSAValue) -> None:
        super().__init__(operands=[values])

    def verify_(self) -> None:
        parent = self.parent_op()
        expect(not isinstance(parent, KernelOp), "a kernel ends in tc.return")
        if isinstance(parent, ForOp | LoopOp):
            _expect_types(self.values, parent.carried)
        elif isinstance(parent, IfOp | ScopeOp):
            _expect_types(self.values, parent.outputs)


class LabelledExit(IRDLOperation):
    label = prop_def(Word)
    values = var_operand_def(CARRIED)

    def __init__(self, label: str, *values: SSAValue) -> None:
        super().__init__(operands=[values], properties={"label": Word(label)})

    @property
    def destination(self) -> ForOp | LoopOp | ScopeOp:
        """The innermost enclosing op with this label."""
        parent: Operation | None = self
        while parent is not None:
            parent = parent.parent_op()
            if isinstance(parent, ForOp | LoopOp | ScopeOp) and parent.label == self.label:
                return parent
        raise VerifyException(f"nothing around this exit is labelled `{self.label.data}`")


@irdl_op_definition
class BreakOp(LabelledExit):
    """Leaves the labelled loop or scope, giving its results."""

    name = "tc.break"
    traits = _EXIT
    assembly_format = f"$label {_VALUES}"

    def verify_(self) -> None:
        _expect_types(self.values, self.destination.outputs)


@irdl_op_definition
class ContinueOp(LabelledExit):
    """Starts the next iteration of the labelled loop, giving its carried values."""

    name = "tc.continue"
    traits = _EXIT
    assembly_format = f"$label {_VALUES}"

    def verify_(self) -> None:
        loop = self.destination
        expect(not isinstance(loop, ScopeOp), "only a loop can be continued")
        if not isinstance(loop, ScopeOp):
            _expect_types(self.values, loop.carried)


@irdl_op_definition
class ReturnOp(IRDLOperation):
    """Ends the thread or, in a tile kernel, the block."""

    name = "tc.return"
    traits = _EXIT
    assembly_format = "attr-dict"


OPS: list[type[Operation]] = [KernelOp, IfOp, ForOp, LoopOp, ScopeOp, YieldOp, BreakOp, ContinueOp, ReturnOp]
