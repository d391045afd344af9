"""Random SIMT kernels in which a tile steers a barrier, each with whether its threads may disagree on it.

`sim` cannot be their judge: it stops at a race under `unsafe`, and takes one array for a whole tile.
"""

from random import Random

from prover_programs import IMPORTS, Chooser, indented

ARRAYS = 12
"""More than are tried in turn."""


def steering_program(seed):
    """The source, and whether it has to be refused."""
    return _Writer(Random(seed)).kernel()


class _Writer(Chooser):
    def load(self, array):
        return self.pick(
            f"{array}.load_tile((0,), (32,))", f"{array}.load_at((n % 2,), (32,))",
            f"{array}.gather((tile.arange(32) // 2,))", f"{array}[1:].load_tile((0,), (32,))",
        )  # fmt: skip

    def chosen(self, differs):
        own = self.pick("simt.warp_idx", "t", "x[t]", "t // 63", "simt.warp_max(t)")
        agreed = self.pick("n", "simt.block_idx.x", "x[3]", "simt.block_max(t)")
        return [f"a = {self.load(f'xs[({own if differs else agreed}) % {ARRAYS}]')}"]

    def shared(self, differs):
        if not differs:
            return ["s[t] = i32(t)", "simt.barrier()", f"a = {self.load('s')}"]
        write, read = self.pick("s[t % 32] = i32(t)", "s[t] = i32(t)"), f"a = {self.load('s')}"
        waiver = 'with tc.unsafe("any value will do"):'
        return [waiver, *indented([write]), *self.pick([read], indented([read]))]

    def step(self):
        """Each keeps something of `a` in it."""
        return self.pick(
            ["a = a * 3 + clean"], ["a = tc.where(a > 1, clean, -clean)"], ["a = tile.cumsum(a)"],
            ["a = a[::-1]"], ["a = a.reshape(4, 8).T.reshape(32)"], ["a = tile.cat((a[16:], clean[:16]))"],
            ["a = i32(f32(a) * 0.5)"], ["a = tile.sort(a)"],
            ["a = clean + tile.sum(a.reshape(2, 16), axis=0)[3]"],
            ["if n > 2:", "    a = clean"], ["b = clean", "for _ in range(n):", "    b += a", "a = b"],
            ["b = clean", "for _ in range(n):", "    a, b = b, a"],
        )  # fmt: skip

    def kernel(self):
        source, differs = self.pick(self.chosen, self.shared, self.shared), self.chance(0.6)
        steps = [line for _ in range(self.pick(0, 1, 2, 3)) for line in self.step()]
        scalar = self.pick("tile.sum(a)", "tile.max(a)", "tile.argmax(a)", "a[5]", "tile.sum(i32(a > 0))")
        lines = [
            "s, t, clean = simt.shared(64, i32), simt.thread_idx.x, x.load_tile((0,), (32,))",
            *source(differs),
            *steps,
            self.pick(f"if {scalar} > 0:", f"for _ in range({scalar} % 3):"),
            "    simt.barrier()",
        ]
        head = f"def kernel(x: Tensor[i32, 64], xs: tuple[(Tensor[i32, 64],) * {ARRAYS}], n: int):"
        return "\n".join([IMPORTS, "@simt.kernel(block=64)", head, *indented(lines), ""]), differs
