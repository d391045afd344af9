"""Chooses a product's piece and its split of k, by estimating the time of each on the device at hand.

Blocks take pieces in waves, one on each multiprocessor. A step of k takes the longer of its arithmetic and of
its operands' way from the cache, and the whole no less than its bytes take from memory. The costs, in cycles,
are fitted to timings of a Hopper. The compiler derives the order of the pieces from their shape.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import tilecc as tc

DEPTH_BYTES = 128
"""Of k in each step: a line of the cache."""
FEW_ROWS = 32

PRODUCT_BYTES_PER_CYCLE = 4096
"""For `wgmma`: elements of the result, times the bytes of k that each advances. `mma.sync` does half."""
FED_BYTES_PER_CYCLE = 70
STORED_BYTES_PER_CYCLE = 26
PART_CYCLES = 430
"""To start and finish a piece, for each power of two in its width."""
SPLIT_CYCLES = 2500
SPLIT_BYTES_PER_CYCLE = 9
LEAST_SPLIT_STEPS = 4
DEEP_STEPS_BYTES = 192 << 10
"""Three steps of two lines, for a piece of 128 by 128."""
CLUSTER_BYTES = 8 << 20
"""A product of fewer bytes is over before a cluster repays its slower start."""


class Plan(NamedTuple):
    rows: int
    columns: int
    depth: int
    splits: int = 1
    warps: int | None = None
    cluster: int | None = None


class Product(NamedTuple):
    batches: int
    rows: int
    columns: int
    depth: int
    itemsize: int

    @property
    def moved_bytes(self) -> int:
        return (
            self.batches
            * self.itemsize
            * ((self.rows + self.columns) * self.depth + self.rows * self.columns)
        )

    def pieces(self, plan: Plan) -> int:
        return int(self.batches * tc.cdiv(self.rows, plan.rows) * tc.cdiv(self.columns, plan.columns))


def piece_height(rows: int, most: int) -> int:
    """Tensor cores take no fewer than 16 rows."""
    return int(min(max(tc.next_power_of_2(rows), 16), most))


def _longer(first: float, second: float) -> float:
    """Work that overlaps takes a little more than its longer part, most where the two are alike."""
    return float((first**4 + second**4) ** 0.25)


def _cycles(info: tc.DeviceInfo, product: Product, plan: Plan) -> float:
    (batches, rows, columns, depth, itemsize), is_split = product, plan.splits > 1
    area, rate = plan.rows * plan.columns, PRODUCT_BYTES_PER_CYCLE / (1 if info.has_wgmma else 2)
    per_byte = _longer(area / rate, (plan.rows + plan.columns) / FED_BYTES_PER_CYCLE)
    steps = tc.cdiv(depth, plan.depth * plan.splits)
    storing = area * (4 if is_split else 2) / STORED_BYTES_PER_CYCLE
    waves = tc.cdiv(product.pieces(plan) * plan.splits, info.multiprocessors)
    fixed = PART_CYCLES * plan.columns.bit_count()
    on_chip = waves * (steps * plan.depth * itemsize * per_byte + storing + fixed)
    partial_bytes = 4 * plan.splits * batches * rows * columns / info.multiprocessors
    adding = is_split * (SPLIT_CYCLES + partial_bytes / SPLIT_BYTES_PER_CYCLE)
    return _longer(on_chip, product.moved_bytes * info.cycles_per_second / info.bytes_per_second) + adding


def _pieces(info: tc.DeviceInfo, product: Product) -> Iterator[Plan]:
    """Small pieces take longer steps, since each step costs a wait."""
    depth = DEPTH_BYTES // product.itemsize
    lines = min(tc.next_power_of_2(tc.cdiv(product.depth, depth)), 4 if info.has_wgmma else 1)
    if product.rows <= FEW_ROWS:
        yield Plan(piece_height(product.rows, FEW_ROWS), 64, lines * depth)
        return
    yield from (Plan(64, columns, min(lines, 2) * depth) for columns in (32, 64, *[96] * info.has_wgmma))
    yield from (Plan(*piece, depth) for piece in ((64, 128), (128, 64)))
    if info.has_tma and not (info.has_wgmma or info.has_tcgen05):
        # A larger piece, or a longer step of 8 bits, would leave no registers for a producer warp.
        is_deep = info.shared_bytes > DEEP_STEPS_BYTES
        yield Plan(128, 128, depth // 2 if product.itemsize == 1 else depth << is_deep)
        return
    yield from (Plan(128, columns, depth) for columns in (128, 256))
    if info.has_wgmma:
        yield from (Plan(64, columns, depth) for columns in (192, 256))
        yield Plan(128, 96, depth, warps=4)
        yield from (Plan(128, columns, depth, warps=8) for columns in (144, 160, 192, 224))


def _with_splits(info: tc.DeviceInfo, product: Product, plan: Plan) -> Iterator[Plan]:
    """As many as fill one wave, or two."""
    steps = tc.cdiv(product.depth, plan.depth)
    for waves in (0, 1, 2):
        most = min(waves * info.multiprocessors // product.pieces(plan), steps // LEAST_SPLIT_STEPS)
        yield plan._replace(splits=tc.cdiv(steps, tc.cdiv(steps, max(most, 1))))


@lru_cache(maxsize=1024)
def plan_product(info: tc.DeviceInfo, product: Product, has_tensor_cores: bool) -> Plan:
    if not all(product):
        return Plan(64, 64, DEPTH_BYTES // product.itemsize)
    if not has_tensor_cores:
        return _plan_for_fmas(info, product)
    plans = (split for plan in _pieces(info, product) for split in _with_splits(info, product, plan))
    best = min(plans, key=lambda plan: _cycles(info, product, plan))
    return best._replace(cluster=1) if product.moved_bytes < CLUSTER_BYTES else best


def _plan_for_fmas(info: tc.DeviceInfo, product: Product) -> Plan:
    """Arithmetic alone sets their pace, so the piece is the largest that fills the device."""
    large, small = (Plan(side, side, DEPTH_BYTES // product.itemsize) for side in (128, 64))
    if (
        product.itemsize == 4
        and product.pieces(wide := Plan(128, 256, 16, warps=8)) >= 3 * info.multiprocessors
    ):
        return wide
    fills = product.pieces(large) >= info.multiprocessors and min(product.rows, product.columns) > 64
    return large if fills and product.itemsize <= 4 else list(_with_splits(info, product, small))[-1]
