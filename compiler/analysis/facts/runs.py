"""The runs of an access: elements of its tile that are neighbours in memory, and may move as one vector."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.accesses import lanes_of
from tilecc.compiler.analysis.boxes import BoxOp, fast_axis
from tilecc.compiler.analysis.facts.fixpoint import Facts, axis_bits
from tilecc.compiler.dialects import memory, tc, tile
from tilecc.compiler.dialects.layout import log2, renaming
from tilecc.compiler.dialects.types import array_of, is_tile, shape_of
from tilecc.core.limits import VECTOR_BYTES
from tilecc.core.targets import Target


def _longest(bits: Sequence[int], holds: Callable[[Sequence[int]], bool]) -> int:
    """The most elements, a power of two, in a run along the first of these bits of which something holds."""
    return 1 << next((count for count in range(len(bits), 0, -1) if holds(bits[:count])), 0)


class Runs:
    def __init__(self, op: tc.AccessOp, facts: Facts, target: Target) -> None:
        self._target = target
        self._op, self._facts, self._array = op, facts, array_of(op.array)
        shape, strides = lanes_of(op), self._array.facts.strides
        self._unit = strides.index("unit") if "unit" in strides else None
        self.axis = fast_axis(self._array, shape) if isinstance(op, BoxOp) else self._gathered_axis(shape)
        self._bits = axis_bits(shape, self.axis)

    def _gathered_axis(self, shape: tuple[int, ...]) -> int:
        """The axis along which the index of neighbours counts up, or else changes, or else the last."""
        long = [axis for axis, size in enumerate(shape) if size > 1] or [len(shape) - 1]
        steps = () if self._unit is None else self._facts.pattern(self._op.indices[self._unit]).steps
        if not steps:
            return long[-1]
        firsts = {axis: steps[axis_bits(shape, axis)[0]] for axis in long}
        return max(long, key=lambda axis: (firsts[axis] == 1, firsts[axis] != 0, axis))

    def run_width(self) -> int:
        return _longest(self._bits[: log2(VECTOR_BYTES // self._array.dtype.itemsize)], self._is_vector)

    def vector_width(self) -> int:
        op, run = self._op, self.run_width()
        if isinstance(op, tc.AtomicOp) and not self._array.is_global:
            return 1
        if isinstance(op, tc.AtomicOp):
            return min(run, memory.atomic_width(self._target, op.kind.data, op.order.data, self._array.dtype))
        return run

    def _is_vector(self, bits: Sequence[int]) -> bool:
        array, is_box, width = self._array, isinstance(self._op, BoxOp), 1 << len(bits)
        if not array.facts.aligned or self._unit is None or (is_box and self._unit != self.axis):
            return False
        for axis, index in enumerate(map(self._facts.pattern, self._op.indices)):
            if axis == self._unit:
                fits = index.multiple >= width if is_box else index.is_aligned_run(bits)
            else:
                is_aligned = array.facts.strides[axis] == "aligned" or array.dims[axis] == 1
                fits = is_aligned and index.is_constant(bits)
            if not fits:
                return False
        return True

    def mask_width(self) -> int:
        """A mask that is constant along the whole axis counts as constant over any vector."""
        mask = self._op.mask
        width = _longest(self._bits, lambda bits: mask is None or self._facts.pattern(mask).is_constant(bits))
        return max(width, VECTOR_BYTES) if width == 1 << len(self._bits) else width

    def prefix_width(self) -> int:
        """Over how long a run the mask lets through only some first elements, as an upper bound does."""
        mask = self._op.mask
        return _longest(self._bits[:4], lambda bits: mask is None or self._falls(mask, bits, 16))

    def _falls(self, mask: SSAValue, bits: Sequence[int], depth: int) -> bool:
        op, pattern = mask.owner, self._facts.pattern
        if pattern(mask).is_constant(bits):
            return True
        if isinstance(op, tile.ReshapeOp):
            return self._falls(op.input, bits, depth)
        if isinstance(op, tile.BroadcastOp) and is_tile(op.input):
            names = renaming(shape_of(op.result), shape_of(op.input))
            kept = [log2(names[1 << bit]) for bit in bits if 1 << bit in names]
            return len(kept) == len(bits) and self._falls(op.input, kept, depth)
        if not isinstance(op, tc.ApplyOp) or not depth:
            return False
        name = op.function_name.data
        if name in ("and", "or"):
            return all(self._falls(side, bits, depth - 1) for side in op.inputs)
        if name not in ("lt", "le", "gt", "ge"):
            return False
        lesser, greater = op.inputs if name in ("lt", "le") else op.inputs[::-1]
        return pattern(lesser).is_aligned_run(bits) and pattern(greater).is_constant(bits)
