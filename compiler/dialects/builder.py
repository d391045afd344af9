"""Builds ops at one place, carrying the source location and folding what is constant."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from math import prod
from typing import TypeVar, cast

import numpy as np
from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.dialects import memory, tc
from tilecc.compiler.dialects.attributes import Number
from tilecc.compiler.dialects.constants import constant_of, constants_of, identity_of
from tilecc.compiler.dialects.types import (
    ArrayType,
    array_of,
    common_type,
    dtype_of,
    fragment_type,
    scalar_type,
    size_of,
    with_dtype,
)
from tilecc.core import dtypes
from tilecc.core.dtypes import DType
from tilecc.core.elementwise import FUNCTIONS, Values

Op = TypeVar("Op", bound=Operation)
Operand = SSAValue | Number
"""A plain number takes the dtype of the operands beside it."""


class Builder:
    folds_approximations = False
    """The host's result may not be the GPU's, so only the frontend, which sees each op once, may fold."""

    def __init__(self, block: Block, before: Operation | None = None) -> None:
        self.block, self.anchor = block, before
        self.location: LocationAttr = before.location if before else UnknownLoc()

    @classmethod
    def before(cls, op: Operation) -> "Builder":
        assert op.parent is not None
        return cls(op.parent, op)

    @classmethod
    def after(cls, op: Operation) -> "Builder":
        assert op.parent is not None
        builder = cls(op.parent, op.next_op)
        builder.location = op.location
        return builder

    @classmethod
    def after_value(cls, value: SSAValue) -> "Builder":
        owner = value.owner
        return cls.after(owner) if isinstance(owner, Operation) else cls(owner, owner.first_op)

    @contextmanager
    def inside(self, block: Block, before: Operation | None = None) -> Iterator[Block]:
        saved = self.block, self.anchor
        self.block, self.anchor = block, before
        try:
            yield block
        finally:
            self.block, self.anchor = saved

    def insert(self, op: Op) -> Op:
        op.location = self.location
        if self.anchor is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.anchor)
        return op

    def value(self, op: Operation) -> SSAValue:
        """Inserts an op that has one result."""
        return self.insert(op).results[0]

    def copy(self, ops: Iterable[Operation], names: dict[SSAValue, SSAValue]) -> None:
        """Clones ops, with operands renamed by `names`, to which it adds their results."""
        saved = self.location
        for op in ops:
            self.location = op.location
            self.insert(op.clone(names))
        self.location = saved

    def constant(self, number: Number, type: DType | Attribute) -> SSAValue:
        type = scalar_type(type) if isinstance(type, DType) else type
        dtype = dtype_of(type)
        if dtype is dtypes.f8e8m0 and number == 0 and isinstance(number, int):
            return self._constants(np.zeros(1, dtype.numpy), type)  # Padding, which has no bit set.
        if dtype.is_float:
            return self._constants(dtypes.cast(np.array([number], np.float64), dtype), type)
        return self.value(tc.ConstantOp([bool(number) if dtype is dtypes.bool_ else int(number)], type))

    def constants(self, numbers: Sequence[Number], dtype: DType) -> SSAValue:
        return self._constants(np.array(numbers, dtype.numpy), fragment_type(len(numbers), dtype))

    def _constants(self, values: Values, type: Attribute) -> SSAValue:
        plain = values.astype(np.float64) if dtype_of(type).is_float else values
        return self.value(tc.ConstantOp(plain.tolist(), type))

    def apply(self, function: str, *operands: Operand) -> SSAValue:
        typed = operands[1:] if function == "select" else operands
        dtype = next(dtype_of(operand) for operand in typed if isinstance(operand, SSAValue))
        inputs = [x if isinstance(x, SSAValue) else self.constant(x, dtype) for x in operands]
        row = FUNCTIONS[function]
        may_fold = self.folds_approximations or not row.is_approximate
        if may_fold and all(isinstance(value.owner, tc.ConstantOp) for value in inputs):
            known = [values for value in inputs if (values := constants_of(value)) is not None]
            return self._constants(row.evaluate(dtype, *known), common_type(inputs, row.result_dtype(dtype)))
        return identity_of(function, inputs) or self.value(tc.ApplyOp(function, *inputs))

    def all_of(self, *conditions: SSAValue | None) -> SSAValue | None:
        """The conjunction of masks, where None stands for true."""
        result = None
        for condition in conditions:
            if condition is not None and constant_of(condition) is not True:
                result = condition if result is None else self.apply("and", result, condition)
        return result

    def cast(self, value: SSAValue, dtype: DType) -> SSAValue:
        if dtype_of(value) is dtype:
            return value
        if (known := constants_of(value)) is not None:
            return self._constants(dtypes.cast(known, dtype), with_dtype(value, dtype))
        return self.value(tc.CastOp(value, dtype))

    def bitcast(self, value: SSAValue, dtype: DType) -> SSAValue:
        return value if dtype_of(value) is dtype else self.value(tc.BitcastOp(value, dtype))

    def pick(self, sources: SSAValue | Sequence[SSAValue], indices: Sequence[int]) -> SSAValue:
        if not isinstance(sources, SSAValue):
            return self.value(memory.PickOp(sources, indices))
        if list(indices) == list(range(size_of(sources))):
            return sources
        if (known := constants_of(sources)) is not None:
            chosen = known if len(known) == 1 else known[list(indices)]
            return self._constants(chosen, fragment_type(len(indices), dtype_of(sources)))
        return self.value(memory.PickOp([sources], indices))

    def position(self, kind: str, axis: int = 0) -> SSAValue:
        return self.value(tc.PositionOp(kind, axis))

    def thread_number(self, block: Sequence[int]) -> SSAValue:
        """In a block of this shape, with x fastest."""
        number = self.position("thread", 0)
        for axis in (axis for axis in (1, 2) if block[axis] > 1):
            number = self.apply(
                "add", number, self.apply("mul", self.position("thread", axis), prod(block[:axis]))
            )
        return number

    def extent(self, array: SSAValue, axis: int) -> SSAValue:
        """Asks the first argument that has the axis's symbol, so that equal extents are one value."""
        dim = array_of(array).dims[axis]
        if isinstance(dim, int):
            return self.constant(dim, dtypes.i64)
        if (allocation := memory.allocation_of(array)) is not None:
            return cast(SSAValue, allocation.extents[axis])
        if dim is not None and isinstance(array.owner, Block):
            array = next(arg for arg in array.owner.args if dim in _dims(arg))
            axis = _dims(array).index(dim)
        return self.value(tc.ExtentOp(array, axis))

    def piece_origin(self, array: SSAValue, axis: int, block: SSAValue | None = None) -> SSAValue:
        """Where this block's piece of a partition starts, or that of another position."""
        return array_of(array).piece_origin(
            axis, block or self.position("block", axis), partial(self.apply, "mul")
        )

    def stride(self, array: SSAValue, axis: int) -> SSAValue:
        info = array_of(array)
        if not info.is_global:
            inner = info.dims[axis + 1 :]
            fixed = self.constant(prod(dim for dim in inner if isinstance(dim, int)), dtypes.i64)
            sizes = (self.extent(array, at) for at, dim in enumerate(inner, axis + 1) if dim is None)
            return reduce(partial(self.apply, "mul"), sizes, fixed)
        if info.facts.strides[axis] == "unit":
            return self.constant(1, dtypes.i64)
        return self.value(memory.StrideOp(array, axis))

    def offset(self, array: SSAValue, indices: Sequence[SSAValue]) -> SSAValue:
        """From the array's first element, in elements."""
        terms = [self.apply("mul", index, self.stride(array, axis)) for axis, index in enumerate(indices)]
        return reduce(partial(self.apply, "add"), terms) if terms else self.constant(0, dtypes.i64)

    def branch(
        self,
        condition: SSAValue,
        then: Callable[[], Sequence[SSAValue] | None],
        otherwise: Callable[[], Sequence[SSAValue] | None] = lambda: None,
    ) -> Sequence[SSAValue]:
        """A `tc.if` whose arms the callbacks build; each returns what its arm yields."""
        if (choice := constant_of(condition)) is not None:
            return (then if choice else otherwise)() or ()
        blocks = Block(), Block()
        # The op is placed first, so that the callbacks can see what encloses them.
        placeholder = self.insert(tc.IfOp(condition, [], *blocks))
        for block, build in zip(blocks, (then, otherwise), strict=True):
            with self.inside(block):
                values = build() or ()
                self.insert(tc.YieldOp(*values))
        if not values:
            return ()
        arms = [region.detach_block(0) for region in placeholder.regions]
        self.block.erase_op(placeholder)
        return self.insert(tc.IfOp(condition, [value.type for value in values], *arms)).outputs

    def scope_without_returns(self, ops: Iterable[Operation], label: str) -> None:
        """Moves the rest of a kernel into a `tc.scope`, which its returns then only leave."""
        scope = Block()
        self.insert(tc.ScopeOp([], scope, label))
        for op in ops:
            scope.add_op(op.parent.detach_op(op) if op.parent else op)
        for op in [op for op in scope.walk() if isinstance(op, tc.ReturnOp)]:
            Rewriter.replace_op(op, tc.YieldOp() if op.parent is scope else tc.BreakOp(label))

    def loop(
        self,
        bounds: tuple[SSAValue, SSAValue, SSAValue],
        inits: Sequence[SSAValue],
        body: Callable[[SSAValue, Sequence[SSAValue]], Sequence[SSAValue] | None],
    ) -> Sequence[SSAValue]:
        """A `tc.for` whose body the callback builds from the counter and the carried values."""
        block = Block(arg_types=[value.type for value in (bounds[0], *inits)])
        loop = self.insert(tc.ForOp(*bounds, inits, block))
        with self.inside(block):
            self.insert(tc.YieldOp(*(body(loop.counter, loop.carried) or ())))
        return loop.outputs


def _dims(argument: SSAValue) -> tuple[object, ...]:
    return argument.type.data.dims if isinstance(argument.type, ArrayType) else ()
