"""Random SIMT kernels that lie close to the border between safe and unsafe."""

from random import Random

LARGEST_SCALAR = 5
HEAD = f"""\
import tilecc as tc
from tilecc import DisjointSlice, Tensor, i8, i32, i64, simt, u8, u32

M, N = tc.symbols("M N")


@simt.kernel(block=64)
def kernel(out: DisjointSlice[i32, N], sink: DisjointSlice[i64, M], x: Tensor[i32, 64], n: int, m: int):
    tc.require(-1 <= n <= {LARGEST_SCALAR} and -1 <= m <= {LARGEST_SCALAR})
    s = simt.shared(256, i32)
    t, b, i = simt.thread_idx.x, simt.block_idx.x, simt.index()
    u, p, total = 1, t, 0
    # Block collectives come first: `sim` sees the barriers inside them, which would hide races.
    top, before, whole = simt.block_max(t % 3), simt.block_scan(1 + t % 2), simt.block_sum(1 + t % 2)
    for first in tc.unroll(range(0, 256, 64)):
        s[first + t] = t % 3
    simt.barrier()
"""


def program(seed):
    return HEAD + "".join(f"    {line}\n" for line in _Writer(Random(seed)).kernel())


class _Writer:
    """`u` starts out the same for all threads and `p` different for each; the statements may change both."""

    def __init__(self, random):
        self.random, self.counters, self.loops_made = random, [], 0
        # Few patterns to a kernel, so that many kernels are safe.
        self.places = [self.shared_place() for _ in range(2)]
        self.global_places = [self.global_place() for _ in range(random.choice((1, 1, 2)))]
        self.barrier_rate = random.choice((0.2, 0.6, 0.9))
        self.is_careful, self.threads_part = self.chance(0.8), False

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def uniform(self):
        if self.chance(0.1):
            return self.pick("x[b % 64]", "x[u % 64]", "s[u % 4] % 4", "s[0] % 4", "top")
        return self.pick("u", "n", "m", "b", "1", "2", "3", *self.counters * 4)

    def permutation(self):
        shift, gap = self.pick(1, 2, 16, 32, 63), self.pick(1, 4, 31, 32)
        return self.pick(
            *["t"] * 4, "p", "p", "63 - t", f"(t + {shift}) % 64", f"t ^ {gap}", "t // 8 + t % 8 * 8",
            "t * 5 % 64", "t ^ t >> 3", "(t + {uniform}) % 64", "t ^ {uniform} & 63",
            "(t & 31) << 1 | t >> 5",
        )  # fmt: skip

    def shared_place(self):
        place = f"({self.permutation()})"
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
        return self.pick(
            "i", "i", "i + {uniform}", f"b * 64 + {place}", f"b * {self.pick(63, 64, 128)} + {place}",
            "i * n + {uniform}", "i * 8 + {uniform} % 8", "i + {uniform} * simt.grid_size()", "i ^ {uniform}",
            "len(out) - 1 - i", "u8(i)", "u32(i) * 2", "t * simt.grid_dim.x + b", "i % max(len(out), 1)",
            "i // max(n, 1) * m + i % max(n, 1)", "i * (i + 1) // 2 + {uniform}", "i * 4 + u", "i * n + u",
        )  # fmt: skip

    def condition(self, is_uniform):
        if self.chance(0.1):
            return f"({self.condition(is_uniform)} {self.pick('and', 'or')} {self.condition(True)})"
        value = self.uniform()
        if is_uniform:
            return self.pick(
                f"{value} > {self.pick(0, 1, 2)}", f"{value} % 2 == 0", f"{value} == {self.uniform()}"
            )
        return self.pick(
            "t == 0", "t < 32", "t >= 32", f"t < {value}", f"t == {value}", "t % 2 == 0", "i < len(out)",
            "x[t] > 1", "p < 40", "t ^ 1 > t", "t < 64", "i // 64 < n", "i // 32 < n", "total % 2 == 0",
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

    def update(self):
        return self.pick(
            "u += 1", "u = 1 - u", "u ^= 1", "u *= 2", "u = (u + 1) % 3", f"u += {self.uniform()}", "u //= 2",
            "p += 64", "p += 1", "p ^= 1", "p = (p + 1) % 64", "p += n", "u, p = p, u", "p = i64(u8(p + 96))",
            "u = simt.shuffle(p, 0)", "p = (p + 3) % 62", "u += x[t] > 1", "u = (u + 1) % 12",
            "p = before", "p = whole - before + t", "u = whole - 95",
        )  # fmt: skip

    def loop(self, depth):
        self.loops_made += 1
        k, bound = f"k{self.loops_made}", self.pick("n", "m", "n", "2", "3", "4", "x[0]", "n + 1")
        if self.chance(0.6):
            limits = self.pick(
                *[bound] * 6, f"1, {bound}, 2", f"{bound}, 0, -1", "t, 128, 64", self.pick("t, 100, 64", "20")
            )
            head, first = [f"for {k} in range({limits}):"], []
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
        return [*head, *_indented(body)]

    def branch(self, depth):
        is_uniform, before = self.chance(0.5), self.threads_part
        lines = [f"if {self.condition(is_uniform)}:"]
        self.threads_part |= not is_uniform
        lines += _indented(self.block(depth + 1, self.pick(1, 1, 2)))
        if self.chance(0.3):
            lines += ["else:", *_indented(self.block(depth + 1, 1))]
        self.threads_part = before
        return lines

    def statement(self, depth):
        kind = self.random.random()
        if kind < 0.25 and depth < 3 and len(self.counters) < 2:
            return self.loop(depth)
        if kind < 0.4 and depth < 3:
            return self.branch(depth)
        if kind < 0.48 and not (self.is_careful and self.threads_part):
            exits = ["break", "continue"] * 2 if self.counters else []
            test = self.condition(self.is_careful or self.chance(0.5))
            return [f"if {test}:", *_indented(self.leave(self.pick("return", *exits)))]
        if kind < 0.58:
            return [self.update()]
        if self.is_careful and self.threads_part:
            return [self.access()]
        wait = self.pick(*["simt.barrier()"] * 5, "simt.warp_barrier()")
        lines = [self.access(), wait] if self.chance(self.barrier_rate) else [self.access()]
        return lines[:: self.pick(1, 1, -1)]

    def leave(self, how):
        """Every read flows into `sink`, so that the optimiser keeps it."""
        return ["sink[i] = total", how] if how == "return" else [how]

    def block(self, depth, length):
        return [line for _ in range(length) for line in self.statement(depth)]

    def kernel(self):
        return [*self.block(0, self.random.randint(2, 4)), *self.leave("return")]


def _indented(lines):
    return [f"    {line}" for line in lines]
