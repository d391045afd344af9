"""Counter-based random numbers: Philox 4x32-10 (Salmon et al., 2011), built from elementwise ops."""

import math
from typing import Any

from xdsl.ir import SSAValue

from tilecc.compiler.frontend import numbers, shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.registry import intrinsic
from tilecc.compiler.frontend.values import Value, mismatch, shape_of
from tilecc.core.dtypes import f32, u32, u64
from tilecc.core.language import common

_ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def _halves(cx: Context, value: Any, shape: shapes.Shape) -> list[SSAValue]:
    if not numbers.type_of(value).dtype.is_integer:
        raise mismatch("a seed or an offset must be an integer", value)
    wide = shapes.fit(cx, numbers.cast(cx, value, u64), shape)
    return [cx.cast(wide, u32), cx.cast(cx.apply("shr", wide, 32), u32)]


def _philox(cx: Context, seed: Any, offset: Any) -> list[SSAValue]:
    """The four words for the counter (offset, 0) under the key `seed`."""
    shape = shapes.common_shape([shape_of(seed), shape_of(offset)])
    key = _halves(cx, seed, shape)
    words = [*_halves(cx, offset, shape), cx.constant(0, u32), cx.constant(0, u32)]
    for _ in range(_ROUNDS):
        mixed = []
        for source, half in ((1, 0), (0, 1)):
            word, multiplier = words[2 * source], _MULTIPLIERS[source]
            high = cx.apply("xor", cx.apply("mulhi", word, multiplier), words[2 * half + 1])
            mixed += [cx.apply("xor", high, key[half]), cx.apply("mul", word, multiplier)]
        words = mixed
        key = [cx.apply("add", half, step) for half, step in zip(key, _KEY_STEPS, strict=True)]
    return words


def _uniform(cx: Context, word: SSAValue) -> SSAValue:
    """The top 24 bits, as a multiple of 2^-24 in [0, 1)."""
    return cx.apply("mul", cx.cast(cx.apply("shr", word, 8), f32), 2.0**-24)


@intrinsic(common.rand_bits)
def rand_bits(cx: Context, seed: Any, offset: Any) -> Value:
    return Value(_philox(cx, seed, offset)[0])


@intrinsic(common.rand)
def rand(cx: Context, seed: Any, offset: Any) -> Value:
    return Value(_uniform(cx, _philox(cx, seed, offset)[0]))


@intrinsic(common.randn)
def randn(cx: Context, seed: Any, offset: Any) -> Value:
    """Box-Muller."""
    first, second = (_uniform(cx, word) for word in _philox(cx, seed, offset)[:2])
    radius = cx.apply("sqrt", cx.apply("mul", cx.apply("log", cx.apply("sub", 1.0, first)), -2.0))
    return Value(cx.apply("mul", radius, cx.apply("cos", cx.apply("mul", second, math.tau))))
