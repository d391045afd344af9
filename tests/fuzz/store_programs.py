"""Writes tile kernels that store and add products in loops, read them back, and release them to other blocks.

That is where bulk stores must keep program order. The kernels take their tiles in every order.
Some have loads for products, so that a piece may span a cluster.
"""

from dataclasses import dataclass

from fuzz.programs import Array, Writer

PIECES = [(64, 64), (64, 32), (128, 64), (64, 128), (32, 64)]
ORDERS = [None, 1, 2, 3, "'mirrored'", "'rows'"]
MOSTLY_PADDED = [*["padded"] * 12, "padded columns", "dense", "shifted"]
OFFSETS = [*[0, 0, 64, 16, -16, "(n - 2) * 8"] * 3, "n"]
DEPTH = 32


@dataclass(frozen=True)
class Zeros(Array):
    def make(self):
        view, buffer = super().make()
        buffer[...] = 0
        return view, buffer


class StoreWriter(Writer):
    """Each block has its own plane of `own` and `own_sums`. All add to `sums`, which none reads."""

    def start(self):
        self.piece, self.grid = self.choose(PIECES), (self.number(1, 4), self.number(1, 3))
        shape = tuple(
            n * size - self.choose([0, 3, 8]) for n, size in zip(self.grid, self.piece, strict=True)
        )
        self.out = self.array("Partition", "f32", shape, MOSTLY_PADDED)
        operand = self.choose(["f16", "bf16"])
        self.a = self.array("Tensor", operand, (shape[0], 3 * DEPTH), MOSTLY_PADDED)
        self.b = self.array("Tensor", operand, (3 * DEPTH, shape[1]), MOSTLY_PADDED)
        self.own = self.target("DisjointSlice", ["f32", "f16", "bf16", "i32"], self.grid)
        self.own_sums = self.target("Atomic", ["f32", "bf16", "f16", "i32", "i64", "f64"], self.grid)
        self.sums = self.target("Atomic", ["f32", "f16", "i32"], ())
        self.flags = self.array("Atomic", "i32", (1,), ["dense"])
        self.multiplies = not self.chance(4)
        self.write(f"i, j = {self.out}.index")
        self.write("base = n * 3 + i")
        self.write(f"acc = tile.zeros({self.piece}, f32)")

    def target(self, ownership, dtypes, planes):
        shape = tuple(self.choose([2 * size, 3 * size - 8, 2 * size - 3, size]) for size in self.piece)
        self.array(ownership, self.choose(dtypes), (*planes, *shape), MOSTLY_PADDED)
        return self.arrays[-1]

    def step(self):
        return self.choose([*self.counters[::-1] * 3, "0", "1"])

    def product(self):
        (rows, columns), k = self.piece, self.step()
        if not self.multiplies:
            return f"f32({self.a}.load_at((i, {k}), {self.piece}))"
        return f"{self.a}.load_tile((i, {k}), {rows, DEPTH}) @ {self.b}.load_tile(({k}, j), {DEPTH, columns})"

    def small(self, array):
        """A tile so small that no sum of such tiles rounds."""
        source = self.choose([self.product(), self.product(), "acc", f"acc + {self.product()}"])
        return f"{array.dtype}(i32({source}) % 3 - 1)"

    def origin(self):
        def along(size):
            step = self.choose([size, size, size // 2, 2 * size, -size, 0])
            return f"{self.step()} * {step} + {self.choose(OFFSETS)}"

        return [along(size) for size in self.piece]

    def elements(self, array):
        """Indices of a box, or nearly one, and a mask that mostly keeps them in the array."""
        names, conditions = [self.fresh("r"), self.fresh("c")], []
        for name, start, size, view in zip(
            names, self.origin(), self.piece, (":, None", "None, :"), strict=True
        ):
            self.write(f"{name} = {start} + tile.arange({size})[{view}]{' * 2' * self.chance(16)}")
        if self.chance(8):
            names.reverse()
        for axis, name in enumerate(names, len(array.shape) - 2):
            conditions += [f"({name} >= 0)", f"({name} < {array.name}.shape[{axis}])"]
        if self.chance(4):
            conditions.append(self.choose(["(n > 1)", "(i != 1)", f"({names[0]} < 40)", f"({names[1]} > 0)"]))
        plane = "i, j, " * (len(array.shape) > 2)
        return f"({plane}{', '.join(names)})", " & ".join(conditions)

    def store(self, depth):
        mask = self.choose(["", "", "", ", mask=n > 1"])
        origin, value = ", ".join(self.origin()), self.small(self.own)
        self.write(f"{self.own.name}.store_at((i, j, {origin}), {value}[None, None]{mask})")

    def scatter(self, depth):
        indices, mask = self.elements(self.own)
        self.write(f"{self.own.name}.scatter({indices}, {self.small(self.own)}, mask={mask})")

    def store_piece(self, depth):
        self.write(f"{self.out}.store({self.choose(['acc', self.product()])})")

    def add(self, depth):
        array = self.choose([self.own_sums, self.sums])
        indices, mask = self.elements(array)
        if self.chance(12):
            mask = mask.replace(" >= 0", " >= -n")
        self.write(f"{array.name}.add({indices}, {self.small(array)}, mask={mask})")

    def stored(self, origin):
        return f"f32({self.own.name}.load_at(({origin}), {1, 1, *self.piece}).reshape{self.piece} % 7)"

    def read_back(self, depth):
        self.write(f"acc += {self.stored(', '.join(['i', 'j', *self.origin()]))}")

    def neighbours(self, depth):
        """Boxes at constant offsets from one value, which lie apart, touch or overlap."""
        k, sizes = self.step(), [16, 8, 32, 24]
        bases = ["base", "base", "base", "j * 16", f"{k} * 8", f"base + {k} * 16", f"base - {k} * 8"]
        corner = [self.choose(bases) for _ in self.piece]
        for _ in range(self.number(2, 4)):
            shape = self.choose(sizes), self.choose(sizes)
            at = ", ".join(f"{base} + {self.choose([0, 0, 8, 16, 15, 7, 32, -8])}" for base in corner)
            if self.chance(2):
                box = f"{self.own.name}.load_at((i, j, {at}), {1, 1, *shape})"
                self.write(f"acc += f32(tile.sum(i32({box}) % 7) % 5)")
            else:
                value = f"{self.own.dtype}({self.a}.load_at(({k}, {self.number(0, 9)}), {shape}))"
                self.write(f"{self.own.name}.store_at((i, j, {at}), {value}[None, None])")

    def read_sums(self, depth):
        indices, mask = self.elements(self.own_sums)
        self.write(f"acc += f32({self.own_sums.name}.load({indices}, mask={mask}) % 7)")

    def read_piece(self, depth):
        self.write(f"acc += f32(i32({self.out}.load()) % 5)")

    def accumulate(self, depth):
        self.write(f"acc += {self.product()}")

    def signal(self, depth):
        orders = ("release", "acquire", "acq_rel", "relaxed")
        self.write(self.choose(["tc.fence()", *(f"{self.flags}.add(0, 1, order='{o}')" for o in orders)]))

    def repeat(self, depth):
        counter = self.fresh("k")
        bounds = self.choose(["3", "2", "n % 4", "j + 1", "i % 3", "2, -1, -1"])
        with self.nested(f"for {counter} in range({bounds}):", counter):
            self.statements(depth)
            if self.chance(5):
                with self.nested(f"if {counter} == 1:"):
                    self.write(self.choose(["break", "continue"]))
                self.statements(0)

    def sometimes(self, depth):
        with self.nested(f"if {self.choose(['n > 2', 'i != j', f'{self.step()} == 1'])}:"):
            self.statements(depth)
            if self.may_return and self.chance(4):
                self.write("return")

    def statements(self, depth):
        rules = [self.store] * 3 + [self.add] * 3 + [self.read_back, self.read_sums] * 2
        rules += [self.scatter, self.store_piece, self.read_piece, self.accumulate, self.signal]
        rules += [self.neighbours] * 3
        rules += ([self.repeat] * 6 + [self.sometimes] * 2) * (depth > 0)
        for _ in range(self.number(1, 2 + depth // 2)):
            self.choose(rules)(depth - 1)

    def last_block_collects(self):
        """It reads what the others have stored, which only their releases order before it."""
        self.arrays.append(tickets := Zeros(self.fresh("x"), "Atomic", "i32", (1,)))
        total = self.array("DisjointSlice", "f32", self.piece, MOSTLY_PADDED)
        if fences := self.chance(2):
            self.write("tc.fence()")
        ticket = f"{tickets.name}.add(0, 1, order='{'relaxed' if fences else 'acq_rel'}')"
        with self.nested(f"if {ticket} == {self.grid[0] * self.grid[1] - 1}:"):
            if fences:
                self.write("tc.fence()")
            with self.nested("with tc.unsafe('the last block reads what the others released'):"):
                self.write(f"last = tile.zeros({self.piece}, f32)")
                with self.nested(f"for plane in range({self.grid[0] * self.grid[1]}):"):
                    plane = f"plane // {self.grid[1]}, plane % {self.grid[1]}"
                    self.write(f"last += {self.stored(f'{plane}, 0, 0')}")
                self.write(f"{total}.store_at((0, 0), last)")


def store_programs(draw):
    writer = StoreWriter(draw)
    writer.start()
    collects = writer.chance(4)
    writer.may_return = not collects
    if not writer.chance(3):
        writer.repeat(1)
    writer.statements(2)
    writer.write(f"{writer.out}.store(acc)")
    if collects:
        writer.store(0)
        writer.last_block_collects()
    return writer.program("tile", {"tile": writer.piece, "order": writer.choose(ORDERS)}, writer.grid)
