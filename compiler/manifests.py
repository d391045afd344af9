"""Reads a kernel's manifest off its IR, so that nothing the IR assumes can be left out."""

from dataclasses import replace
from typing import Any, cast

from xdsl.ir import BlockArgument, OpResult, SSAValue

from tilecc.compiler.backend.abi import entry_name, overlaps_previous, slots_of, tensor_maps_of
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import ArrayType, dtype_of, shape_of
from tilecc.core.definition import Ownership
from tilecc.core.errors import reject
from tilecc.core.manifest import (
    COUNTERS,
    ArrayArgument,
    CheckSite,
    Expression,
    Manifest,
    Requirement,
    ScalarArgument,
)


def source_manifest(kernel: tc.KernelOp) -> Manifest:
    settings = kernel.settings
    arguments = map(_argument, settings.parameters, kernel.body.block.args)
    return Manifest(
        name=kernel.kernel_name.data,
        track=settings.track,
        arguments=tuple(argument for argument in arguments if argument.name != COUNTERS),
        grid_rank=settings.grid_rank,
        block=settings.block,
        compact=settings.compact,
        requirements=tuple(_requirement(op, kernel) for op in kernel.walk() if isinstance(op, tc.RequireOp)),
        checks=tuple(_site(op) for op in kernel.walk() if isinstance(op, tc.CheckOp)),
        budgets=settings.budgets,
        counters=settings.counters,
    )


def lowered_manifest(source: Manifest, kernel: tc.KernelOp) -> Manifest:
    settings = kernel.settings
    return replace(
        source,
        block=settings.block,
        arch=settings.arch,
        entry=entry_name(source.name),
        slots=slots_of(kernel),
        tensor_maps=tensor_maps_of(kernel),
        shared_bytes=settings.shared_bytes,
        schedule="spanning" if kernel.span > 1 else settings.schedule,
        cluster=settings.cluster,
        overlaps_previous=overlaps_previous(kernel),
    )


def _argument(name: str, value: SSAValue) -> ArrayArgument | ScalarArgument:
    if not isinstance(value.type, ArrayType):
        return ScalarArgument(name, dtype_of(value))
    array = value.type.data
    ownership = cast(Ownership, array.ownership)
    return ArrayArgument(
        name, ownership, array.facts, array.dims, array.piece, array.whole_axes, array.guarantee
    )


def _site(op: tc.CheckOp) -> CheckSite:
    span = span_of(op)
    kind: Any = op.kind.data
    place = (span.file, span.line) if span else ("", 0)
    return CheckSite(kind, op.message.data, *place, shows_values=kind == "assert" and bool(op.details))


def _requirement(op: tc.RequireOp, kernel: tc.KernelOp) -> Requirement:
    names, span = kernel.settings.parameters, span_of(op)

    def expression(value: SSAValue) -> Expression:
        match value.owner:
            case _ if shape_of(value):
                pass
            case _ if isinstance(value, BlockArgument) and value.block is kernel.body.block:
                return "scalar", names[value.index]
            case tc.ConstantOp():
                return "constant", constant_of(value), dtype_of(value).name
            case tc.ExtentOp(array=BlockArgument(index=position), axis=axis):
                return "extent", names[position], axis.data
            case tc.PositionOp(kind=kind, axis=axis) if kind.data == "blocks":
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
        raise reject(
            "E0105",
            "the host cannot evaluate this requirement",
            span,
            help="use only shapes, scalar parameters, the grid's size and arithmetic on them",
        )

    return Requirement(expression(op.condition), op.text.data, span.line if span else 0)
