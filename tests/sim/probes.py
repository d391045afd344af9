"""Small kernels that show what each hardware instruction does with its operands.

To record them again on a Hopper GPU, from tests/: python -m sim.probes > sim/recordings.json
"""

import hashlib
import json
from functools import partial
from itertools import product

import numpy as np
from sim.handmade import launch, scrambled

import tilecc as tc
from tilecc import bf16, f8e4m3, f8e5m2, f16, f32, i8, i16
from tilecc.compiler.dialects import hardware
from tilecc.compiler.dialects.tile import accumulator_dtype
from tilecc.compiler.dialects.types import dtype_of


def run(build, size, dtype, x, threads, cluster=1):
    out = tc.zeros(size, dtype)
    launch(build, out, x, threads, cluster)
    return out.numpy()


def rows_in_disorder(code):
    return code.apply("mul", code.apply("and", code.apply("mul", code.own(2), 37), 127), 16)


def load_matrix(count, transposed):
    def build(code):
        buffer = code.shared(2048)
        code.write(buffer, code.read(code.x, 16))
        code.barrier()
        rows = rows_in_disorder(code)
        code.write(code.out, code.value(hardware.LoadMatrixOp(buffer, rows, i16, count, transposed)))

    return run(build, 64 * 4 * count, i16, scrambled(1024, i16, 30000), 64)


def store_matrix(count, transposed):
    def build(code):
        buffer = code.shared(2048)
        code.write(buffer, code.constants([0] * 16, i16))
        code.barrier()
        value = code.read(code.x, 4 * count)
        code.insert(hardware.StoreMatrixOp(buffer, rows_in_disorder(code), value, count, transposed))
        code.barrier()
        code.write(code.out, code.read(buffer, 16, i16))

    return run(build, 1024, i16, scrambled(1024, i16, 30000), 64)


def operands(size, dtype):
    """An f32 gets low bits that tf32 must ignore, not round."""
    values = scrambled(size, dtype).numpy()
    if dtype is f32:
        values = np.where(values, (values.view(np.uint32) | 0x1FFF).view(np.float32), values)
    return tc.array(values)


def mma_sync(dtype):
    packed, wide = 4 // dtype.itemsize, accumulator_dtype(dtype)

    def build(code):
        a, b = code.read(code.x, 16 * packed), code.read(code.x, 12 * packed, skip=4096)
        start = code.cast(code.own(24), wide)
        code.write(code.out, code.value(hardware.MmaSyncOp(a, b, start, (2, 3, 2))))

    return run(build, 64 * 24, wide, operands(8192, dtype), 64)


def wgmma(dtype, swizzle, transposed, from_registers=False):
    """The strides are unlike each other and the matrices' own, so that each shows in the result."""
    wide = accumulator_dtype(dtype)

    def build(code):
        buffer = code.shared(32768)
        code.write(buffer, code.read(code.x, 256 // dtype.itemsize))
        code.instruction("fence_async_shared")
        code.barrier()
        a, b = (
            code.descriptors(
                buffer, [start, start + step, start + 4096, start + 4096 + step], 2048, 1024, swizzle
            )
            for start, is_transposed in zip((0, 8192), transposed, strict=True)
            for step in [32 if swizzle > 32 and not is_transposed else 3072]
        )
        if from_registers:
            a = code.read(code.x, 4 * 16 // dtype.itemsize, skip=100)
        # With f8 operands the hardware keeps only 14 bits of a sum, which sim does not model.
        numbers = code.apply("and", code.own(128), 1023) if dtype is f8e5m2 else code.own(128)
        start = code.value(hardware.PendOp(code.cast(numbers, wide)))
        pending = code.value(
            hardware.WgmmaOp(a, b, [start] if start else [], (dtype, dtype), [64], (2, 2, 2), transposed)
        )
        code.write(code.out, code.value(hardware.ProductWaitOp(0, [pending])))

    return run(build, 128 * 128, wide, operands(32768, dtype), 128)


def wide_transposed_wgmma():
    """128 columns span two swizzle atoms, which is where the leading offset counts."""

    def build(code):
        buffer = code.shared(16384)
        code.write(buffer, code.read(code.x, 64))
        code.instruction("fence_async_shared")
        code.barrier()
        a, b = (code.descriptors(buffer, [start], 5120, 1024, 128) for start in (0, 8192))
        pending = code.value(hardware.WgmmaOp(a, b, [], (f16, f16), [128], (1, 1, 1), (False, True)))
        code.write(code.out, code.value(hardware.ProductWaitOp(0, [pending])))

    return run(build, 128 * 64, f32, operands(8192, f16), 128)


def tma_load(swizzle, cluster=1):
    """The box hangs over the array's edges, and starts part of the way into the swizzle's pattern."""
    width = (swizzle or 48) // 2

    def build(code):
        buffer, barriers = code.shared(4096), code.shared(8, "barriers")
        map = code.value(hardware.TensorMapOp(code.x, (1, 0), (width, 16), swizzle))
        code.first_thread(lambda: code.mbarrier("init", barriers, 1))
        code.instruction("fence_mbarrier_init")
        code.instruction("cluster_barrier") if cluster > 1 else code.barrier()
        code.first_thread(lambda: code.mbarrier("arrive_expect", barriers, 32 * width))
        leads = code.apply("eq", code.apply("add", code.thread, code.rank), 0)
        code.when(
            leads, lambda: code.tma_load(map, (8, -2), buffer, barriers, 384, 3 if cluster > 1 else None)
        )
        code.mbarrier("wait", barriers, 0)
        code.write(code.out, code.read(buffer, width // 4, i16, 192), code.apply("mul", code.rank, 1024))

    return run(build, 1024 * cluster, i16, scrambled((11, 64), i16, 30000)[:, :21], 64, cluster)


def tma_store(swizzle, extent=24):
    """The result includes the gaps between the rows of the array."""
    whole = tc.zeros((11, 80), i16)

    def build(code):
        def store():
            code.insert(hardware.TmaStoreOp(map, [code.int(8), code.int(1)], (buffer, code.int(128))))
            code.instruction("bulk_commit")
            code.instruction("bulk_wait", 0)

        buffer = code.shared(4096)
        map = code.value(hardware.TensorMapOp(code.out, (1, 0), ((swizzle or 48) // 2, 16), swizzle))
        code.write(buffer, code.read(code.x, 32))
        code.instruction("fence_async_shared")
        code.barrier()
        code.first_thread(store)

    launch(build, whole[:, :extent], scrambled(2048, i16, 30000), 64)
    return whole.numpy()


def copy_async():
    def build(code):
        buffer = code.shared(1024)
        lengths = code.apply("mul", code.apply("mod", code.own(2), 9), 2)
        code.insert(hardware.CopyAsyncOp(code.x, code.own(2, 8), buffer, code.own(2, 16), lengths))
        code.instruction("copy_commit")
        code.instruction("copy_wait", 0)
        code.write(code.out, code.read(buffer, 16, dtype_of(code.x)))

    return run(build, 512, i16, scrambled(512, i16, 30000), 32)


SWIZZLES = (0, 32, 64, 128)
_CALLS = [
    *((move, *how) for move in (load_matrix, store_matrix) for how in product((1, 2, 4), (False, True))),
    *((mma_sync, dtype) for dtype in (f16, bf16, f32, i8, f8e4m3)),
    *((wgmma, f16, swizzle, sides) for swizzle in SWIZZLES for sides in ((False, True), (True, False))),
    *((wgmma, dtype, 128, (False, False), True) for dtype in (bf16, f32, i8, f8e5m2)),
    (wide_transposed_wgmma,),
    *((tma_load, swizzle) for swizzle in SWIZZLES),
    (tma_load, 128, 2),
    *((tma_store, swizzle) for swizzle in SWIZZLES),
    (copy_async,),
]
PROBES = {f"{probe.__name__}({', '.join(map(str, rest))})": partial(probe, *rest) for probe, *rest in _CALLS}


def digest(values):
    # Adding zero makes -0.0 and 0.0 alike.
    return hashlib.sha256((values + 0).tobytes()).hexdigest()[:16]


if __name__ == "__main__":
    assert tc.current_device().startswith("cuda"), "recordings come from a GPU"
    print(
        json.dumps(
            {"version": 1, "digests": {name: digest(probe()) for name, probe in PROBES.items()}}, indent=2
        )
    )
