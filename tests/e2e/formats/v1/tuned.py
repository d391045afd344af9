"""The kernel whose record lies in tuning/. That record is found by the text of these functions."""

# fmt: off
import tilecc as tc
from tilecc import Const, Partition, Tensor, tile

T, M, N = tc.symbols("T M N")
OFFSET = (0.5, tc.f32)


def shifted(value, sign=1):
    return value + sign * OFFSET[1](OFFSET[0])


@tc.autotune([{"STEP": 1}, {"STEP": 2, "warps": 2}, {"STEP": 3, "tile": {"z": (2, 32)}}])
@tile.kernel(tile=(1, 64))
def advance(z: Partition[T, M, N], x: Tensor[T, N], STEP: Const[int], FINISH: Const = shifted):
    z.store(FINISH(x.load_tile(z.index[1], z.tile_shape[1]) * STEP))
