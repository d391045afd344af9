"""Writes tile kernels of any sizes, which also flip, sort, index, pack, draw and add tiles."""

from dataclasses import replace
from math import prod

from fuzz.programs import INTEGERS, NUMBERS, Value
from fuzz.tile_programs import MOSTLY_ALIGNED, SIZES, TileWriter, _with

ANY_SIZES = [3, 24, 16, 96, 1, 12, 5, 64, 40, 128, 2, 22]
WIDTHS = [96, 48, 144, 160, 192, 224, 80, 112, 176, 208, 240, 104, 320]
"""Of products whose parts one `wgmma` may compute."""
MOST_SORTED = 1024


class ShapeWriter(TileWriter):
    def tile(self, shape, dtype, depth):
        if depth <= 0 or self.chance(2):
            return super().tile(shape, dtype, depth)
        rules = [self.flip, self.take, self.index, self.reversed_scan, self.order, self.greatest]
        rules += [self.unpack, self.pack, self.random, self.reshape, self.slice, self.cat]
        return self.bind(self.choose(rules)(shape, dtype, depth - 1), shape, dtype)

    def size(self, shape, sizes=SIZES):
        return super().size(shape, ANY_SIZES if sizes is SIZES else sizes)

    def axis(self, shape):
        return self.number(0, len(shape) - 1)

    def resized(self, shape, axis):
        return _with(shape, axis, self.size(_with(shape, axis, 1)))

    def reshape(self, shape, dtype, depth):
        total = prod(shape)
        first = self.choose([size for size in range(1, total + 1) if total % size == 0])
        return self.derived(f"{{}}.reshape({shape})", (first, total // first), dtype, depth)

    def slice(self, shape, dtype, depth):
        axis, step = self.axis(shape), self.size(shape, [1, 2, 3])
        start, span = self.choose([0, 8, 1, 3]), (shape[axis] - 1) * step + 1
        cut = f"{start}:{start + span}:{step}"
        if self.chance(3):
            cut = f"{start + span - 1}:{start - 1 if start else ''}:-{step}"
        source = _with(shape, axis, (start + span + 7) // 8 * 8)
        return self.derived(f"{{}}[{':, ' * axis}{cut}]", source, dtype, depth)

    def cat(self, shape, dtype, depth):
        axis = self.axis(shape)
        if shape[axis] == 1:
            return self.combine(shape, dtype, depth)
        first = self.choose([size for size in (1, 2, 8, 32, shape[axis] // 2) if size < shape[axis]])
        a = self.tile(_with(shape, axis, first), dtype, depth)
        b = self.tile(_with(shape, axis, shape[axis] - first), dtype, 0)
        return Value(f"tile.cat(({a}, {b}), {axis})", dtype, max(a.bound, b.bound))

    def batched_product(self, shape, dtype, depth):
        return (self.combine if shape[0] % 2 else super().batched_product)(shape, dtype, depth)

    def flip(self, shape, dtype, depth):
        return self.derived(f"tile.flip({{}}, {self.choose([self.axis(shape), None])})", shape, dtype, depth)

    def take(self, shape, dtype, depth):
        axis = self.axis(shape)
        source = shape if self.chance(2) else self.resized(shape, axis)
        narrowed = _with(source, self.axis(shape), 1) if self.chance(4) else source
        indices = f"{self.tile(shape, 'i32', self.choose([0, depth]))} % {narrowed[axis]}"
        return self.derived(f"tile.take_along_axis({{}}, {indices}, {axis})", narrowed, dtype, depth)

    def index(self, shape, dtype, depth):
        if len(shape) > 2:
            return self.take(shape, dtype, depth)
        axis, size = self.number(0, len(shape)), self.size(shape)
        index = f"({self.scalar()} + n * 5) % {size}"
        return self.derived(
            f"{{}}[{':, ' * axis}{index}]", (*shape[:axis], size, *shape[axis:]), dtype, depth
        )

    def reversed_scan(self, shape, dtype, depth):
        source, axis = self.tile(shape, dtype, depth), self.axis(shape)
        if self.chance(2):
            return self.summed("cumsum", source, shape[axis], f"{axis}, reverse=True")
        nearest = "lambda a, b: tc.where(b != 0, b, a)"
        return replace(source, text=f"tile.scan({source}, {axis}, {nearest}, reverse=True)")

    def order(self, shape, dtype, depth):
        if prod(shape) > MOST_SORTED:
            return self.flip(shape, dtype, depth)
        source = self.tile(shape, self.choose(NUMBERS), depth)
        arguments = f"{source}, {self.axis(shape)}, descending={self.chance(2)}"
        if self.chance(2):
            return replace(source, text=f"tile.sort({arguments})")
        return Value(f"tile.argsort({arguments})", "i64")

    def greatest(self, shape, dtype, depth):
        axis = self.axis(shape)
        longer = _with(
            shape, axis, self.choose([size for size in (128, 24, shape[axis]) if size >= shape[axis]])
        )
        if prod(longer) > MOST_SORTED:
            return self.flip(shape, dtype, depth)
        source = self.tile(longer, dtype, depth)
        both = f"tile.topk({source}, {shape[axis]}, {axis})"
        return replace(source, text=f"{both}[0]") if self.chance(2) else Value(f"{both}[1]", "i64")

    def kind(self):
        return self.choose(["tc.u4", "tc.i4"])

    def unpack(self, shape, dtype, depth):
        axis, packed = self.axis(shape), self.choose(INTEGERS)
        if shape[axis] % (count := int(packed[1:]) // 4):
            return self.pack(shape, dtype, depth)
        source = self.tile(_with(shape, axis, shape[axis] // count), packed, depth)
        return Value(f"tile.unpack({source}, {self.kind()}, {dtype}, {axis})", dtype, 15)

    def pack(self, shape, dtype, depth):
        axis = self.axis(shape)
        source = self.tile(_with(shape, axis, 2 * shape[axis]), self.choose(INTEGERS), depth)
        return Value(f"tile.pack({source}, {self.kind()}, {axis})", "u8")

    def random(self, shape, dtype, depth):
        if prod(size.bit_count() for size in shape) > 2:
            return self.flip(shape, dtype, depth)
        offset = (
            self.scalar_parameter("i64") if self.chance(3) else f"{self.scalar()} * {self.choose([4, 1])}"
        )
        return Value(f"tile.rand_bits(n, {offset}, {shape})", "u32")

    def store(self, z, piece, dtype, depth):
        if self.chance(4):
            totals = self.array("Atomic", "i32", tuple(map(self.extent, piece)), MOSTLY_ALIGNED)
            place = self.choose(["add_tile((i, j)", "add_at((i * 3 - 2, j * 8 - 4)"])
            mask = f", mask={self.mask(piece)}" if self.chance(3) else ""
            self.write(f"{totals}.{place}, {self.tile(piece, 'i32', depth)}{mask})")
        elif self.chance(4):
            rows = f"tile.flip(tile.arange({piece[0]}))[:, None]"
            columns = f"tile.arange({piece[1]})"
            columns = self.choose(
                [f"{columns}[None, ::-1]", f"tile.cat(({columns}, {columns}))[None, 1:{piece[1] + 1}]"]
            )
            inside = f"(i * {piece[0]} + {rows} < {z}.shape[0]) & (j * {piece[1]} + {columns} < {z}.shape[1])"
            self.write(f"{z}.scatter(({rows}, {columns}), {self.tile(piece, dtype, depth)}, mask={inside})")
        else:
            mask = f", mask={self.mask(piece)}" if self.chance(4) else ""
            self.write(f"{z}.store({self.tile(piece, dtype, depth)}{mask})")


def shape_programs(draw):
    writer = ShapeWriter(draw)
    writer.products_wanted = writer.choose([0, 0, 0, 1])
    sizes = [48, 96, 64, 80] if writer.products_wanted else ANY_SIZES
    rows = writer.choose(sizes)
    piece, dtype = (rows, writer.size((rows,), sizes)), writer.choose(NUMBERS)
    if is_wide := writer.products_wanted and writer.chance(2):
        piece = (writer.choose([64, 128]), writer.choose(WIDTHS))[:: writer.choose([1, 1, -1])]
    shape = tuple(writer.extent(size) for size in piece)
    z = writer.array("Partition", dtype, shape, MOSTLY_ALIGNED[6:])
    writer.write(f"i, j = {z}.index")
    if is_wide:
        product = writer.choose([writer.product_loop, writer.product_loop, writer.product])
        writer.write(f"{z}.store({writer.bind(product(piece, dtype, -1), piece, dtype)})")
    else:
        writer.store(z, piece, dtype, writer.choose([1, 2, 2, 3]))
    return writer.finish(piece, tuple(-(-extent // size) for extent, size in zip(shape, piece, strict=True)))
