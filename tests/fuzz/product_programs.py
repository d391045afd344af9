"""Large products of every kind of operand, in loops that a multiplier warp may take, and in near misses."""

from fuzz.programs import Writer

LAYOUTS = ["padded"] * 6 + ["padded columns", "shifted"]
PLAIN = ["f16", "bf16", "f32", "i8"]
SCALED = ["f4e2m1", "f8e4m3", "f4e2m1", "f8e5m2", "f4e2m1", "bf16", "i4"]


class ProductWriter(Writer):
    def operand(self, numbers, index, size, k):
        """Of [row or column, k]."""
        is_packed = numbers in ("f4e2m1", "i4")
        shape = self.extents[index], self.length >> is_packed
        array = self.array("Tensor", "u8" if is_packed else numbers, shape, LAYOUTS)
        return f"{array}.load_tile(({index}, {k}), {(size, self.depth >> is_packed)})", is_packed

    def scales(self, index, size, k, run):
        array = self.array("Tensor", "u8", (self.extents[index], -(-self.length // run)), LAYOUTS)
        return f"f8e8m0({array}.load_tile(({index}, {k}), {(size, self.depth // run)}) % 2 + 1)"

    def product(self, total, k):
        run, options, sides = self.choose([32, 32, 16, self.depth]), [], []
        # Another kind of instruction may add onto the same sums.
        plain = self.choose(PLAIN[:3]) if self.wide == "f32" and self.chance(5) else self.plain
        for name, index, size, view in zip("ab", "ij", self.piece, ("", ".T"), strict=True):
            numbers = plain or self.choose(SCALED)
            text, is_packed = self.operand(numbers, index, size, k)
            sides.append(text + view)
            options += [f"kind_{name}=tc.{numbers}"] * is_packed
            if not plain and (name == "b" or not self.chance(4)):
                options.append(f"scale_{name}={self.scales(index, size, k, run)}{view}")
        if plain and plain == self.plain and self.chance(4):
            sides[0] = self.stationary
        options += ['precision="tf32"'] * (plain == "f32")
        self.write(f"{total} = tile.mma({', '.join([*sides, total, *options])})")

    def loop(self, totals):
        k, steps = self.fresh("k"), -(-self.length // self.depth)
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
    rows, columns = writer.choose([(128, 16), (64, 64), (128, 64), (32, 128), (256, 32), (128, 128), (64, 8)])
    writer.piece, writer.plain = (rows, columns), writer.choose([None, *PLAIN, None])
    writer.depth = writer.choose([32, 64] if writer.plain else [64, 128, 32, 256])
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
