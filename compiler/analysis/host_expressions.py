"""The values of a kernel that the host can compute before a launch."""

from xdsl.ir import BlockArgument, OpResult, SSAValue

from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.types import dtype_of, shape_of
from tilecc.core.manifest import Expression


class DeviceOnly(Exception):
    """The value depends on more than extents, scalar parameters and the grid's size."""


def host_expression(value: SSAValue, kernel: tc.KernelOp, is_size: bool = False) -> Expression:
    """A size must come out on the host just as on the device, and for any grid."""
    names = kernel.settings.parameters

    def expression(value: SSAValue) -> Expression:
        match value.owner:
            case _ if shape_of(value) or (is_size and dtype_of(value).is_float):
                pass
            case _ if isinstance(value, BlockArgument) and value.block is kernel.body.block:
                return "scalar", names[value.index]
            case tc.ConstantOp():
                return "constant", constant_of(value), dtype_of(value).name
            case tc.ExtentOp(array=BlockArgument(index=position), axis=axis):
                return "extent", names[position], axis.data
            case tc.PositionOp(kind=kind, axis=axis) if kind.data == "blocks" and not is_size:
                return "grid", axis.data
            case tc.CastOp(input=operand):
                return "cast", dtype_of(value).name, expression(operand)
            case tc.ApplyOp(function_name=function, inputs=inputs):
                return "apply", function.data, *map(expression, inputs)
            case tc.IfOp(condition=condition, regions=arms) if isinstance(value, OpResult):
                ends = [end for arm in arms if isinstance(end := arm.block.last_op, tc.YieldOp)]
                if len(ends) == 2:
                    choices = (expression(end.values[value.index]) for end in ends)
                    return "apply", "select", expression(condition), *choices
        raise DeviceOnly

    return expression(value)
