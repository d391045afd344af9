"""What safety costs: SIMT examples against the same algorithms in CUDA C++, and against themselves with
every device check off. Also what overlapping launches gives a chain of short kernels.

tilecc bench benchmarks/simt.py
"""

import os
import sys
from functools import cache, partial
from pathlib import Path
from unittest import mock

import cupy
import torch
from torch_graphs import Output, cuda_launch, normal, record

from tilecc.bench.jobs import Job
from tilecc.compiler import pipeline
from tilecc.jit.kernel import Kernel

sys.path.append(str(Path(__file__).parent.parent))
from examples import add, block_sums, histogram, sgemm, spmv, transpose

__all__ = ["JOBS", "record"]

F32, TOLERANCE = torch.float32, 1e-5
TARGETS = {"cuda c++": 0.95, "unchecked": 0.98}


@cache
def cuda_module():
    return cupy.RawModule(code=Path(__file__).with_suffix(".cu").read_text())


def without(pass_name, kernel, launch):
    """The launch of a copy of the kernel that is compiled with one pass left out."""
    copy = Kernel(kernel.definition)
    stages = {
        stage: tuple(step for step in getattr(pipeline, stage) if step.name != pass_name)
        for stage in ("VERIFICATION", "SIMT_LOWERING")
    }
    assert any(steps != getattr(pipeline, stage) for stage, steps in stages.items()), f"no pass {pass_name}"
    with mock.patch.multiple(pipeline, **stages), mock.patch.dict(os.environ, TILECC_CACHE_MB="0"):
        launch(copy)
    return partial(launch, copy)


def contenders(kernel, grid, block, arrays, sizes, constants=()):
    def launch(which):
        which[grid](*arrays, *constants)

    twin = cuda_module().get_function("_".join(map(str, (kernel.definition.name, *constants))))
    return {
        "tilecc": partial(launch, kernel),
        "cuda c++": cuda_launch(twin, grid, block, *arrays, *sizes),
        "unchecked": without("insert-bounds-checks", kernel, launch),
    }


def transposing(side=8192):
    x, out = normal(side, side, dtype=F32), Output(side, side, dtype=F32)
    runs = contenders(transpose.transpose, (side // 32,) * 2, (32, 8), (out.tensor, x), x.shape)
    return out.job(8 * x.numel(), "TB/s", runs, x.T, 0, TARGETS)


def reduction(size=2**27):
    x, out = normal(size, dtype=F32), Output(size // 256, dtype=F32)
    runs = contenders(block_sums.block_sums, (size // 256,), (256,), (out.tensor, x), x.shape)
    return out.job(4 * size, "TB/s", runs, x.double().view(-1, 256).sum(1), TOLERANCE, TARGETS)


def product(side=4096):
    a, b, out = normal(side, side, dtype=F32), normal(side, side, dtype=F32), Output(side, side, dtype=F32)
    runs = contenders(sgemm.sgemm, (side // 128,) * 2, (16, 16), (out.tensor, a, b), (side,) * 3)
    return out.job(2 * side**3, "TFLOP/s", runs, a.double() @ b.double(), TOLERANCE, TARGETS)


def counting(size=2**28):
    data = torch.randint(256, (size,), dtype=torch.uint8, device="cuda")
    counts, expected = torch.zeros(256, dtype=torch.int32, device="cuda"), torch.bincount(data)
    blocks = 8 * torch.cuda.get_device_properties().multi_processor_count
    runs = contenders(histogram.histogram, (blocks,), (256,), (counts, data), data.shape)
    sweeps = {name: [run] for name, run in runs.items()}
    return Job(size, "TB/s", sweeps, counts.zero_, lambda: float((counts - expected).abs().max()), 0, TARGETS)


def sparse(rows, mean_length, lanes=32):
    """Rows of uneven length, whose columns lie within 4,096 of the diagonal."""
    lengths = torch.randint(2 * mean_length + 1, (rows,), device="cuda")
    starts = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]).int()
    owners = torch.repeat_interleave(lengths)
    columns = ((owners + torch.randint_like(owners, -4096, 4096)) % rows).int()
    values, x, out = normal(len(columns), dtype=F32), normal(rows, dtype=F32), Output(rows, dtype=F32)
    expected = torch.zeros_like(x).double().index_add(0, owners, values.double() * x[columns])
    runs = contenders(
        spmv.spmv, (rows * lanes // 256,), (256,), (out.tensor, starts, columns, values, x), (rows,), (lanes,)
    )
    return out.job(8 * len(values) + 12 * rows, "TB/s", runs, expected, TOLERANCE, TARGETS)


def chain(size):
    """Each addition reads what the one before it wrote."""
    x, y, out = normal(size, dtype=F32), normal(size, dtype=F32), Output(size, dtype=F32)
    between = torch.empty_like(x)

    def launch(kernel):
        kernel(between, x, y)
        kernel(out.tensor, between, y)

    runs = {"tilecc": partial(launch, add.add), "no overlap": without("overlap-launches", add.add, launch)}
    return out.job(24 * size, "TB/s", runs, x.double() + y + y, TOLERANCE, {"no overlap": 0.99})


JOBS = {
    "transpose": transposing,
    "reduction": reduction,
    "sgemm": product,
    "histogram": counting,
    "spmv, 8 a row, 4 lanes": partial(sparse, 2**23, 8, 4),
    "spmv, 32 a row, 8 lanes": partial(sparse, 2**21, 32, 8),
    "spmv, 32 a row": partial(sparse, 2**21, 32),
    "spmv, 256 a row": partial(sparse, 2**18, 256),
    **{f"two adds of 2^{power}": partial(chain, 2**power) for power in (12, 18, 22, 27)},
}
