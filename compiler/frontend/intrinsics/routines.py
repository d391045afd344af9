"""Functions of Python's `math`, written in the kernel language and inlined like a user's helpers."""

import math
from typing import Any

from tilecc.core.dtypes import f32, f64, i64, u64
from tilecc.core.language.common import bitcast, sqrt, where

_EXPONENT_BITS = 0x7FF << 52
_HALF = 1022
"""The biased exponent of an f64 in [0.5, 1)."""


def gcd(*numbers: Any) -> Any:
    a = 0
    for b in numbers:
        while b:
            a, b = b, a % b
    return abs(a)


def lcm(*numbers: Any) -> Any:
    a = 1
    for b in numbers:
        a = a // gcd(a, b) * b if b else b
    return abs(a)


def isqrt(n: Any) -> Any:
    assert n >= 0, "the integer square root of a negative number"
    # The estimate is off by at most one, and the bound keeps its square from wrapping.
    root = min(u64(sqrt(f64(n))), 2**32 - 1)
    root -= root * root > u64(n)
    root += u64(n) - root * root > 2 * root
    return root.astype(n.dtype)


def frexp(x: Any) -> Any:
    wide = f64(x)
    is_subnormal = abs(wide) < 2.0**-1022
    bits = bitcast(where(is_subnormal, wide * 2.0**64, wide), i64)
    exponent = ((bits & _EXPONENT_BITS) >> 52) - where(is_subnormal, _HALF + 64, _HALF)
    fraction = bitcast((bits & ~_EXPONENT_BITS) | (_HALF << 52), f64)
    is_ordinary = (wide != 0) & math.isfinite(wide)
    dtype = x.dtype if x.dtype.is_float else f32
    return where(is_ordinary, fraction, wide).astype(dtype), where(is_ordinary, exponent, 0)


def dist(p: Any, q: Any) -> Any:
    return math.hypot(*[a - b for a, b in zip(p, q, strict=True)])
