"""Counter-based random numbers: Philox 4x32-10 (Salmon et al., 2011), built from elementwise ops."""

import math
from collections.abc import Callable
from functools import partial, reduce
from math import prod
from typing import Any

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.linear_forms import LinearForms
from tilecc.compiler.dialects import tile
from tilecc.compiler.frontend import numbers, shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.intrinsics.tiles import join
from tilecc.compiler.frontend.registry import intrinsic
from tilecc.compiler.frontend.values import Value, mismatch, shape_of
from tilecc.core.dtypes import bool_, f32, i64, u32, u64
from tilecc.core.language import common
from tilecc.core.language import tile as language

_Words = list[SSAValue]

_WORDS = 4
_ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def _expect_integer(value: Any) -> None:
    if not numbers.type_of(value).dtype.is_integer:
        raise mismatch("a seed or an offset must be an integer", value)


def _halves(cx: Context, value: Any, shape: shapes.Shape) -> list[SSAValue]:
    _expect_integer(value)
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


def _polar(cx: Context, first: SSAValue, second: SSAValue) -> tuple[SSAValue, SSAValue]:
    """The radius and the angle of Box-Muller."""
    logarithm = cx.apply("log", cx.apply("sub", 1.0, _uniform(cx, first)))
    return cx.apply("sqrt", cx.apply("mul", logarithm, -2.0)), cx.apply("mul", _uniform(cx, second), math.tau)


@intrinsic(common.randn)
def randn(cx: Context, seed: Any, offset: Any) -> Value:
    radius, angle = _polar(cx, *_philox(cx, seed, offset)[:2])
    return Value(cx.apply("mul", radius, cx.apply("cos", angle)))


def _normals(cx: Context, words: _Words) -> _Words:
    points = _polar(cx, *words[:2]), _polar(cx, *words[2:])
    return [
        cx.apply("mul", radius, cx.apply(side, angle)) for radius, angle in points for side in ("cos", "sin")
    ]


def _stream(
    convert: Callable[[Context, _Words], _Words], cx: Context, seed: Any, offset: Any, shape: Any
) -> Value:
    """Number `n` of a seed's stream comes from word `n % 4` of the counter `n // 4`."""
    shape = shapes.read_shape(shape)
    for value in (seed, offset):
        if shape_of(value):
            raise mismatch("the seed and the offset must be scalars", value, "`tc.rand` takes tiles")
        _expect_integer(value)
    start = numbers.cast(cx, offset, u64)

    def draw(places: SSAValue) -> _Words:
        return convert(cx, _philox(cx, seed, Value(cx.apply("shr", places, 2))))

    *outer, length = (prod(shape),) if all(map(shapes.is_power_of_2, shape)) else shape
    if length % _WORDS:
        places = cx.apply("add", _counting(cx, shape), start)
        return Value(_chosen(cx, draw(places), places))
    firsts = cx.apply("add", cx.apply("mul", _counting(cx, (*outer, length // _WORDS, 1)), _WORDS), start)

    def straddling() -> _Words:
        both = [*draw(firsts), *draw(cx.apply("add", firsts, _WORDS))]
        return [_chosen(cx, both[at : at + _WORDS], start) for at in range(_WORDS)]

    words = cx.branch(_is_aligned(cx, numbers.cast(cx, offset, i64)), lambda: draw(firsts), straddling)
    return Value(shapes.reshape(cx, join(cx, list(words), len(outer) + 1), shape))


def _is_aligned(cx: Context, offset: SSAValue) -> SSAValue:
    """A constant where the offset's form tells, which spares building Philox twice more."""
    terms, constant = LinearForms().of(offset)
    if all(factor % _WORDS == 0 for _, factor in terms):
        return cx.constant(constant % _WORDS == 0, bool_)
    return cx.apply("eq", cx.apply("and", offset, _WORDS - 1), 0)


def _counting(cx: Context, shape: shapes.Shape) -> SSAValue:
    """Each element's row-major index."""
    long = [axis for axis, size in enumerate(shape) if size > 1] or [0]
    terms = (cx.apply("mul", cx.value(tile.ArangeOp(shape, axis)), prod(shape[axis + 1 :])) for axis in long)
    return cx.cast(reduce(partial(cx.apply, "add"), terms), u64)


def _chosen(cx: Context, words: _Words, place: SSAValue) -> SSAValue:
    is_odd, is_late = (cx.apply("ne", cx.apply("and", place, bit), 0) for bit in (1, 2))
    early, late = (cx.apply("select", is_odd, words[at + 1], words[at]) for at in (0, 2))
    return cx.apply("select", is_late, late, early)


intrinsic(language.rand_bits)(partial(_stream, lambda cx, words: words))
intrinsic(language.rand)(partial(_stream, lambda cx, words: [_uniform(cx, word) for word in words]))
intrinsic(language.randn)(partial(_stream, _normals))
