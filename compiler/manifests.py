"""Reads a kernel's manifest off its IR, so that nothing the IR assumes can be left out."""

from dataclasses import replace
from typing import Any, cast

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.analysis.footprint import shared_arrays
from tilecc.compiler.analysis.host_expressions import DeviceOnly, host_expression
from tilecc.compiler.backend.abi import entry_name, overlaps_previous, slots_of, tensor_maps_of
from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import ArrayType, array_of, dtype_of
from tilecc.core.definition import Ownership
from tilecc.core.errors import reject
from tilecc.core.manifest import (
    COUNTERS,
    ArrayArgument,
    CheckSite,
    Manifest,
    Requirement,
    ScalarArgument,
    SizedArray,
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
        cooperative=settings.cooperative,
        sized_arrays=tuple(_sized_array(op, kernel) for op in find(kernel, simt.AllocOp) if op.sizes),
        cluster=settings.cluster,
        shared_bytes=sum(shared_arrays(kernel).values()),
    )


def lowered_manifest(source: Manifest, kernel: tc.KernelOp) -> Manifest:
    settings = kernel.settings
    return replace(
        source,
        block=settings.block,
        declared_block=source.block if source.track == "simt" and source.block != settings.block else None,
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
    span = span_of(op)
    try:
        return Requirement(host_expression(op.condition, kernel), op.text.data, span.line if span else 0)
    except DeviceOnly:
        raise reject(
            "E0105",
            "the host cannot evaluate this requirement",
            span,
            help="use only shapes, scalar parameters, the grid's size and arithmetic on them",
        ) from None


def _sized_array(op: simt.AllocOp, kernel: tc.KernelOp) -> SizedArray:
    sizes = tuple(host_expression(size, kernel, is_size=True) for size in op.sizes)
    return SizedArray(op.array_name.data, array_of(op.result).unit_bytes, sizes)
