"""The operands of a product that are packed, or have a scale for each run of k."""

from typing import Any, NamedTuple

from tilecc.compiler.dialects import tile, types
from tilecc.compiler.frontend import shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.values import Rejected, Value, mismatch, shape_of
from tilecc.core.dtypes import DType, PackedKind, bf16, f8e4m3, f32, f64, i8

_SIGNIFICANT_BITS = {"f8e8m0": 0, "f4e2m1": 2, "f8e5m2": 3, "f8e4m3": 4, "bf16": 8, "f16": 11}
"""What each adds to those of a product. The others count as all their bits."""
_BF16_BITS, _TF32_BITS = 8, 11


def read_kind(given: Any, name: str = "kind") -> PackedKind:
    if not isinstance(given, PackedKind):
        raise mismatch(f"`{name}` must be `tc.i4`, `tc.u4` or `tc.f4e2m1`", given)
    return given


class Operand(NamedTuple):
    name: str
    value: Value
    kind: PackedKind | None
    scales: Value | None

    @staticmethod
    def read(name: str, value: Value, kind: Any, scales: Any) -> "Operand":
        if kind is not None and not types.dtype_of(value.ssa).is_integer:
            raise mismatch(f"with `kind_{name}`, `{name}` is a tile of integers", value)
        if scales is not None and not (shape_of(scales) and types.dtype_of(scales.ssa).is_float):
            advice = "if they are E8M0 codes in bytes, use `tc.bitcast(scales, tc.f8e8m0)`"
            raise mismatch(f"`scale_{name}` must be a tile of floats", scales, advice)
        return Operand(name, value, None if kind is None else read_kind(kind, f"kind_{name}"), scales)

    @property
    def numbers(self) -> DType | PackedKind:
        return self.kind or types.dtype_of(self.value.ssa)

    @property
    def factors(self) -> list[DType | PackedKind]:
        return [self.numbers, *([types.dtype_of(self.scales.ssa)] if self.scales else [])]

    @property
    def significant_bits(self) -> int:
        return sum(_SIGNIFICANT_BITS.get(each.name, each.bits) for each in self.factors)

    def dequantize(self, cx: Context, dtype: DType) -> Value:
        shape = self.value.shape
        axis = max(len(shape) - (1 if self.name == "a" else 2), 0)
        count = types.dtype_of(self.value.ssa).bits // self.kind.bits if self.kind else 1
        shape = shapes.checked(types.resized(shape, axis, shape[axis] * count))
        scales = shapes.fill(cx, self.scales.ssa, self._scale_shape(shape, axis)) if self.scales else None
        return Value(
            cx.value(
                tile.DequantizeOp(self.value.ssa, scales, self.kind, axis, types.tile_type(shape, dtype))
            )
        )

    def _scale_shape(self, shape: shapes.Shape, axis: int) -> shapes.Shape:
        given = shape_of(self.scales)
        runs = given[axis] if len(given) == len(shape) else 0
        wanted = types.resized(shape, axis, runs)
        if not runs or shape[axis] % runs or any(a not in (1, b) for a, b in zip(given, wanted, strict=True)):
            sizes = ", ".join("runs" if at == axis else str(size) for at, size in enumerate(shape))
            raise Rejected(
                "E0205",
                f"`scale_{self.name}` has shape {given}, and `{self.name}` holds numbers of shape {shape}",
                f"give it the shape ({sizes}), with a number of runs that divides {shape[axis]}",
            )
        return wanted


def dequantize(cx: Context, a: Operand, b: Operand) -> tuple[Value, Value, bool]:
    """Both in the narrowest dtype that has bits enough for them, or else f32, and whether tf32 has."""
    if a.scales is None and b.scales is None:
        dtype = _unscaled_dtype(a.numbers, b.numbers)
        left, right = (each.dequantize(cx, dtype) if each.kind else each.value for each in (a, b))
        return left, right, False
    bits = max(a.significant_bits, b.significant_bits)
    dtype = f64 if f64 in (*a.factors, *b.factors) else bf16 if bits <= _BF16_BITS else f32
    return a.dequantize(cx, dtype), b.dequantize(cx, dtype), _BF16_BITS < bits <= _TF32_BITS


def _unscaled_dtype(*sides: DType | PackedKind) -> DType:
    """What a packed operand becomes."""
    plain = next((side for side in sides if isinstance(side, DType)), i8)
    if plain.is_float:
        return plain if plain.bits > 8 else f8e4m3
    if any(side.name == "f4e2m1" for side in sides):
        return (
            f8e4m3
            if all(isinstance(side, PackedKind) for side in sides)
            else bf16
            if plain.bits <= 8
            else f32
        )
    return i8
