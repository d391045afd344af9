"""Lets `tilecc bench` time contenders that launch through PyTorch, and checks their results."""

import numpy as np
import torch

from tilecc.bench.jobs import Job

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def record(run, repeats):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            run()
    return graph.replay


def cuda_launch(function, grid, block, *arguments, **options):
    """Of a CuPy kernel, on PyTorch's current stream. Numbers pass as 32 bits."""
    import cupy

    numbers = {int: np.int32, float: np.float32}
    plain = tuple(np.uint64(a.data_ptr()) if torch.is_tensor(a) else numbers[type(a)](a) for a in arguments)

    def run():
        stream = cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream)
        function(grid, block, plain, stream=stream, **options)

    return run


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device=DEVICE).to(dtype)


class Output:
    """Where a job's contenders leave their result. One that allocates its own is wrapped in `keep`."""

    def __init__(self, *shape, dtype=torch.bfloat16):
        self.tensor = self.latest = torch.empty(shape, dtype=dtype, device=DEVICE)

    def keep(self, compute):
        def run():
            self.latest = compute()

        return run

    def job(self, amount, unit, contenders, expected, tolerance, targets, part=lambda tensor: tensor):
        def poison():
            self.latest = self.tensor.fill_(float("nan"))

        def error():
            return float((part(self.latest).to(expected.dtype) - expected).norm() / expected.norm())

        sweeps = {name: runs if isinstance(runs, list) else [runs] for name, runs in contenders.items()}
        return Job(amount, unit, sweeps, poison, error, tolerance, targets)
