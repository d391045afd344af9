"""What one thread knows about itself and about the registers it holds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from tilecc.compiler.analysis.hazards import CONSUMER_BARRIER
from tilecc.compiler.analysis.roles import Roles
from tilecc.compiler.dialects import hardware, memory, simt
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.layout import (
    LANE_BITS,
    WARP_SIZE,
    Layout,
    Shape,
    combinations,
    coordinate,
    log2,
)
from tilecc.compiler.dialects.types import scratch_type, size_of
from tilecc.compiler.passes.lower_tiles.groups import strip_barrier
from tilecc.core.dtypes import DType, i32, u8
from tilecc.core.errors import reject


class Held(NamedTuple):
    """A tile as one thread holds it."""

    fragment: SSAValue
    layout: Layout


def _unfit_for_strips() -> Exception:
    return reject("E0801", "strips need a producer, and their warps exchange only operands", None)


class ThreadBuilder(Builder):
    def __init__(
        self,
        block: Block,
        roles: Roles,
        has_async_products: bool,
        span: int = 1,
        has_spare_warps: bool = False,
        strips: int = 1,
    ) -> None:
        super().__init__(block)
        self.entry, self.span, self._has_spare_warps = block, span, has_spare_warps
        self.roles, self.strips, self.has_stmatrix = roles, strips, roles.target.has_stmatrix
        self.warps = roles.consumers // strips
        """Those that a tile is laid out over."""
        self._group = (CONSUMER_BARRIER, self.warps * WARP_SIZE) if roles.has_producer else None
        self.thread = self.cast(self.position("thread"), i32)
        self.warp = self.apply("shr", self.thread, LANE_BITS)
        if has_async_products:
            # A shuffle shows ptxas that the lanes agree, so it keeps descriptors in uniform registers.
            self.warp = self.value(simt.ShuffleOp("index", self.warp, self.word(0)))
        self.strip = self._strip() if strips > 1 else self.word(0)

    def _strip(self) -> SSAValue:
        """Their producers follow the consumers, in the same order."""
        if not self.roles.has_producer:
            raise _unfit_for_strips()
        served = self.apply("sub", self.warp, self.roles.consumers)
        own = self.apply("shr", self.warp, log2(self.warps))
        return self.apply("select", self.apply("ge", served, 0), served, own)

    def word(self, number: int) -> SSAValue:
        return self.constant(number, i32)

    def barrier(self) -> None:
        if self.strips > 1:
            strip_barrier(self, self.warp)
        else:
            self.insert(simt.BarrierOp(self._group))

    def instruction(self, kind: str, *constants: int) -> None:
        self.insert(hardware.InstructionOp(kind, *constants))

    def scratch(self, name: str, size: int, alignment: int = 16, minds_strips: bool = False) -> SSAValue:
        if self.strips > 1 and not minds_strips:
            raise _unfit_for_strips()
        return self.value(simt.AllocOp(name, scratch_type("shared", (size,), u8), alignment))

    def linear(self, number: SSAValue, images: Sequence[int]) -> SSAValue:
        """The XOR of the images of the number's set bits. Bits that move equally far move together."""
        masks: dict[int, int] = {}
        for bit, image in enumerate(images):
            for target in range(image.bit_length()):
                if image >> target & 1:
                    masks[target - bit] = masks.get(target - bit, 0) | 1 << bit
        result = self.word(0)
        for shift, mask in masks.items():
            part = self.apply("shl" if shift > 0 else "shr", self.apply("and", number, mask), abs(shift))
            result = self.apply("xor", result, part)
        return result

    def has_bits(self, mask: int, wanted: int = 0) -> SSAValue | None:
        """Whether these bits of the thread's number are as wanted; None if there are none."""
        return self.apply("eq", self.apply("and", self.thread, mask), wanted) if mask else None

    def is_writer(self, layout: Layout | None) -> SSAValue | None:
        """Picks one among the threads that hold copies; of a scalar, all do."""
        threads = self.warps * WARP_SIZE
        spare = -threads if self._has_spare_warps else 0
        return self.has_bits(spare | (layout.copies_mask if layout else threads - 1))

    def holds_copies(self, layout: Layout) -> bool:
        return self._has_spare_warps or layout.copies_mask != 0

    def is_first_lane(self) -> SSAValue:
        return self.apply("eq", self.apply("and", self.thread, WARP_SIZE - 1), 0)

    def first_coordinate(self, layout: Layout, shape: Shape, axis: int) -> SSAValue:
        """Where along the axis the thread's first register lies."""
        return self.linear(self.thread, [coordinate(shape, axis, base) for base in layout.threads])

    def image(self, layout: Layout, images: Mapping[int, int]) -> SSAValue:
        """For each register, the sum of the images of its element's bases, which share no bits."""
        own = self.linear(self.thread, [images.get(base, 0) for base in layout.threads])
        return self.apply(
            "add", self.constants(combinations(images.get(b, 0) for b in layout.registers), i32), own
        )

    def registers(self, held: Held, bases: Iterable[int], fixed: int = 0) -> SSAValue:
        """The registers that these bases count through, with the other register bases as in `fixed`."""
        if size_of(held.fragment) == 1:
            return self.pick(held.fragment, [0] * len(combinations(bases)))
        place = {
            element: at for at, element in reversed(list(enumerate(combinations(held.layout.registers))))
        }
        return self.pick(held.fragment, [place[element ^ fixed] for element in combinations(bases)])

    def concatenate(self, parts: Sequence[SSAValue]) -> SSAValue:
        return parts[0] if len(parts) == 1 else self.pick(parts, range(sum(map(size_of, parts))))

    def filled(self, value: SSAValue, size: int) -> SSAValue:
        return self.pick(value, [0] * size) if size_of(value) < size else value


class Counter:
    """A register that keeps its value across loops and branches, with no need to pass it through them."""

    def __init__(self, builder: ThreadBuilder, name: str, dtype: DType = i32) -> None:
        self.builder, self.dtype = builder, dtype
        self.cell = builder.value(simt.AllocOp(name, scratch_type("local", (1,), dtype), 4))
        self.set(builder.constant(0, dtype))

    def get(self) -> SSAValue:
        return self.builder.value(memory.ReadOp(self.cell, self.builder.word(0), self.dtype))

    def set(self, value: SSAValue) -> None:
        self.builder.insert(memory.WriteOp(self.cell, self.builder.word(0), value))
