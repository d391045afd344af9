"""Ops of both tracks that access elements, check or print.

Indices are i64, one for each axis. In a tile kernel they may be tiles of one shape (a gather or scatter),
and a scalar access happens once for the block. An element whose mask is false is not accessed.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from tilecc.compiler.dialects.attributes import Int, Word
from tilecc.compiler.dialects.base import (
    READS,
    WRITES,
    expect,
    expect_shape,
    expect_word,
    optional_word,
    typed,
)
from tilecc.compiler.dialects.constraints import (
    BOOL,
    I64,
    INTEGER,
    VALUE,
    T,
    array_holding,
    values_of,
)
from tilecc.compiler.dialects.definition import IRDLOperation, irdl_op_definition
from tilecc.compiler.dialects.types import (
    array_of,
    common_type,
    dtype_of,
    scalar_type,
    shape_of,
)
from tilecc.core.dtypes import DType, bool_
from tilecc.core.manifest import SHOWN_VALUES

WAIVERS = ("races", "bounds")
"""What `tc.unsafe` exempts an access from: the race proof, or that and its bounds checks."""
ATOMICS = ("add", "min", "max", "and", "or", "xor", "exchange", "compare_exchange", "load", "store")
ORDERS = ("relaxed", "acquire", "release", "acq_rel")
CHECKS = ("bounds", "assert", "division", "step", "tickets")

SEGMENTS = (AttrSizedOperandSegments(as_property=True),)
_ELEMENT = f"$array `[` {typed('indices')} `]`"
_ACCESS = f"{typed('mask', 'mask')} (`unsafe` $waiver^)? `in` type($array)"
LOAD_FORMAT = f"{_ELEMENT} {typed('pad', 'pad')} {_ACCESS} `->` type($result) attr-dict"
STORE_FORMAT = f"{_ELEMENT} `=` $value `:` type($value) {_ACCESS} attr-dict"


def present(*values: SSAValue | None) -> list[SSAValue]:
    return [value for value in values if value is not None]


class AccessOp(IRDLOperation):
    """Any source-level access to an array: those below, and `tile.load` and `tile.store`.

    xDSL puts a subclass's own operands before these.
    """

    array = operand_def(array_holding(T))
    indices = var_operand_def(values_of(I64))
    mask = opt_operand_def(values_of(BOOL))
    waiver = opt_prop_def(Word)

    @property
    def indices_at(self) -> int:
        """The position of the first index among the operands."""
        return len(self.operands) - len(self.indices) - (self.mask is not None)

    def verify_access(self, shape: tuple[int, ...], *values: SSAValue | None) -> None:
        array = array_of(self.array)
        expect(len(self.indices) == array.rank, f"the array has {array.rank} axes")
        for value in (*self.indices, self.mask, *values):
            expect_shape(value, shape)
        expect_word(self.waiver, WAIVERS)


def _result_type(array: SSAValue, *values: SSAValue | None) -> Attribute:
    return common_type(present(*values), dtype_of(array))


@irdl_op_definition
class LoadOp(AccessOp):
    """A masked-out element reads as `pad`, or as zero without one."""

    name = "tc.load"
    pad = opt_operand_def(values_of(T))
    result = result_def(values_of(T))
    irdl_options = SEGMENTS
    traits = READS
    assembly_format = LOAD_FORMAT

    def __init__(
        self,
        array: SSAValue,
        indices: Sequence[SSAValue],
        mask: SSAValue | None = None,
        pad: SSAValue | None = None,
        waiver: str | None = None,
    ) -> None:
        super().__init__(
            operands=[pad, array, indices, mask],
            properties={"waiver": optional_word(waiver)},
            result_types=[_result_type(array, *indices, mask, pad)],
        )

    def verify_(self) -> None:
        self.verify_access(shape_of(self.result), self.pad)


class Store(AccessOp):
    """`tc.store` or `tile.store`, each of which has a `value`."""

    def __init__(
        self,
        array: SSAValue,
        indices: Sequence[SSAValue],
        value: SSAValue,
        mask: SSAValue | None = None,
        waiver: str | None = None,
    ) -> None:
        super().__init__(operands=[value, array, indices, mask], properties={"waiver": optional_word(waiver)})


@irdl_op_definition
class StoreOp(Store):
    name = "tc.store"
    value = operand_def(values_of(T))
    irdl_options = SEGMENTS
    traits = WRITES
    assembly_format = STORE_FORMAT

    def verify_(self) -> None:
        self.verify_access(shape_of(_result_type(*self.operands)), self.value)


@irdl_op_definition
class AtomicOp(AccessOp):
    """Gives the old value: zero where masked out, and for `store`. `values` is empty for `load`, and
    (old, new) for `compare_exchange`.

    Until verification ends, the kind may also be `take`: an integer add that may be refused, and is if the
    launch's takes from the array would pass `budget_of`. It then reports a fault and gives `refused_ticket`.
    """

    name = "tc.atomic"
    kind = prop_def(Word)
    order = prop_def(Word)
    values = var_operand_def(values_of(T))
    result = result_def(values_of(T))
    irdl_options = SEGMENTS
    traits = WRITES
    assembly_format = (
        f"$kind $order {_ELEMENT} {typed('values', 'with')} {_ACCESS} `->` type($result) attr-dict"
    )

    def __init__(
        self,
        kind: str,
        array: SSAValue,
        indices: Sequence[SSAValue],
        values: Sequence[SSAValue],
        mask: SSAValue | None = None,
        order: str = "relaxed",
        waiver: str | None = None,
    ) -> None:
        super().__init__(
            operands=[values, array, indices, mask],
            properties={"kind": Word(kind), "order": Word(order), "waiver": optional_word(waiver)},
            result_types=[_result_type(array, *indices, mask, *values)],
        )

    def verify_(self) -> None:
        expect_word(self.kind, (*ATOMICS, *("take",) * dtype_of(self.result).is_integer))
        expect_word(self.order, ORDERS)
        wanted = {"load": 0, "compare_exchange": 2}.get(self.kind.data, 1)
        expect(len(self.values) == wanted, f"`{self.kind.data}` takes {wanted} values")
        self.verify_access(shape_of(self.result), *self.values)


def budget_of(dtype: DType) -> int:
    """How much may be added to a counter before it comes round. For 64 bits, less leaves room to check."""
    return 1 << min(dtype.bits, 62)


def refused_ticket(dtype: DType) -> int:
    """As far out of bounds as the type allows."""
    return dtype.limits[0] or dtype.limits[1]


@irdl_op_definition
class FenceOp(IRDLOperation):
    """An acquire-release fence at device scope."""

    name = "tc.fence"
    traits = WRITES
    assembly_format = "attr-dict"


@irdl_op_definition
class LastBlockOp(IRDLOperation):
    """True in the last block to get here, of those that differ only along `axis`, or of all.

    What they did before is ordered before what that block does next. Verification ends by replacing it.
    """

    name = "tc.last_block"
    axis = opt_prop_def(Int)
    result = result_def(BOOL)
    traits = WRITES
    assembly_format = "(`along` $axis^)? attr-dict"

    def __init__(self, axis: int | None = None) -> None:
        super().__init__(
            properties={"axis": None if axis is None else Int(axis)}, result_types=[scalar_type(bool_)]
        )

    def shared_axes(self, grid_rank: int) -> tuple[int, ...]:
        """Those along which the blocks that it counts agree."""
        return () if self.axis is None else tuple(a for a in range(grid_rank) if a != self.axis.data)

    def verify_(self) -> None:
        expect(self.axis is None or self.axis.data >= 0, "a grid's axes count from 0")


@irdl_op_definition
class CheckOp(IRDLOperation):
    """Reports a fault if any element of `condition` is false, and goes on.

    A bounds check has two `details`: the index (of the condition's shape, or a scalar) and the extent.
    An assertion may have `SHOWN_VALUES` scalars, which its message then names as `{0}`, `{1}` and `{2}`.
    The access that a bounds check guards is masked separately. `site` indexes the manifest's checks.
    """

    name = "tc.check"
    kind = prop_def(Word)
    message = prop_def(Word)
    site = opt_prop_def(Int)
    condition = operand_def(values_of(BOOL))
    details = var_operand_def(values_of(INTEGER))
    traits = WRITES
    assembly_format = (
        "$kind $condition `(` $details `)` $message (`site` $site^)? `:` type(operands) attr-dict"
    )

    def __init__(
        self, kind: str, condition: SSAValue, message: str, details: Sequence[SSAValue] = ()
    ) -> None:
        super().__init__(
            operands=[condition, details], properties={"kind": Word(kind), "message": Word(message)}
        )

    def verify_(self) -> None:
        expect_word(self.kind, CHECKS)
        counts = {"bounds": (2,), "assert": (0, SHOWN_VALUES)}.get(self.kind.data, (0,))
        expect(len(self.details) in counts, "only a bounds check has details, or an assertion its values")


@irdl_op_definition
class RequireOp(IRDLOperation):
    """Checked on the host at each launch, so the whole kernel may assume it. Only at the top level."""

    name = "tc.require"
    text = prop_def(Word)
    condition = operand_def(BOOL)
    traits = WRITES
    assembly_format = "$condition $text `:` type($condition) attr-dict"

    def __init__(self, condition: SSAValue, text: str) -> None:
        super().__init__(operands=[condition], properties={"text": Word(text)})


@irdl_op_definition
class UnsafeOp(IRDLOperation):
    """Marks where a `tc.unsafe` block starts. The accesses inside carry their own waivers."""

    name = "tc.unsafe"
    reason = prop_def(Word)
    traits = WRITES
    assembly_format = "$reason attr-dict"

    def __init__(self, reason: str) -> None:
        super().__init__(properties={"reason": Word(reason)})


@irdl_op_definition
class PrintOp(IRDLOperation):
    """Prints `texts` verbatim, with one of `values` between each two."""

    name = "tc.print"
    texts = prop_def(ArrayAttr[Word])
    values = var_operand_def(VALUE)
    traits = WRITES
    assembly_format = "$texts ($values^ `:` type($values))? attr-dict"

    def __init__(self, texts: Sequence[str], values: Sequence[SSAValue]) -> None:
        super().__init__(operands=[values], properties={"texts": ArrayAttr(Word(text) for text in texts)})

    def verify_(self) -> None:
        expect(len(self.texts) == len(self.values) + 1, "there is one more text than values")


@irdl_op_definition
class ObserveOp(IRDLOperation):
    """Shows each thread's copy of the values to whoever watches a run on `sim`."""

    name = "tc.observe"
    site = prop_def(Int)
    values = var_operand_def(VALUE)
    traits = WRITES
    assembly_format = f"$site {typed('values', 'of')} attr-dict"

    def __init__(self, site: int, values: Sequence[SSAValue]) -> None:
        super().__init__(operands=[values], properties={"site": Int(site)})


OPS: list[type[Operation]] = [
    LoadOp, StoreOp, AtomicOp, FenceOp, LastBlockOp, CheckOp, RequireOp, UnsafeOp, PrintOp, ObserveOp
]  # fmt: skip
