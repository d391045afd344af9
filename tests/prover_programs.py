"""Random SIMT kernels that lie close to the border between safe and unsafe."""

from random import Random
from typing import NamedTuple

BLOCKS = (*[(64,)] * 3, (16, 4), (32, 2), (4, 16), (8, 4, 2), (2, 4, 8))
SCALAR_TYPES = ("i64", "i64", "i32", "i8", "u8", "u32", "u64")
HUGE = (2**62, 2**61 + 1, 2**63 - 1, -(2**63), 2**46 + 1, 2**46, 2**32, 2**31 - 1, 0x5851F42D4C957F2D)
IMPORTS = """\
import tilecc as tc
from tilecc import DisjointSlice, Partition, Tensor, f16, f32, i8, i32, i64, simt, tile, u8, u32, u64

M, N = tc.symbols("M N")

"""


class Program(NamedTuple):
    """Its kernel takes `out`, `sink`, 64 integers `x`, 64 floats `w`, and the scalars `n`, `raw` and `f`."""

    source: str
    grid_rank: int
    raw_type: str
    small: frozenset[str]
    """Which of `n` and `raw` it requires to lie from -1 to 5."""
    cluster: int = 1


class Chooser:
    def __init__(self, random):
        self.random = random
        self.raw_type = self.pick(*SCALAR_TYPES)
        self.required = frozenset(self.pick(("n", "raw"), ("n", "raw"), ("n",), ("raw",), (), ()))

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def program(self, decorator, sink, grid_rank, lines):
        arrays = f"out: DisjointSlice[i32, N], sink: {sink}, x: Tensor[i32, 64], w: Tensor[f32, 64]"
        body = [*(f"tc.require(-1 <= {name} <= 5)" for name in sorted(self.required)), "m = i64(raw)", *lines]
        head = [decorator, f"def kernel({arrays}, n: int, raw: {self.raw_type}, f: f32):"]
        return Program(
            "\n".join([IMPORTS, *head, *indented(body), ""]), grid_rank, self.raw_type, self.required
        )

    def integer_of(self, value):
        """A small integer that hangs on a float's last bits, its sign or its being a NaN."""
        return self.pick(
            f"i64({value} < 0.5)", f"i64(1.0 / {value} < 0.0)", f"i64({value} != {value})",
            f"(i64({value}) % 4)", f"i64(tc.bitcast({value}, u32) & 3)", f"i64(tc.bitcast({value}, i32) < 0)",
            f"i64({value} * f + 0.1 > f)",
        )  # fmt: skip


def simt_program(seed):
    return _Writer(Random(seed)).kernel()


class _Writer(Chooser):
    """`u` and the float `g` start out the same for all threads, and `p` and `v` different for each."""

    def __init__(self, random):
        super().__init__(random)
        self.counters, self.loops_made, self.is_in_long_loop = [], 0, False
        self.shape, self.has_floats = self.pick(*BLOCKS), self.chance(0.35)
        self.small = ["m" if name == "raw" else name for name in sorted(self.required)]
        """The scalars that are known, on this path, to be small enough for a loop's bound."""
        # Few patterns to a kernel, so that many kernels are safe.
        self.places = [self.shared_place() for _ in range(2)]
        self.global_places = [self.global_place() for _ in range(random.choice((1, 1, 2)))]
        self.barrier_rate = random.choice((0.2, 0.6, 0.9))
        # Each kernel leans on a few features, so that rare combinations of them come up.
        self.guard_rate, self.spread_rate, self.skip_rate = (self.pick(0, 0.1, 0.4) for _ in range(3))
        self.loop_rate = self.pick(0.15, 0.25, 0.4)
        if not self.required and self.chance(0.8):
            # Little but control flow.
            self.guard_rate = self.spread_rate = self.skip_rate = self.loop_rate = 0.8
        self.is_careful, self.threads_part = self.chance(0.8), False

    def uniform(self):
        if self.has_floats and self.chance(0.3):
            return self.integer_of("g")
        if self.chance(0.1):
            return self.pick("x[b % 64]", "x[u % 64]", "s[u % 4] % 4", "s[0] % 4", "top")
        return self.pick("u", "n", "m", "b", "1", "2", "3", *self.counters * 4)

    def permutation(self):
        shift, gap = self.pick(1, 2, 16, 32, 63), self.pick(1, 4, 31, 32)
        _, height, depth, *_ = *self.shape, 1, 1
        return self.pick(
            *["t"] * 4, "p", "p", "63 - t", f"(t + {shift}) % 64", f"t ^ {gap}", "t // 8 + t % 8 * 8",
            "t * 5 % 64", "t ^ t >> 3", "(t + {uniform}) % 64", "t ^ {uniform} & 63",
            "(t & 31) << 1 | t >> 5", f"tz + {depth} * (ty + {height} * tx)",
            "63 - tx - ty * simt.block_dim.x",
        )  # fmt: skip

    def wrapping(self, place):
        """Huge terms, which may or may not wrap back into a small index."""
        one, other = self.pick(*HUGE), self.pick(*HUGE)
        either = f"({one} if {self.pick('t % 2', 't < 32', 'n > 0')} else {self.pick(other, f'{one} ^ 1')})"
        return self.pick(
            f"({place} + {one}) * {self.pick(2, 4, 8)}", f"{place} * ({one}) % {self.pick(64, 255, 256)}",
            f"({place} * ({one}) + ({other})) >> 56 & 255",
            f"(i64({either}) * 2**{self.pick(2, 18, 32)} + {place}) % 256",
            f"i64({either}) * 2**{self.pick(2, 18, 32)} + {place}", f"({place} + n) - n",
            f"({place} + n) % 64", f"i64(raw + {self.raw_type}({place})) & 255", f"({place} * m) & 255",
            f"(n * m + {place}) % 128", f"abs(n) % 3 + {place}", f"{place} + (n // -1 < 0) * 64",
            f"{place} << m",
        )  # fmt: skip

    def shared_place(self):
        place = f"({self.permutation()})"
        if self.chance(0.15):
            return self.wrapping(place)
        if self.has_floats and self.chance(0.3):
            return self.pick(f"({place} + {{uniform}}) % 64", f"{place} + {self.integer_of('v')} * 64")
        return self.pick(
            *[place] * 5, f"{place} + 64", f"2 * {place}", f"2 * {place} + 1", f"{place} // 2",
            f"{place} + 1",
            *[f"{place} + {{uniform}} % 2 * 64"] * 3, f"{place} + ({{uniform}} + 1) % 2 * 64", f"{place} + u",
            f"{place} + {{uniform}} % 3 * 64", f"{place} * {{uniform}}",
            f"u8({place}) * u8({self.pick(3, 4, 8)})",
            f"i8({place}) + i8(64)", f"min({place}, 62)", f"{place} + 193", "{uniform}", "x[t]",
            f"{place} << ({{uniform}} & 1)", f"{place} // max(n, 1)",
            f"i64(i8({place} + 100)) % 256", "i64(u8(t + 200)) - {offset}", f"{place} | 1 << u % 8",
        )  # fmt: skip

    def global_place(self):
        place = f"({self.permutation()})"
        if self.chance(0.1):
            return f"b * 256 + ({self.wrapping(place)})"
        return self.pick(
            "i", "i", "i + {uniform}", f"b * 64 + {place}", f"b * {self.pick(63, 64, 128)} + {place}",
            "i * n + {uniform}", "i * 8 + {uniform} % 8", "i + {uniform} * 64 * simt.grid_dim.x",
            "i ^ {uniform}", "len(out) - 1 - i", "u8(i)", "u32(i) * 2", "t * simt.grid_dim.x + b",
            "i % max(len(out), 1)", "i // max(n, 1) * m + i % max(n, 1)", "i * (i + 1) // 2 + {uniform}",
            "i * 4 + u", "i * n + u", "b",
        )  # fmt: skip

    def condition(self, is_uniform):
        if self.chance(0.1):
            return f"({self.condition(is_uniform)} {self.pick('and', 'or')} {self.condition(True)})"
        value = self.uniform()
        if self.has_floats and self.chance(0.3):
            return self.pick("{} < 0.5", "not {} >= f", "1.0 / {} < 0.0", "{} == f").format(
                "gv"[not is_uniform]
            )
        if is_uniform:
            return self.pick(
                f"{value} > {self.pick(0, 1, 2)}", f"{value} % 2 == 0", f"{value} == {self.uniform()}",
                f"{value} < {self.pick(1, 2, 3)} * {self.uniform()} - {self.pick(0, 2, 8)}",
            )  # fmt: skip
        return self.pick(
            "t == 0", "t < 32", "t >= 32", f"t < {value}", f"t == {value}", "t % 2 == 0", "i < len(out)",
            "x[t] > 1", "p < 40", "t ^ 1 > t", "t < 64", "i // 64 < n", "i // 32 < n", "total % 2 == 0",
            "tx == 0", "ty == 0", "tz == 0", "ty < 2",
        )  # fmt: skip

    def access(self):
        is_shared = self.chance(0.75)
        pattern = self.pick(*(self.places if is_shared else self.global_places))
        place = pattern.format(uniform=self.uniform(), offset=self.pick(0, 0, 56, 200))
        array = "s" if is_shared else "out"
        return self.pick(
            *[f"{array}[{place}] = t", f"total += {array}[{place}]"] * 3,
            f"{array}[{place}] += 1",
            f"simt.atomic({array}).add({place}, 1)",
        )

    def float_update(self):
        choices = [
            "v = v * f + w[t]",
            "v = -v",
            "g = g * f + 0.1",
            "g = w[u % 64]",
            "v = f32(f16(v)) - g",
            "g = v",
        ]
        if not (self.is_careful and self.threads_part):
            choices += [f"g = simt.warp_{kind}(v)" for kind in ("sum", "max", "min")] + [
                "g = simt.shuffle(v, u)"
            ]
        return self.pick(*choices)

    def update(self):
        if self.has_floats and self.chance(0.5):
            return self.float_update()
        return self.pick(
            "u += 1", "u = 1 - u", "u ^= 1", "u *= 2", "u = (u + 1) % 3", f"u += {self.uniform()}", "u //= 2",
            "p += 64", "p += 1", "p ^= 1", "p = (p + 1) % 64", "p += n", "u, p = p, u", "p = i64(u8(p + 96))",
            "u = simt.shuffle(p, 0)", "p = (p + 3) % 62", "u += x[t] > 1", "u = (u + 1) % 12",
            "p = before", "p = whole - before + t", "u = whole - 95",
        )  # fmt: skip

    def bound(self):
        """Of a loop that must end soon, whatever the scalars are."""
        scalar = self.pick("n", "m")
        clamped = self.pick(*self.small) if self.small else self.pick(f"min({scalar}, 4)", f"{scalar} % 4")
        bound = self.pick(*[clamped] * 9, "2", "3", "4", "x[0]", f"{clamped} + 1")
        if self.chance(self.spread_rate):
            spread = self.pick("t % 3", "t // 32", "tz", *["t"] * 2 * (not self.counters))
            self.is_in_long_loop |= spread == "t"
            return f"{bound} + {spread}"
        return bound

    def loop(self, depth):
        self.loops_made += 1
        was_in_long_loop = self.is_in_long_loop
        k, bound = f"k{self.loops_made}", self.bound()
        if self.chance(0.1):
            limits = self.pick(
                "n", "m, n", "n, n + 3", "0, n, 2**62", "n, m, -1", "t, n, max(m, 1)", "m, 3, n | 1"
            )
            head = [f"made{k} = 0", f"for {k} in range({limits}):"]
            first = [f"made{k} += 1", f"if made{k} > 3:", "    break"]
        elif self.chance(0.7):
            limits = self.pick(
                *[bound] * 6, f"1, {bound}, 2", f"{bound}, 0, -1", "t, 128, 64", self.pick("t, 100, 64", "20")
            )
            steps = f"tc.unroll(range({self.pick(3, 9)}))" if self.chance(0.1) else f"range({limits})"
            head, first = [f"for {k} in {steps}:"], []
        else:
            start, test, step = self.pick(
                ("0", f"< {bound}", "+= 1"), ("1", f"< {bound}", "*= 2"), ("4", "> 0", "//= 2"),
                (bound, "> 0", "-= 1"), (bound, "> 0", ">>= 1"), ("t", "< 128", "+= 64"),
                ("0", f"+ 1 < {bound}", "+= 2"), ("3", "> 0 and x[t] > 0", "-= 1"),
            )  # fmt: skip
            head, first = [f"{k} = {start}", f"while {k} {test}:"], [f"{k} {step}"]
        self.counters.append(k)
        body = [*first, *self.block(depth + 1, self.random.randint(1, 4))]
        self.counters.pop()
        self.is_in_long_loop = was_in_long_loop
        return [*head, *indented(body)]

    def guard(self, depth):
        """Narrows a scalar's range on one path."""
        scalar, low = self.pick("n", "m"), self.pick(-2, 0, 0, 1, 1, 2, 100, 2**31 - 3, 2**63 - 9)
        before = self.small
        self.small = [scalar] * 3 + before if low < 100 else before
        test = self.pick(*[f"{low} < {scalar} < {low + self.pick(3, 8)}"] * 3, f"{scalar} == {low + 1}")
        lines = [f"if {test}:", *indented(self.block(depth + 1, self.pick(1, 1, 2)))]
        self.small = before
        return lines

    def branch(self, depth):
        is_uniform, before = self.chance(0.5), self.threads_part
        lines = [f"if {self.condition(is_uniform)}:"]
        self.threads_part |= not is_uniform
        lines += indented(self.block(depth + 1, self.pick(1, 1, 2)))
        if self.chance(0.3):
            lines += ["else:", *indented(self.block(depth + 1, 1))]
        self.threads_part = before
        return lines

    def statement(self, depth):
        kind = self.random.random()
        if depth < 2 and len(self.small) < 2 and self.chance(self.guard_rate):
            return self.guard(depth)
        may_loop = depth < 3 and len(self.counters) < 2 and not self.is_in_long_loop
        if may_loop and self.chance(self.loop_rate / (1 + 2 * len(self.counters))):
            return self.loop(depth)
        if kind < 0.2 and depth < 3:
            return self.branch(depth)
        if kind < 0.3 and not (self.is_careful and self.threads_part):
            exits = ["break", "continue"] * 2 if self.counters else []
            test = self.condition(self.is_careful or self.chance(0.5))
            return [f"if {test}:", *indented(self.leave(self.pick("return", *exits)))]
        if kind < 0.44:
            return [self.update()]
        if self.is_careful and self.threads_part:
            return [self.access()]
        wait = self.pick(*["simt.barrier()"] * 5, "simt.warp_barrier()")
        if self.counters and self.chance(self.skip_rate):
            return [f"if {self.condition(True)}:", f"    {wait}"]
        lines = [self.access(), wait] if self.chance(self.barrier_rate) else [self.access()]
        return lines[:: self.pick(1, 1, -1)]

    def leave(self, how):
        """Every read flows into `sink`, so that the optimiser keeps it."""
        return ["sink[i] = total", how] if how == "return" else [how]

    def block(self, depth, length):
        return [line for _ in range(length) for line in self.statement(depth)]

    def kernel(self):
        grid_rank = 2 if len(self.shape) > 1 and self.chance(0.2) else 1
        width, height, *_ = *self.shape, 1
        start = [
            "s = simt.shared(256, i32)",
            "tx, ty, tz = simt.thread_idx.x, simt.thread_idx.y, simt.thread_idx.z",
            f"t, b = tx + {width} * (ty + {height} * tz), simt.block_idx.x",
            *["b += simt.block_idx.y * simt.grid_dim.x"] * (grid_rank - 1),
            "i, u, p, total, v = b * 64 + t, 1, t, 0, w[t]",
            "top = simt.block_max(t % 3)",
            "before, whole = simt.block_scan(1 + t % 2), simt.block_sum(1 + t % 2)",
            f"g = simt.block_{self.pick('sum', 'max', 'min')}({self.pick('v', 'v * f')})" * self.has_floats,
            "for first in tc.unroll(range(0, 256, 64)):",
            "    s[first + t] = t % 3",
            "simt.barrier()",
        ]
        lines = [*filter(None, start), *self.block(0, self.random.randint(2, 4)), *self.leave("return")]
        decorator = f"@simt.kernel(block={self.shape}, grid_rank={grid_rank})"
        return self.program(decorator, "DisjointSlice[i64, M]", grid_rank, lines)


def indented(lines):
    return [f"    {line}" for line in lines]
