"""Large products of every kind of operand, in loops that a multiplier warp may take, and in near misses."""

from fuzz.programs import Writer

LAYOUTS = ["padded"] * 6 + ["padded columns", "shifted"]
PLAIN = ["f16", "bf16", "f32", "i8"]
SCALED = ["f4e2m1", "f8e4m3", "f4e2m1", "f8e5m2", "f4e2m1", "bf16", "i4"]
AS_THEY_LIE = [["f4e2m1"], ["f8e4m3", "f8e5m2"]]
"""Tensor cores scale any two of one list with no conversion."""
SCALE_WAYS = ["box"] * 8 + ["half", "wide", "first", "carried", "masked", "gather", "reduced", "added"]


class ProductWriter(Writer):
    def operand(self, numbers, index, size, k):
        """Of [row or column, k]."""
        is_packed = numbers in ("f4e2m1", "i4")
        shape = self.extents[index], self.length >> is_packed
        array = self.array("Tensor", "u8" if is_packed else numbers, shape, self.layouts)
        return f"{array}.load_tile(({index}, {k}), {(size, self.depth >> is_packed)})", is_packed

    def scales(self, index, size, k, run):
        """As loaded, or on one of the ways by which a scaler warp can, or cannot, make them."""
        runs = self.depth // run
        way = self.choose(SCALE_WAYS)
        shape = self.extents[index], -(-self.length // run)
        array = self.array("Tensor", "u8", shape, [*LAYOUTS, "padded columns", "dense"])
        box = f"{array}.load_tile(({index}, {k}), {(size, runs)})"
        rows = f"({index} * {size} + tile.arange({size}))[:, None]"
        if way in ("half", "wide"):
            both, width = self.fresh("both"), 2 * runs if way == "half" else max(2 * runs, 16)
            self.write(f"{both} = {array}.load_tile(({index}, {k} // 2), {(size, width)})")
            box = f"tc.where({k} % 2 == 0, {both}[:, :{runs}], {both}[:, {runs}:{2 * runs}])"
        elif way in ("first", "carried"):
            held = self.fresh("held")
            self.write_before_loop(f"{held} = {array}.load_tile(({index}, 0), {(size, runs)})")
            if way == "carried":
                self.write(f"{held} = {held} ^ {box}")
            box = held
        elif way == "gather":
            box = f"{array}.gather(({rows}, {k} * {runs} + tile.arange({runs})[None, :]), pad=0)"
        elif way == "masked":
            box = f"tc.where({rows} % 3 == 0, 1, {box})"
        elif way == "reduced":
            box = f"({box} ^ tile.max({box}, axis=0, keepdims=True))"
        elif way == "added":
            self.write(f"{(held := self.fresh('held'))} = {box}")
            self.write(f"result += f32(tile.max({held} % 4))")
            box = held
        return f"f8e8m0({box} % 2 + 1)"

    def product(self, total, k):
        run, options, sides = self.choose(self.runs), [], []
        # Another kind of instruction may add onto the same sums.
        plain = self.choose(PLAIN[:3]) if self.wide == "f32" and self.chance(5) else self.plain
        for name, index, size, view in zip("ab", "ij", self.piece, ("", ".T"), strict=True):
            numbers = plain or self.choose(self.scaled)
            text, is_packed = self.operand(numbers, index, size, k)
            sides.append(text + view)
            options += [f"kind_{name}=tc.{numbers}"] * is_packed
            if not plain and (name == "b" or not self.chance(4)):
                options.append(f"scale_{name}={self.scales(index, size, k, run)}{view}")
        if plain and plain == self.plain and self.chance(4):
            sides[0] = self.stationary
        options += ['precision="tf32"'] * (plain == "f32")
        self.write(f"{total} = tile.mma({', '.join([*sides, total, *options])})")

    def write_before_loop(self, line):
        at, indent = self.loop_start
        self.lines.insert(at, "    " * indent + line + "\n")

    def loop(self, totals):
        k, steps = self.fresh("k"), -(-self.length // self.depth)
        self.loop_start = len(self.lines), self.indent
        with self.nested(f"for {k} in range({self.choose([steps, steps, 'n', 'i', 'j % 2 * 3'])}):"):
            if self.chance(12):
                with self.nested(f"if {k} + i == 2:"):
                    self.write(self.choose(["continue", "break", "return"]))
            for _ in range(self.choose([1, 1, 2])):
                self.product(self.choose(totals), k)
            if self.chance(8):
                self.write(f"{totals[0]} = -{totals[0]}")

    def sums(self):
        totals = [self.fresh("total") for _ in range(self.choose([1, 1, 2]))]
        for total in totals:
            self.write(f"{total} = tile.zeros({self.piece}, {self.wide})" + " + 1" * self.chance(5))
        self.loop(totals)
        self.write(f"result += {' - '.join(totals)}")


def product_programs(draw):
    writer = ProductWriter(draw)
    writer.piece = writer.choose([(128, 16), (64, 64), (128, 64), (32, 128), (256, 32), (128, 128), (64, 8)])
    writer.plain = writer.choose([None, *PLAIN, None])
    writer.depth = writer.choose([32, 64] if writer.plain else [64, 128, 32, 256])
    writer.layouts, writer.scaled, writer.runs = LAYOUTS, SCALED, [32, 32, 16, writer.depth]
    return _finish(writer)


def scaled_programs(draw):
    """With operands that leave it to the scales, and to the loop, whether a multiplier takes them."""
    writer = ProductWriter(draw)
    writer.piece = writer.choose([(128, 16), (128, 64), (32, 128), (256, 32), (128, 128), (128, 256)])
    writer.plain, writer.layouts, writer.scaled = None, ["padded"], writer.choose(AS_THEY_LIE)
    is_packed = "f4e2m1" in writer.scaled
    writer.depth = writer.choose([64, 128, 32, 256]) << is_packed
    writer.runs = [writer.choose([32, 16 if is_packed else 32, writer.depth])]
    return _finish(writer)


def _finish(writer):
    rows, columns = writer.piece
    writer.length = writer.choose([1, 2, 3]) * writer.depth - writer.choose([0, 0, 16])
    writer.wide, grid = (
        "i32" if writer.plain == "i8" else "f32",
        writer.choose([(1, 1), (2, 1), (3, 2), (2, 4)]),
    )
    shape = grid[0] * rows - writer.choose([0, 5]), grid[1] * columns - writer.choose([0, 4])
    writer.extents, out = (
        dict(zip("ij", shape, strict=True)),
        writer.array("Partition", writer.wide, shape, LAYOUTS),
    )
    writer.write(f"(i, j), result = {out}.index, tile.zeros({writer.piece}, {writer.wide})")
    if writer.plain:
        writer.stationary = writer.fresh("rows")
        writer.write(f"{writer.stationary} = {writer.operand(writer.plain, 'i', rows, 0)[0]}")
    for _ in range(writer.choose([1, 1, 2])):
        if header := writer.choose([None, None, None, "if j != 1:", "for _ in range(n % 3):"]):
            with writer.nested(header):
                writer.sums()
        else:
            writer.sums()
        if writer.chance(8):
            with writer.nested("if i == 1:"):
                writer.write("return")
    writer.write(f"{out}.store(result)")
    options = {"warps": writer.choose([None, None, 4, 8, 16]), "stages": writer.choose([None, None, 1, 2])}
    return writer.program("tile", {"tile": writer.piece, **options}, grid)
