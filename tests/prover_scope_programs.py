"""Random SIMT kernels that exchange values at every scope, by elements and by tiles.

An exchange usually gets barriers as wide as it needs, and conditions on which that many threads agree.
"""

from math import prod
from random import Random

from prover_programs import Chooser, indented

BLOCKS = ((64,), (64,), (32,), (96,), (16, 4), (24,))
THREAD = 1


def scope_program(seed):
    return _Writer(Random(seed)).kernel()


class _Writer(Chooser):
    """A scope is a number of threads, with any grid counting as larger than its cluster."""

    def __init__(self, random):
        super().__init__(random)
        self.shape, self.cluster = self.pick(*BLOCKS), self.pick(1, 1, 2, 2, 3, 4)
        self.block = prod(self.shape)
        self.peers, self.grid = self.block * self.cluster, self.block * 8
        widths = [width for width in (2, 4, 8, 16, 32) if self.block % width == 0 and width < self.block]
        self.widths = sorted(random.sample(widths, 2))
        wider = [self.block] * 2 + [self.peers] * 2 * (self.cluster > 1) + [self.grid] * self.pick(0, 2)
        self.scopes = [*self.widths, *wider]
        self.has_tiles = self.block % 32 == 0 and self.chance(0.5)
        self.slip_rate, self.names, self.counters = self.pick(0.04, 0.1, 0.2, 0.35), 0, []

    def meant(self, scope):
        return self.pick(THREAD, *self.scopes) if self.chance(self.slip_rate) else scope

    def fresh(self):
        self.names += 1
        return f"a{self.names}"

    def barrier(self, scope):
        scope = self.meant(scope)
        if scope < self.block:
            return [f"simt.warp_barrier(width={scope})"] * (scope > THREAD)
        kind = "" if scope == self.block else "grid_" if scope == self.grid else "cluster_"
        return [f"simt.{kind}barrier()"]

    def agreed(self, scope):
        """A small natural number that is the same throughout the scope."""
        scope = self.meant(scope)
        forms = ["n % 3", "x[3] % 3", *(f"{counter} % 2" for counter in self.counters)]
        if scope == self.grid:
            return self.pick(*forms, "out[0] % 2")
        forms += [f"g // {scope} % 2", f"x[g // {scope} % 64] % 3", f"out[g // {scope} * {scope} % 71] % 2"]
        if scope == self.block:
            forms += ["simt.block_max(v) % 3", "s[0] % 2"]
            forms += [
                "tile.sum(s.load_tile((0,), (16,))) % 2",
                "tile.max(x.load_at((b,), (8,))) % 2",
            ] * self.has_tiles
        elif scope > self.block:
            forms += ["s.of_block(0)[1] % 2"]
        elif scope > THREAD:
            forms += [f"simt.warp_{kind}(v, width={scope}) % 3" for kind in ("sum", "min")]
            forms += [f"simt.shuffle(v, n, width={scope}) % 2", f"i64(simt.any(v % 2 == 0, width={scope}))"]
            forms += [f"tc.popcount(simt.ballot(v % 3 == 0, width={scope})) % 2"]
        return self.pick(*forms)

    def element(self, array, scope, is_own):
        """The thread's own, or that of another in its scope."""
        if scope == self.grid:
            return "out[g]" if is_own else self.pick("out[(g + 1) % size]", "out[size - 1 - g]", "out[t]")
        step = self.pick("1", "3", str(scope // 2), "n", *self.counters)
        other = (
            "g"
            if is_own
            else self.pick(f"g // {scope} * {scope} + (g + {step}) % {scope}", f"g - g % {scope}")
        )
        if array == "out":
            return f"out[{other}]"
        if scope > self.block:
            return f"s.of_block(({other}) // {self.block} % {self.cluster})[({other}) % {self.block}]"
        return "s[t]" if is_own else f"s[({other}) % {self.block}]"

    def box(self, array, scope, is_own):
        """An array, and where a tile of 32 elements starts in it."""
        shift = self.pick(
            "0",
            "0",
            str(self.block - 32),
            f"{self.agreed(self.block)} * {(self.block - 32) // 2}" if self.block > 32 else "0",
        )
        rank = "b" if is_own or scope == self.block else f"b - b % {self.cluster} + (b + 1) % {self.cluster}"
        if scope == self.grid and not is_own:
            rank = "(b + 1) % simt.grid_dim.x"
        if array == "out":
            return "out", f"({rank}) * {self.block} + {shift}"
        return "s" if rank == "b" else f"s.of_block(({rank}) % {self.cluster})", shift

    def write(self, array, scope):
        if self.has_tiles and scope >= self.block and self.chance(0.5):
            (target, start), value = (
                self.box(array, scope, not self.chance(0.2)),
                f"held + i32({self.agreed(self.block)})",
            )
            spread = self.pick("31 - tile.arange(32)", "tile.arange(32) ^ 5", "tile.arange(32) * 3 % 32")
            return [
                self.pick(
                    f"{target}.store_at(({start},), {value})",
                    f"{target}.scatter(({start} + ({spread}),), {value})",
                    f"simt.atomic({target}).add_at(({start},), {value})",
                )
            ]
        if scope < self.block and self.chance(0.3):
            flag, votes = self.fresh(), self.fresh()
            rank = f"tc.popcount({votes} & (1 << t % {scope}) - 1)"
            place = f"{'t' if array == 's' else 'g'} - t % {scope} + {rank}"
            width = self.pick(*self.widths) if self.chance(self.slip_rate) else scope
            return [
                f"{flag} = x[(t + n) % 64] > 1",
                f"{votes} = simt.ballot({flag}, width={width})",
                f"if {flag}:",
                f"    {array}[{place}] = i32(v)",
            ]
        target = self.element(array, scope, not self.chance(self.slip_rate))
        if self.chance(0.2):
            name, _, index = self.element(array, scope, is_own=False)[:-1].partition("[")
            return [f"simt.atomic({name}).add({index}, 1)"]
        return [f"{target} = i32(v)"]

    def read(self, array, scope):
        if self.has_tiles and scope >= self.block and self.chance(0.5):
            target, start = self.box(array, scope, is_own=False)
            loads = (
                f"{target}.load_at(({start},), (32,))",
                f"{target}.gather(({start} + tile.arange(32) // 2,))",
            )
            return [f"held = held + {self.pick(*loads)}", *["v += tile.max(held)"] * self.chance(0.5)]
        return [f"v += {self.element(array, scope, is_own=False)}"]

    def exchange(self, scope):
        array = "out" if scope == self.grid else self.pick("s", "s", "out")
        steps = [self.write(array, scope), self.read(array, scope)][:: self.pick(1, 1, -1)]
        return [*steps[0], *self.barrier(scope), *steps[1], *self.barrier(scope)]

    def collective(self, scope):
        width = self.pick(*(width for width in self.widths if width <= max(scope, self.widths[0])))
        mode, amount = self.pick("", "_xor", "_up", "_down"), self.pick("1", "n", "t", "5")
        calls = f"shuffle{mode}(v, {amount}", "warp_max(v", "match_any(v % 3", "ballot(v % 2 == 1"
        return [f"v += simt.{self.pick(*calls)}, width={width})"]

    def statements(self, scope, depth):
        """None needs more threads than those of the scope."""
        form = self.pick("exchange", "exchange", "collective", *["if", "for", "while"] * (depth > 0))
        if form in ("exchange", "collective"):
            return getattr(self, form)(scope)
        header, counter = f"if {self.agreed(scope)} != 1:", self.fresh()
        if form != "if":
            bound = self.pick("2", "18", f"{self.agreed(scope)} + 1")
            header = f"for {counter} in range({bound}):" if form == "for" else f"while {counter} < {bound}:"
        self.counters += [counter] * (form != "if")
        body = [line for _ in range(self.pick(1, 1, 2)) for line in self.statements(scope, depth - 1)]
        if form != "if" and self.chance(0.3):
            body += [f"if {self.agreed(scope)} == 1:", f"    {self.pick('break', 'break', 'return')}"]
        self.counters = [other for other in self.counters if other != counter]
        if form == "while":
            return [f"{counter} = 0", header, *indented([*body, f"{counter} += 1"])]
        return [header, *indented(body)]

    def kernel(self):
        size = self.pick(str(self.block), str(self.block), f"{self.block} + n % 5")
        t = "simt.thread_idx.x" + f" + simt.thread_idx.y * {self.shape[0]}" * (len(self.shape) > 1)
        lines = [
            f"s, t, b = simt.shared({size}, i32), {t}, simt.block_idx.x",
            f"g, size, v = b * {self.block} + t, simt.grid_dim.x * {self.block}, i64(x[t % 64] + b)",
            *["held = tile.arange(32).astype(i32)"] * self.has_tiles,
            "s[t] = i32(t)",
            f"simt.{'cluster_' * (self.cluster > 1)}barrier()",
        ]
        scopes = [self.pick(*self.scopes) for _ in range(self.pick(1, 2, 2, 3))]
        for earlier, scope in zip([THREAD, *scopes], scopes, strict=False):
            lines += self.barrier(scope) if THREAD < earlier < scope else []
            lines += self.statements(scope, self.pick(0, 1, 1, 2))
        lines += ["v += tile.sum(held)"] * self.has_tiles + ["if g < len(sink):", "    sink[g] = v"]
        decorator = (
            f"@simt.kernel(block={self.shape}, grid_rank=1{f', cluster={self.cluster}' * (self.cluster > 1)})"
        )
        return self.program(decorator, "DisjointSlice[i64, M]", 1, lines)._replace(cluster=self.cluster)
