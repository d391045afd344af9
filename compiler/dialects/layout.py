"""Where a tile's elements live: in which thread's registers, or at which shared-memory address.

Every size is a power of two, so an element's row-major index is a string of bits, and a layout is a linear
map over GF(2) between those bits and the hardware's. A *base* is the index that one hardware bit flips.

An 8x16 tile (columns are the bases 1, 2, 4, 8; rows are 16, 32, 64) over two warps:

    Layout(registers=(1, 2), lanes=(4, 8, 16, 32, 64), warps=(0,))

Register 3 of lane 5 holds element (1 ^ 2) ^ (4 ^ 16) = 23: row 1, column 7. The zero base says that both
warps hold everything. A reshape changes no base, a transpose renames them, and a reduction zeroes some.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

Shape = tuple[int, ...]
WARP_SIZE = 32
LANE_BITS = 5


def log2(size: int) -> int:
    return size.bit_length() - 1


def axis_bases(shape: Shape, axis: int) -> list[int]:
    """The index bits of one axis, lowest first."""
    stride = prod(shape[axis:][1:])
    return [stride << bit for bit in range(log2(shape[axis]))]


def coordinate(shape: Shape, axis: int, index: int) -> int:
    return index // prod(shape[axis:][1:]) % shape[axis]


def combinations(bases: Iterable[int]) -> list[int]:
    """The XOR of every subset, in counting order."""
    found = [0]
    for base in bases:
        found += [value ^ base for value in found]
    return found


def renaming(source: Shape, target: Shape, axes: Sequence[int] | None = None) -> dict[int, int]:
    """The bases of `source` that `target` has too, whose axis `i` is the source's `axes[i]`."""
    pairs = enumerate(range(len(target)) if axes is None else axes)
    return {
        old: new
        for axis, source_axis in pairs
        for old, new in zip(axis_bases(source, source_axis), axis_bases(target, axis), strict=False)
    }


@dataclass(frozen=True)
class Layout:
    """Each base is one bit of the index, or zero where threads hold copies."""

    registers: tuple[int, ...]
    lanes: tuple[int, ...]
    warps: tuple[int, ...]

    @property
    def threads(self) -> tuple[int, ...]:
        """The base of each bit of the thread's number."""
        return self.lanes + self.warps

    @property
    def size(self) -> int:
        """Registers in each thread."""
        return 1 << len(self.registers)

    @property
    def copies_mask(self) -> int:
        """The bits of the thread's number that choose among copies. The one with none set writes."""
        return sum(1 << bit for bit, base in enumerate(self.threads) if not base)

    def renamed(self, names: Mapping[int, int]) -> "Layout":
        """With other bases; those that `names` lacks are dropped."""
        registers, lanes, warps = (
            tuple(names.get(base, 0) for base in bases) for bases in (self.registers, self.lanes, self.warps)
        )
        return Layout(tuple(filter(None, registers)), lanes, warps)

    def without(self, *bases: int) -> "Layout":
        return self.renamed({base: base for base in self.registers + self.threads if base not in bases})

    def with_registers(self, registers: Iterable[int]) -> "Layout":
        return Layout(tuple(registers), self.lanes, self.warps)

    def with_first(self, bases: Sequence[int]) -> "Layout":
        """The same elements in each thread, with these register bases varying fastest."""
        return self.with_registers([*bases, *(base for base in self.registers if base not in bases)])

    def completed(self, shape: Shape) -> "Layout":
        """With every base of `shape` that it lacks as a further register base."""
        missing = [
            1 << bit for bit in range(log2(prod(shape))) if 1 << bit not in self.registers + self.threads
        ]
        return self.with_registers([*self.registers, *missing])

    @staticmethod
    def from_fields(shape: Shape, fields: Mapping[str, Any]) -> "Layout":
        strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return Layout(
            *(
                tuple(
                    sum(c * stride for c, stride in zip(base, strides, strict=True)) for base in fields[name]
                )
                for name in ("registers", "lanes", "warps")
            )
        )

    def as_fields(self, shape: Shape) -> dict[str, Any]:
        """Each base as coordinates, which is how types print it."""
        return {
            name: tuple(tuple(coordinate(shape, axis, base) for axis in range(len(shape))) for base in bases)
            for name, bases in vars(self).items()
        }


@dataclass(frozen=True)
class Placement:
    """A tile in shared memory: the bytes that each index bit adds, then a TMA swizzle this wide."""

    offsets: tuple[int, ...]
    swizzle: int = 0

    @staticmethod
    def dense(order: Sequence[int], itemsize: int, swizzle: int = 0) -> "Placement":
        """The bases of `order`, fastest first."""
        return Placement(tuple(itemsize << order.index(base) for base in sorted(order)), swizzle)

    def plain(self, index: int) -> int:
        """The offset before swizzling, which is what descriptors and TMA copies are given."""
        return sum(offset for bit, offset in enumerate(self.offsets) if index >> bit & 1)

    def addresses(self) -> dict[int, int]:
        """What each base XORs into the swizzled offset."""
        rows = max(self.swizzle // 16 - 1, 0)
        return {1 << bit: offset ^ (offset >> 7 & rows) << 4 for bit, offset in enumerate(self.offsets)}

    def renamed(self, names: Mapping[int, int]) -> "Placement":
        return Placement(tuple(self.plain(old) for old in sorted(names, key=names.__getitem__)), self.swizzle)
