"""Chained products of 192 rows, which three warp groups may share, and near misses in which the rows meet."""

from fuzz.programs import Writer

ROWS = 192
LAYOUTS = ["padded"] * 12 + ["padded columns", "shifted"]
APART = [
    "{} + rows % 5",
    "tc.where(places <= rows + n, {}, 1.0)",
    "{0} - tile.max({0}, axis=1, keepdims=True)",
    "{} + bias",
    "({}.T + 1).T",
    "tile.flip({}, 1)",
    "tile.cumsum(f32(i32({}) % 3), axis=1)",
]
MEETING = [
    "{0} - tile.max({0}, axis=0, keepdims=True)",
    "tile.flip({}, 0)",
    "{0} + {0}[:1, :]",
    "tile.cat([{0}[64:, :], {0}[:64, :]], 0)",
    "tile.flip({0}.reshape(96, -1), 1).reshape({0}.shape)",
]


class StripWriter(Writer):
    def tensor(self, *shape):
        return self.array("Tensor", "f16", shape, LAYOUTS)

    def step(self, keys, width, depth):
        """Scores of the rows against so many keys, which weigh as many values."""
        length = 3 * keys - self.choose([0, 7])
        left = (
            "queries"
            if not self.chance(4)
            else f"{self.tensor(self.height, 96)}.load_tile((i, j % 2), {(ROWS, depth)})"
        )
        left += " * f16(j)" * self.chance(6)
        self.write(f"places = j * {keys} + tile.arange({keys})[None, :]")
        self.write(
            f"scores = tile.mma({left}, {self.tensor(length, depth)}.load_tile((j, 0), {(keys, depth)}).T)"
        )
        for _ in range(self.number(0, 2)):
            self.write(f"scores = {self.choose(MEETING if self.chance(8) else APART).format('scores')}")
        if self.chance(2):
            self.write(f"peak = tile.max(scores, axis=1, keepdims=True) > {self.choose([0, 1e6, 700])}")
            self.write("moved = tc.where(peak, offset + 1, offset)")
            self.write("sums, offset = sums * tc.exp2(offset - moved), moved")
        values = f"{self.tensor(length, width)}.load_tile((j, 0), {(keys, width)})"
        self.write(f"sums = tile.mma(f16(i32(scores) % 15 - 7), {values}, sums)")

    def finish(self, out, width):
        if self.chance(4):
            totals = self.array("DisjointSlice", "f32", (self.height, 1), LAYOUTS)
            self.write(f"{totals}.store_tile({out}.index, tile.sum(sums, axis=1, keepdims=True))")
        if self.chance(6):
            counts = self.array("Atomic", "f32", (ROWS, width), LAYOUTS)
            self.write(
                self.choose([f"{counts}.add_tile((0, 0), f32(i32(sums) % 5))", f"{counts}.add((0, 0), 1.0)"])
            )
        self.write(f"{out}.store(sums{f' + {out}.load()' * self.chance(10)})")
        if self.chance(10):
            self.write(f"{out}.store_at((50, 0), tile.zeros((32, {width}), f32))")


def strip_programs(draw):
    writer = StripWriter(draw)
    keys, width, depth = (writer.choose(sizes) for sizes in ([32, 96, 64, 48], [16, 96, 64], [16, 48, 32]))
    blocks = writer.choose([1, 2, 3])
    writer.height = blocks * ROWS - writer.choose([0, 5, 130])
    out = writer.array("Partition", "f32", (writer.height, width), LAYOUTS)
    writer.write(
        f"i, sums, offset = {out}.index[0], tile.zeros({(ROWS, width)}, f32), tile.zeros(({ROWS}, 1), f32)"
    )
    writer.write(f"rows = i * {ROWS} + tile.arange({ROWS})[:, None]")
    writer.write(f"bias = f32({writer.tensor(writer.height, 1)}.gather((rows, 0), pad=0))")
    writer.write(f"queries = {writer.tensor(writer.height, depth)}.load_tile((i, 0), {(ROWS, depth)})")
    if writer.chance(4):
        writer.write("queries = queries + 1")
    if writer.chance(8):
        with writer.nested("if i == 1:"):
            writer.write("return")
    with writer.nested(f"for j in range({writer.choose([3, 'n', 'i + 1'])}):"):
        if writer.chance(10):
            with writer.nested("if i + j == 2:"):
                writer.write(writer.choose(["continue", "break", "return"]))
        writer.step(keys, width, depth)
    writer.finish(out, width)
    options = {"tile": (ROWS, width), "stages": writer.choose([None, None, 1, 2])}
    return writer.program("tile", options, (blocks, 1))
