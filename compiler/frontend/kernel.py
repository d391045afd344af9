"""Translates one kernel, from its parameters to the finished module."""

import ast
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, SSAValue

from tilecc.compiler.dialects import simt, tc, tile, types
from tilecc.compiler.dialects.locations import location_of, span_of
from tilecc.compiler.dialects.module import set_stage
from tilecc.compiler.frontend import choices, contract, crossings, limits
from tilecc.compiler.frontend.branches import PURE_OPS
from tilecc.compiler.frontend.context import Context, name_value
from tilecc.compiler.frontend.inlining import expect_ordinary, frame_for, read_source
from tilecc.compiler.frontend.intrinsics.scratch import DistributionNeeded
from tilecc.compiler.frontend.names import captured
from tilecc.compiler.frontend.values import ArrayRef, Rejected, Value, retuple
from tilecc.core.definition import (
    ArrayParameter,
    ConstParameter,
    Declared,
    KernelDefinition,
    ScalarParameter,
    TupleParameter,
)
from tilecc.core.dependencies import Dependencies
from tilecc.core.diagnostics import Span
from tilecc.core.dtypes import DType, i64
from tilecc.core.errors import reject
from tilecc.core.language.common import next_power_of_2
from tilecc.core.limits import MAX_PARAMETER_BYTES
from tilecc.core.specialization import Specialization, WholeAxisNeeded

_REMOVABLE = (
    *PURE_OPS,
    tc.PositionOp,
    tc.ExtentOp,
    tc.ChooseOp,
    simt.AllocOp,
    tile.ArangeOp,
    tile.Rearrangement,
    tile.DequantizeOp,
    tile.MmaOp,
)


def translate(definition: KernelDefinition, specialization: Specialization) -> tuple[ModuleOp, Dependencies]:
    """The kernel as source IR, and what it read from Python. Raises `CompileError` or `WholeAxisNeeded`."""
    distributed: set[Span] = set()
    while True:
        try:
            return _Translation(definition, specialization, distributed).run()
        except DistributionNeeded as need:
            distributed |= need.places
        except WholeAxisNeeded as need:
            # A literal extent gives the size here. Any other has to come from the launch.
            found = contract.argument_types(definition, specialization)[need.partition]
            assert isinstance(found, types.ArrayType)
            if not isinstance(extent := found.data.dims[need.axis], int):
                raise
            sizes = {**specialization.whole_axes, (need.partition, need.axis): next_power_of_2(extent)}
            specialization = replace(specialization, whole_axes=sizes)


class _Translation:
    def __init__(self, definition: KernelDefinition, given: Specialization, distributed: set[Span]) -> None:
        self.definition, self.given, self.distributed = definition, given, distributed
        code = definition.function.__code__
        self.header = Span(code.co_filename, code.co_firstlineno, 0, code.co_firstlineno, 0)
        self.context: Context | None = None

    def run(self) -> tuple[ModuleOp, Dependencies]:
        try:
            return self._build()
        except Rejected as error:
            raise reject(error.code, error.message, error.span or self._span(), error.help) from None
        except RecursionError:
            raise reject("E0801", "this code is nested too deeply to translate", self._span()) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # A value reached a handler that had no message for it. The user still gets the line.
            raise reject("E0101", f"this code cannot be translated: {error}", self._span()) from error

    def _span(self) -> Span:
        return self.context.span if self.context else self.header

    def _build(self) -> tuple[ModuleOp, Dependencies]:
        definition, function = self.definition, self.definition.function
        source = read_source(function)
        self.header = source.span(source.node)
        expect_ordinary(function)
        if not isinstance(source.node, ast.FunctionDef):
            raise Rejected("E0101", "a kernel must be written with `def`")
        arguments = contract.argument_types(definition, self.given)
        settings = contract.settings_of(definition, self.given, arguments)
        _check_parameter_space(arguments.values())
        body = Block(arg_types=list(arguments.values()))
        dependencies = Dependencies(definition, self.given.constants)
        cx = self.context = Context(body, frame_for(function, source, source.node), settings, dependencies)
        if definition.track == "simt":
            cx.block_rank = len(contract.block_of(definition, self.given))
            cx.has_cluster, cx.distributed = definition.options.cluster is not None, self.distributed
        self._bind_parameters(cx)
        if cx.execute(source.node.body):
            cx.insert(tc.ReturnOp())
        crossings.require_agreement(cx)
        kernel = tc.KernelOp(definition.name, settings, _assembled(cx))
        kernel.location = location_of(self.header)
        choices.keep_one_name(kernel)
        _check_placement(kernel)
        _check_scratch(kernel)
        module = ModuleOp([kernel])
        set_stage(module, "source")
        return module, dependencies

    def _bind_parameters(self, cx: Context) -> None:
        arguments = dict(zip(cx.settings.parameters, cx.body.args, strict=True))
        variables: dict[str, Any] = {}
        for name, bound in self.given.symbols.items():
            cx.symbols[name] = bound if isinstance(bound, DType) else Value(cx.constant(bound, i64))
        for name, argument in arguments.items():
            name_value(argument, name)
        for parameter in self.definition.parameters:
            if isinstance(parameter, ScalarParameter):
                variables[parameter.name] = Value(arguments[parameter.name], parameter.weak)
            elif isinstance(parameter, ArrayParameter):
                array = arguments.get(parameter.name)
                variables[parameter.name] = None if array is None else _bind_array(cx, parameter, array)
        # A constant may hold a symbol, so these come once the arrays have given each its value.
        for parameter in self.definition.parameters:
            if isinstance(parameter, ConstParameter):
                value = self.given.constants.get(parameter.name, parameter.default)
                if parameter.type is float and type(value) is int:
                    value = float(value)
                variables[parameter.name] = captured(cx, value, parameter.name)
        cx.frame.variables.update(
            {each.name: _gathered(each, variables) for each in self.definition.expanded}
        )


def _gathered(declared: Declared, leaves: dict[str, Any]) -> Any:
    if not isinstance(declared, TupleParameter):
        return leaves[declared.name]
    return retuple(declared.kind or tuple, [_gathered(item, leaves) for item in declared.items])


def _bind_array(cx: Context, parameter: ArrayParameter, argument: SSAValue) -> ArrayRef:
    cx.arrays.append(argument)
    cx.declared_dims[argument] = parameter.dims
    if isinstance(parameter.dtype, str):
        cx.symbols.setdefault(parameter.dtype, types.dtype_of(argument))
    for axis, dim in enumerate(parameter.dims or ()):
        if isinstance(dim, str):
            cx.symbols.setdefault(dim, Value(cx.extent(argument, axis)))
    return ArrayRef((argument,))


def _assembled(cx: Context) -> Block:
    """The prologue and the body as one block, without the values that nothing uses."""
    first = cx.body.first_op
    assert first is not None
    for op in list(cx.prologue.ops):
        cx.body.insert_op_before(cx.prologue.detach_op(op), first)
    for op in reversed(list(cx.body.walk())):
        if isinstance(op, _REMOVABLE) and op.results[0].first_use is None and op.parent is not None:
            op.parent.erase_op(op)
    return cx.body


def _check_parameter_space(arguments: Iterable[Attribute]) -> None:
    """An array takes a word for its address, and two for each axis."""
    size = 8 * sum(1 + 2 * each.data.rank if isinstance(each, types.ArrayType) else 1 for each in arguments)
    if size > MAX_PARAMETER_BYTES:
        raise Rejected(
            "E0801",
            f"the parameters take {size:,} bytes, and at most {MAX_PARAMETER_BYTES:,} fit",
            "pass shorter tuples, in several launches",
        )


def _check_placement(kernel: tc.KernelOp) -> None:
    for op in kernel.walk():
        if isinstance(op, tc.RequireOp) and op.parent_op() is not kernel:
            raise Rejected(
                "E0105", "`tc.require` must stand at the top level of the kernel", span=span_of(op)
            )


def _check_scratch(kernel: tc.KernelOp) -> None:
    room = {"shared": kernel.target.shared_bytes, "local": limits.MAX_LOCAL_BYTES}
    used = dict.fromkeys(room, 0)
    for op in kernel.body.block.ops:
        if isinstance(op, simt.AllocOp):
            array = types.array_of(op.result)
            kind, size = "local" if array.ownership == "local" else "shared", array.static_bytes
            used[kind] += size
            if used[kind] > room[kind]:
                raise Rejected(
                    "E0801",
                    f"the {kind} arrays need {used[kind]:,} bytes, and at most {room[kind]:,} fit",
                    span=span_of(op),
                )
