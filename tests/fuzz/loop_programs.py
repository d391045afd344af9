"""Writes tile kernels whose loops the pipeliner takes apart: loads of every kind, round any products.

Operands stay below 16 and depths below 65, so that every sum is exact, in tf32 too.
"""

from fuzz.programs import Writer

PIECES = [(64, 32), (64, 64), (128, 32), (128, 32), (16, 64), (32, 32), (8, 64)]
PLAIN_PIECES = [*PIECES[:4] * 2, (64, 48), (64, 96), (128, 80), (96, 64)]
"""The last are split, and one `wgmma` may compute their parts."""
DEPTH = 32
BOXES = 4
"""In each array, one under another."""
ALIGNED = [*["padded"] * 24, "padded columns", "shifted"]
BOUNDS = ["4", "n", "n", "1, n", "n - 1, -1, -1", "0, 7, n + 1", "5, n, -2", "i + 2", "5, 0, -1 - n"]
HIGHEST = 2**63 - 1
EXTREME_BOUNDS = [
    f"{HIGHEST} - n, {HIGHEST}",
    f"{-HIGHEST} + n, {HIGHEST}, {2**62 + 1}",
    f"{HIGHEST} - n, {-HIGHEST}, {-(2**62) - 1} - n",
    f"{-HIGHEST} + n, {-HIGHEST}, -1",
]


class LoopWriter(Writer):
    def start(self):
        self.is_plain = self.chance(2)
        """It keeps mostly to what `wgmma` and TMA take, or few loops would be rotated."""
        self.rows, self.columns = self.piece = self.choose(PLAIN_PIECES if self.is_plain else PIECES)
        self.warps = self.choose([None, 8, 8, 4] if self.is_plain else [None, None, None, 4, 4, 8, 2, 16, 1])
        self.grid = self.choose([1, 1, 2]), 1
        shape = self.grid[0] * self.rows - self.choose([0, 3]), self.columns
        self.out = self.array("Partition", "f32", shape, ALIGNED)
        self.log = self.array("DisjointSlice", "f32", (*self.grid, *self.piece), ALIGNED)
        self.table = self.array("Tensor", "i32", (256,), ["dense"])
        self.dtype = "f32" if self.is_unusual(3) else self.choose(["f16", "bf16"])
        self.precision = ", precision='tf32'" * (self.dtype == "f32" and not self.chance(4))
        self.write(f"(i, j), offset = {self.out}.index, n % 2")
        for name in ("acc", "other"):
            self.write(f"{name} = tile.zeros({self.piece}, f32)")
        self.write(f"q = {self.operand(self.piece)}")

    def is_unusual(self, one_in):
        return self.chance(one_in * 6 if self.is_plain else one_in)

    def position(self):
        step = self.choose([*self.counters[-1:] * 3, *self.counters, "i"])
        entry = f"{self.table}[{step} % 256]"
        forms = [f"{step} % 5", f"{step} % 4", f"{step} % 3 + i", "offset", f"{entry} % 5"]
        return self.choose([*forms, f"{self.table}[{entry} % 256] % 4", f"{step} % 5 - 1"])

    def load(self, shape, dtype):
        if self.chance(3):
            return f"{self.upright_load(shape[::-1], dtype)}.T"
        return self.upright_load(shape, dtype)

    def upright_load(self, shape, dtype):
        rows, columns = shape
        extents = BOXES * rows - self.choose([0, 3]), columns - self.choose([0, 0, 0, 8, 3]) * (columns > 8)
        layouts = ["padded columns", "shifted"] if self.is_unusual(8) else ["padded"]
        array, at = self.array("Tensor", dtype, extents, layouts), self.position()
        lane, across = f"tile.arange({rows})[:, None]", f"tile.arange({columns})[None, :]"
        masks = [
            f"({at}) * {rows} + {lane} < n * {rows - 5}",
            f"{lane} % 3 != 1",
            f"{at} != 1",
            f"{across} < 16",
        ]
        mask = f", mask={self.choose(masks)}" if self.is_unusual(3) else ""
        pad = ", pad=2" if self.is_unusual(4) else ""
        if not self.is_unusual(3):
            return f"{array}.load_tile(({at}, 0), {shape}{mask}{pad})"
        listed = f"{self.table}.load_tile(({at},), ({rows},))[:, None]"
        chosen = self.choose([f"{listed} % {extents[0] + 2}", listed, f"({at}) * {rows // 2} + {lane} * 2"])
        return f"{array}.gather(({chosen}, {across}){mask}{pad or ', pad=0'})"

    def operand(self, shape):
        form = self.choose(["converted", "scaled", "unpacked"]) if self.is_unusual(2) else "plain"
        if form == "converted":
            return f"{self.dtype}({self.load(shape, self.choose(['f32', 'bf16', 'f16']))})"
        if form == "unpacked":
            return f"{self.dtype}(({self.load(shape, 'u8')} >> {self.choose([4, 5])}) & 7) - 3"
        if form == "scaled":
            scales = self.array("Tensor", "i32", (BOXES, shape[1]), ALIGNED)
            signs = f"{scales}.load_tile(({self.position()}, 0), (1, {shape[1]})) % 3 - 1"
            return f"{self.load(shape, self.dtype)} * {self.dtype}({signs})"
        return self.load(shape, self.dtype)

    def named(self, text):
        self.write(f"{(name := self.fresh('v'))} = {text}")
        return name

    def total(self):
        return self.choose(["acc", "acc", "other"])

    def update(self, total, operator, value):
        """Not in place, as NumPy would then change the other total too, if that is the same tile."""
        self.write(f"{total} = {total} {operator} {value}")

    def mma(self, a, b, onto):
        return f"tile.mma({a}, {b}, {onto}{self.precision})"

    def accumulate(self, depth):
        a, b = self.operand((self.rows, DEPTH)), self.operand((DEPTH, self.columns))
        total = self.total()
        self.write(f"{total} = {self.mma(a, b, total)}")

    def scale_product(self, depth):
        a, b = self.operand((self.rows, DEPTH)), self.operand((DEPTH, self.columns))
        self.update(
            self.total(), "+", f"{self.mma(a, b, f'tile.zeros({self.piece}, f32)')} * f32(offset - 1)"
        )

    def attend(self, depth):
        """A product of a product, perhaps with one operand for both."""
        shape = DEPTH, self.columns
        keys = self.named(self.operand(shape))
        scores = self.named(self.mma("q", f"{keys}.T", f"tile.zeros({self.rows, DEPTH}, f32)"))
        if self.chance(3):
            scores = self.named(
                f"{scores} - tile.max({scores}, axis={self.choose([1, 1, 0])}, keepdims=True)"
            )
        weights = self.named(f"{self.dtype}(i32({scores}) % 3 - 1)")
        if self.chance(8):
            with self.nested(f"if {self.position()} == 1:"):
                self.store(0)
                self.write(f"{weights} = -{weights}")
            self.store(0)
        for _ in range(self.choose([1, 1, 2])):
            total = self.total()
            if self.chance(2):
                self.update(total, "*", f"f32(i32(tile.sum({scores}, axis=1, keepdims=True)) % 2 * 2 - 1)")
            values = keys if self.chance(3) else self.operand(shape)
            self.write(f"{total} = {self.mma(weights, values, total)}")

    def stream(self, depth):
        values = self.named(f"f32({self.load(self.piece, self.choose([self.dtype, 'f32']))})")
        forms = [
            "{0}",
            "{0} * {0}",
            "tile.sum({0}, axis=1, keepdims=True)",
            "tile.max({0}, axis=0, keepdims=True)",
        ]
        self.update(self.total(), "+", self.choose(forms).format(values))

    def store(self, depth):
        value = self.choose(["acc", "other", f"tile.zeros({self.piece}, f32) + f32({self.position()})"])
        self.write(f"{self.log}.store_at((i, j, 0, 0), ({value})[None, None])")

    def read_back(self, depth):
        self.update(
            "other",
            "+",
            f"f32(i32({self.log}.load_at((i, j, 0, 0), {1, 1, *self.piece}).reshape{self.piece}) % 5)",
        )

    def advance(self, depth):
        forms = [
            "(offset + 1) % 5",
            f"{self.table}[offset % 256] % 4",
            "3 - offset",
            "i64(tile.max(acc)) % 3",
        ]
        self.write(f"offset = i64({self.choose(forms)})")

    def exchange(self, depth):
        self.write(self.choose(["acc, other = other, acc", "other = acc"]))

    def keep_last(self, depth):
        self.write(f"other = {self.load(self.piece, 'f32')}")

    def repeat(self, depth):
        counter = self.fresh("k")
        bounds = self.choose(["2", "n % 3"] if self.counters else [*BOUNDS * 2, *EXTREME_BOUNDS])
        with self.nested(f"for {counter} in range({bounds}):", counter):
            self.choose([self.accumulate, self.stream, self.scale_product, *[self.attend] * 4])(depth)
            for _ in range(self.choose([0, 0, 1, 1, 2])):
                self.statement(depth)
            if self.chance(16):
                with self.nested(f"if {self.position()} == 2:"):
                    self.write(self.choose(["break", "continue"]))

    def sometimes(self, depth):
        with self.nested(f"if {self.position()} != 1:"):
            self.statement(depth)

    def statement(self, depth):
        rules = [
            self.advance,
            self.advance,
            self.accumulate,
            self.stream,
            self.stream,
            self.store,
            self.attend,
            self.keep_last,
        ]
        rules += [self.read_back, self.exchange, self.scale_product] + [self.repeat, self.sometimes] * (
            depth > 0
        )
        self.choose(rules)(depth - 1)


def loop_programs(draw):
    writer = LoopWriter(draw)
    stages = writer.choose([None, None, None, 1, 2, 3, 4, 5])
    writer.start()
    if writer.chance(4):
        writer.statement(1)
    writer.repeat(1)
    if writer.chance(4):
        writer.statement(1)
    writer.write(f"{writer.out}.store(acc + other)")
    return writer.program(
        "tile", {"tile": writer.piece, "stages": stages, "warps": writer.warps}, writer.grid
    )
