"""A generated kernel with its arguments, and the arithmetic that both tracks' writers share.

Unless a program `is_inexact`, its floats only ever hold integers that their dtype represents exactly. So no
order of summation and no fused multiply-add changes a result, and devices are compared with no tolerance.
"""

import math
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from tilecc.core.dtypes import DTYPES

EXACT = {"f32": 1 << 24, "f16": 2048, "bf16": 256, "f64": 1 << 24, "f8e4m3": 16, "f8e5m2": 8}
"""Each float dtype holds every integer up to here."""
FLOATS = ["f32", "f16", "bf16", "f64"]
INTEGERS = ["i32", "i64", "u8", "i8", "u32", "i16", "u16", "u64"]
NUMBERS = ["f32", "i32", "f32", "f16", *FLOATS, *INTEGERS]
SMALL = 7
LAYOUTS = ["padded", "dense", "padded columns", "columns", "shifted", "stepped", "reversed"]
WILD = ["inexact", "mixed", "zeros", "inexact", "nans"]
"""What an array of floats may hold, other than small integers."""


def _wild_floats(rng, dtype, shape, kind):
    unsigned = f"u{dtype.itemsize}"
    signs = rng.integers(0, 2, shape).astype(unsigned) << dtype.bits - 1
    payloads = (1 << dtype.bits - 1) - 1 - rng.integers(0, 8, shape).astype(unsigned)
    inexact = dtype(rng.standard_normal(shape) * rng.choice([1, 1, 30], shape)).view(unsigned)
    anything = rng.integers(0, 1 << dtype.bits, shape, unsigned)
    infinities = signs | dtype(np.inf).view(unsigned)
    choices = {
        "inexact": [inexact],
        "zeros": [signs],
        "nans": [signs | payloads, inexact],
        "mixed": [*[inexact] * 4, signs, signs | payloads, infinities, signs + 3, anything],
    }[kind]
    return np.choose(rng.integers(0, len(choices), shape), choices).view(dtype.numpy)


@dataclass(frozen=True)
class Array:
    name: str
    ownership: str
    dtype: str
    shape: tuple
    layout: str = "dense"
    data: str | None = None
    """One of `WILD`."""
    same_along: int | None = None
    """The result may differ between devices, but not along this axis."""

    def make(self):
        """The array, and the buffer around it, which no kernel may change."""
        by_columns = self.layout.endswith("columns")
        *outer, length = self.shape[::-1] if by_columns else self.shape
        room = {"dense": length, "columns": length, "stepped": 2 * length}.get(
            self.layout, length // 16 * 16 + 16
        )
        rng, dtype = np.random.default_rng(list(self.name.encode())), DTYPES[self.dtype]
        low, high = (-SMALL, SMALL) if dtype.is_float else dtype.limits
        buffer = rng.integers(
            low, high, (*outer, room), "i8" if dtype.is_float else dtype.numpy, endpoint=True
        )
        if not dtype.is_float:
            # Half the integers are small, so that comparisons, shifts and divisions have something to do.
            buffer = np.where(rng.random(buffer.shape) < 0.5, buffer, buffer % 11 - 3 * dtype.is_signed)
        buffer = (
            _wild_floats(rng, dtype, buffer.shape, self.data) if self.data else buffer.astype(dtype.numpy)
        )
        cut = {"shifted": slice(1, length + 1), "stepped": slice(None, None, 2)}.get(
            self.layout, slice(length)
        )
        view = buffer[..., cut][::-1] if self.layout == "reversed" else buffer[..., cut]
        return view.T if by_columns else view, buffer

    @property
    def parameter(self):
        return f"{self.name}: {self.ownership}[{', '.join([self.dtype, *['int'] * len(self.shape)])}]"


@dataclass(frozen=True)
class Program:
    track: str
    options: dict
    grid: tuple
    arrays: tuple
    scalar: int
    """The value of the run-time parameter `n`."""
    body: str
    scalars: tuple = ()
    """The (name, dtype, value) of each further parameter."""
    is_inexact: bool = False
    as_tiles: "Program | None" = None
    """One with the same results, for NumPy to run in its place."""

    @property
    def values(self):
        return self.scalar, *(value for _, _, value in self.scalars)

    @property
    def piece(self):
        """With a whole axis rounded up."""
        sizes = zip(self.options["tile"], self.arrays[0].shape, strict=True)
        return tuple(size or 1 << (extent - 1).bit_length() for size, extent in sizes)

    @property
    def source(self):
        options = ", ".join(f"{name}={value}" for name, value in self.options.items())
        scalars = (f"{name}: {dtype}" for name, dtype, _ in self.scalars)
        parameters = ", ".join([*(array.parameter for array in self.arrays), "n: int", *scalars])
        return f"@{self.track}.kernel({options})\ndef kernel({parameters}):\n{self.body}"

    def __repr__(self):
        arrays = "".join(
            f"# {array.name}: {array.shape}, {array.layout}, {array.data}\n" for array in self.arrays
        )
        return f"\n{self.source}{arrays}# scalars = {self.values}, grid = {self.grid}\n"

    def _repr_pretty_(self, printer, is_cycle):
        printer.text(repr(self))


@dataclass(frozen=True)
class Value:
    text: str
    dtype: str
    bound: int = SMALL
    """The greatest magnitude of a float."""
    shape: tuple = ()

    def __str__(self):
        return self.text


@dataclass
class Writer:
    """Of each set of choices, the first is the simplest, which is what shrinking moves towards."""

    draw: object
    lines: list = field(default_factory=list)
    arrays: list = field(default_factory=list)
    scope: list = field(default_factory=list)
    counters: list = field(default_factory=list)
    scalars: list = field(default_factory=list)
    indent: int = 1
    names: int = 0

    def choose(self, options):
        return options[self.number(0, len(options) - 1)]

    def number(self, low, high):
        return self.draw(low, high)

    def chance(self, one_in):
        return self.number(1, one_in) == one_in

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def write(self, line):
        self.lines.append("    " * self.indent + line + "\n")

    @contextmanager
    def nested(self, header, counter=None):
        self.write(header)
        saved = self.scope, self.counters
        self.scope, self.counters = [*self.scope], [*self.counters, *filter(None, [counter])]
        self.indent += 1
        yield
        self.indent -= 1
        self.scope, self.counters = saved

    def array(self, ownership, dtype, shape, layouts=LAYOUTS, data=None, same_along=None):
        self.arrays.append(
            Array(self.fresh("x"), ownership, dtype, shape, self.choose(layouts), data, same_along)
        )
        return self.arrays[-1].name

    def scalar_parameter(self, dtype):
        """Most often at an edge of its type."""
        if dtype in EXACT:
            choices = [0.3, 7.0, -0.0, 0.0, -41.0, 6e4, 1e-7, math.inf, math.nan]
        else:
            low, high = DTYPES[dtype].limits
            choices = [
                3,
                high,
                low,
                high - 1,
                low + 1,
                high // 2 + 1,
                0,
                max(low, -1),
                self.number(low, high),
            ]
        self.scalars.append((self.fresh("p"), dtype, self.choose(choices)))
        return self.scalars[-1][0]

    def program(self, track, options, grid, is_inexact=False):
        arrays, body = tuple(self.arrays), "".join(self.lines)
        scalar = self.number(0, 5)
        # A piece with a product stays in one block.
        if track == "tile" and " @ " not in body and "tile.mma(" not in body and self.chance(4):
            options = options | {"cluster": self.choose([2, 4, 8])}
        return Program(track, options, grid, arrays, scalar, body, tuple(self.scalars), is_inexact)

    def within(self, value, bound):
        """The value, folded into a small range if it is a float that may pass `bound`."""
        if value.dtype not in EXACT or value.bound <= bound:
            return value
        return Value(f"{value.dtype}(i32({value}) % 15 - 7)", value.dtype, SMALL, value.shape)

    def cast(self, value, dtype):
        if value.dtype == dtype:
            return value
        text, bound = value.text, value.bound
        if dtype in EXACT and (value.dtype not in EXACT or bound > EXACT[dtype]):
            text, bound = f"i32({value}) % 15 - 7", SMALL
        elif dtype not in EXACT and value.dtype in EXACT:
            text = f"i32({value})"
        return Value(f"{dtype}({text})", dtype, bound, value.shape)

    def binary(self, a, b, divides_by_zero):
        """Of two values of one dtype."""
        forms = ["{} + {}", "{} - {}", "{} * {}", "tc.maximum({}, {})", "tc.minimum({}, {})", "abs({}) - {}"]
        if a.dtype not in EXACT:
            divisor = "{}" if divides_by_zero else "({} | 1)"
            forms += ["{} ^ {}", "{} & ~{}", "{} | {}", "{} << {}", "{} >> {}", "{} >> ({} & 7)"]
            forms += [f"{{}} // {divisor}", f"{{}} % {divisor}"]
            constant = self.choose([3, 1, 2, 7, 16, 100])
            forms += [f"{{}} {operator} {constant} + {{}}" for operator in ("//", "%", "*")]
            return Value(f"({self.choose(forms).format(a, b)})", a.dtype)
        form = self.choose(forms)
        bound = a.bound * b.bound if "*" in form else a.bound + b.bound
        if bound > EXACT[a.dtype]:
            a, b, bound = self.within(a, SMALL), self.within(b, SMALL), SMALL * SMALL
        return Value(f"({form.format(a, b)})", a.dtype, bound)

    def comparison(self, a, b):
        return f"({a} {self.choose(['<', '>=', '!=', '==', '>', '<='])} {b})"
