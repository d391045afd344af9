"""Ops of both tracks that compute values and touch no memory.

They are most of a kernel, so they skip IRDL's slow constructor.
"""

from collections.abc import Iterable

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
)

from tilecc.compiler.dialects.attributes import Int, Number, Numbers, Word
from tilecc.compiler.dialects.base import PURE, expect, expect_word
from tilecc.compiler.dialects.constraints import (
    SCALAR,
    VALUE,
    Holding,
)
from tilecc.compiler.dialects.definition import IRDLOperation, irdl_op_definition
from tilecc.compiler.dialects.types import (
    ArrayType,
    FragmentType,
    PendingType,
    array_of,
    common_type,
    dtype_of,
    scalar_type,
    size_of,
    with_dtype,
)
from tilecc.core.dtypes import DType, bool_, i64
from tilecc.core.elementwise import FUNCTIONS, Function


@irdl_op_definition
class ConstantOp(IRDLOperation):
    """One number, repeated over a tile or fragment, or one number for each register of a fragment."""

    name = "tc.constant"
    numbers = prop_def(Numbers)
    result = result_def(VALUE | Holding(PendingType, SCALAR))
    traits = PURE
    assembly_format = "$numbers `:` type($result) attr-dict"

    def __init__(self, values: Iterable[Number], type: Attribute) -> None:
        Operation.__init__(self, properties={"numbers": Numbers.of(values)}, result_types=[type])

    def verify_(self) -> None:
        values, dtype = self.numbers.values, dtype_of(self.result)
        fills = isinstance(self.result.type, FragmentType) and len(values) == size_of(self.result)
        expect(len(values) == 1 or fills, f"{len(values)} numbers do not fill {self.result.type}")
        if not dtype.is_float:
            low, high = dtype.limits
            fit = all(isinstance(value, int) and low <= value <= high for value in values)
            expect(fit, f"{self.numbers.data} does not fit {dtype}")


@irdl_op_definition
class ApplyOp(IRDLOperation):
    """A row of the elementwise table. Scalar operands stand for every element."""

    name = "tc.apply"
    function_name = prop_def(Word)
    inputs = var_operand_def(VALUE)
    result = result_def(VALUE)
    traits = PURE
    assembly_format = "$function_name $inputs `:` type($inputs) `->` type($result) attr-dict"

    def __init__(self, function: str, *inputs: SSAValue) -> None:
        dtype = FUNCTIONS[function].result_dtype(dtype_of(inputs[-1]))
        Operation.__init__(
            self,
            operands=inputs,
            properties={"function_name": Word(function)},
            result_types=[common_type(inputs, dtype)],
        )

    @property
    def function(self) -> Function:
        return FUNCTIONS[self.function_name.data]

    @property
    def operand_dtype(self) -> DType:
        return dtype_of(self.inputs[-1])

    def verify_(self) -> None:
        expect_word(self.function_name, FUNCTIONS)
        function = self.function
        expect(len(self.inputs) == function.arity, f"`{function.name}` takes {function.arity} operands")
        dtype = self.operand_dtype
        expect(dtype.kind in function.accepts, f"`{function.name}` does not take {dtype}")
        for position, value in enumerate(self.inputs):
            is_condition = function.name == "select" and position == 0
            expected = bool_ if is_condition else dtype
            expect(dtype_of(value) is expected, f"expected {expected}, not {value.type}")
        wanted = common_type(list(self.inputs), function.result_dtype(dtype))
        expect(self.result.type == wanted, f"the result is {wanted}")


class Conversion(IRDLOperation):
    input = operand_def(VALUE)
    result = result_def(VALUE)

    def __init__(self, input: SSAValue, dtype: DType) -> None:
        Operation.__init__(self, operands=[input], result_types=[with_dtype(input, dtype)])

    def verify_(self) -> None:
        expect(
            self.result.type == common_type([self.input], dtype_of(self.result)), "only the dtype may change"
        )


@irdl_op_definition
class CastOp(Conversion):
    """A conversion by `dtypes.cast`."""

    name = "tc.cast"
    traits = PURE
    assembly_format = "$input `:` type($input) `->` type($result) attr-dict"


@irdl_op_definition
class BitcastOp(Conversion):
    name = "tc.bitcast"
    traits = PURE
    assembly_format = "$input `:` type($input) `->` type($result) attr-dict"

    def verify_(self) -> None:
        super().verify_()
        expect(dtype_of(self.input).bits == dtype_of(self.result).bits, "a bitcast keeps the width")


class ArrayQuery(IRDLOperation):
    array = operand_def(ArrayType)
    axis = prop_def(Int)
    result = result_def(scalar_type(i64))

    def __init__(self, array: SSAValue, axis: int) -> None:
        super().__init__(operands=[array], properties={"axis": Int(axis)}, result_types=[scalar_type(i64)])

    def verify_(self) -> None:
        expect(0 <= self.axis.data < array_of(self.array).rank, f"there is no axis {self.axis.data}")


@irdl_op_definition
class ExtentOp(ArrayQuery):
    """The whole array's extent. Axes that share a symbol have the same one."""

    name = "tc.extent"
    traits = PURE
    assembly_format = "$array $axis `:` type($array) attr-dict"


POSITIONS = ("block", "blocks", "thread", "grid", "strip")


@irdl_op_definition
class PositionOp(IRDLOperation):
    """Where the code runs, along an axis: this `block`, the number of `blocks`, this `thread` in its block.

    Until a tile kernel is scheduled, `block` and `blocks` mean its own grid, whose axes are those of its
    partitions (x, y, z if it has none). Afterwards they mean the hardware's, and `grid` gives the former.
    `strip` is the share of the rows that a warp works on, until tiles are lowered.
    """

    name = "tc.position"
    kind = prop_def(Word)
    axis = prop_def(Int)
    result = result_def(scalar_type(i64))
    traits = PURE
    assembly_format = "$kind $axis attr-dict"

    def __init__(self, kind: str, axis: int) -> None:
        super().__init__(properties={"kind": Word(kind), "axis": Int(axis)}, result_types=[scalar_type(i64)])

    @property
    def is_in_grid(self) -> bool:
        """As opposed to within a block."""
        return self.kind.data not in ("thread", "strip")

    def verify_(self) -> None:
        expect_word(self.kind, POSITIONS)


OPS: list[type[Operation]] = [ConstantOp, ApplyOp, CastOp, BitcastOp, ExtentOp, PositionOp]
