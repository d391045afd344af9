"""Host costs beside Triton's, in one run: launching, replaying a graph, compiling and starting up.

python benchmarks/launch.py [--json FILE]
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

LENGTH = 4096
LAUNCHES = 500
"""In one sample: too few to fill the driver's queue, so the GPU never holds the host back."""


def vectors():
    x, y = torch.randn(2, LENGTH).cuda()
    return torch.empty_like(x), x.clone(), y.clone()


def adder(who):
    """Imports a contender, and gives its vector addition."""
    if who == "tilecc":
        return importlib.import_module("add").add
    kernel = importlib.import_module("triton_launch_peers").add
    return lambda z, x, y: kernel[(LENGTH // 1024,)](z, x, y, LENGTH, BLOCK=1024)


def multiplier(who):
    if who == "tilecc":
        return importlib.import_module("matmul").matmul
    return importlib.import_module("triton_launch_peers").multiply


def interleaved(contenders, sample, rounds):
    samples = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            samples[name].append(sample(contender))
    return {name: times[1:] for name, times in samples.items()}


def host_seconds(launch):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    return (time.perf_counter() - start) / LAUNCHES


def on_stream(kind, add, stream, z, x, y):
    bound = add.options(stream=stream)
    return {
        f"stream=, {kind}": lambda: bound(z, x, y),
        f"options and launch, {kind}": lambda: add.options(stream=stream)(z, x, y),
    }


def launch_costs():
    import triton_launch_peers as peers

    import tilecc as tc

    (z, x, y), add = vectors(), adder("tilecc")
    arrays, others = ([tc.array(each) for each in (z, x, y)] for _ in range(2))
    own, current, side = tc.Stream(), torch.cuda.current_stream(), torch.cuda.Stream()
    contenders = {
        "triton": lambda: peers.add[(LENGTH // 1024,)](z, x, y, LENGTH, BLOCK=1024),
        "torch.add": lambda: torch.add(x, y, out=z),
        "checked": lambda: add(z, x, y),
        "prepared": add.prepare(z, x, y),
        "triton, new output": lambda: peers.add[(LENGTH // 1024,)](
            torch.empty_like(x), x, y, LENGTH, BLOCK=1024
        ),
        "checked, new output": lambda: add(torch.empty_like(x), x, y),
        "checked, tc.Array": lambda: add(*arrays),
        "prepared, tc.Array": add.prepare(*arrays),
    }
    streams = dict(zip(STREAM_KINDS, (own, own, current, side), strict=True))
    for kind, stream in streams.items():
        contenders |= on_stream(kind, add, stream, *(others if kind == "tc.Array" else (z, x, y)))
    for name in ("triton", "checked", "prepared"):
        z.zero_()
        contenders[name]()
        assert torch.equal(z, x + y), name
    return interleaved(contenders, host_seconds, rounds=30)


def library_costs():
    from tilecc import kernels

    functional = torch.nn.functional
    x, y, w, q, k, v = (
        torch.randn(shape, device="cuda", dtype=torch.bfloat16)
        for shape in (*[(64, 64)] * 2, 64, *[(1, 2, 64, 64)] * 3)
    )
    pairs = {
        "add": (lambda: kernels.add(x, y), lambda: torch.add(x, y)),
        "softmax": (lambda: kernels.softmax(x), lambda: torch.softmax(x, -1)),
        "rms_norm": (lambda: kernels.rms_norm(x, w), lambda: functional.rms_norm(x, (64,), w, 1e-6)),
        "matmul": (lambda: kernels.matmul(x, y), lambda: torch.matmul(x, y)),
        "attention": (
            lambda: kernels.attention(q, k, v),
            lambda: functional.scaled_dot_product_attention(q, k, v),
        ),
    }
    contenders = {}
    for name, (ours, theirs) in pairs.items():
        for _ in range(2):
            torch.testing.assert_close(ours(), theirs(), rtol=0.02, atol=0.02)
        contenders |= {f"kernels.{name}": ours, f"PyTorch's {name}": theirs}
    return interleaved(contenders, host_seconds, rounds=30)


def graph_costs():
    import tilecc as tc

    (z, x, y), add = vectors(), adder("tilecc")
    add(z, x, y)
    ours, theirs, all_torch = tc.graph(), torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    for recording, launch in (
        (ours, lambda: add(z, x, y)),
        (torch.cuda.graph(theirs), lambda: add(z, x, y)),
        (torch.cuda.graph(all_torch), lambda: torch.add(x, y, out=z)),
    ):
        with recording:
            for _ in range(1000):
                launch()

    def seconds_per_kernel(graph):
        z.zero_()
        torch.cuda.synchronize()
        start = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        assert torch.equal(z, x + y)
        return seconds / 1000

    graphs = {"tc.graph": ours, "torch.cuda.graph": theirs, "torch.cuda.graph of torch.add": all_torch}
    return interleaved(graphs, seconds_per_kernel, rounds=30)


def child(who):
    """In a new process that has PyTorch and a context: the first kernel, and then a matmul."""
    z, x, y = vectors()
    a, b = torch.randn(2, 4096, 4096, device="cuda", dtype=torch.bfloat16)
    c, marks = torch.empty_like(a), []

    def mark():
        torch.cuda.synchronize()
        marks.append(time.perf_counter())

    mark()
    add = adder(who)
    mark()
    add(z, x, y)
    mark()
    multiply = multiplier(who)
    mark()
    multiply(c, a, b)
    mark()
    assert torch.equal(z, x + y)
    torch.testing.assert_close(c[:8].float(), a[:8].float() @ b.float(), rtol=0.01, atol=0.5)
    times = {
        "first kernel": marks[2] - marks[0],
        "first launch": marks[2] - marks[1],
        "matmul": marks[4] - marks[3],
    }
    print(json.dumps(times))


def start_up_costs(rounds):
    def run(who, folder):
        caches = {
            name: f"{folder}/{name}" for name in ("TILECC_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
        }
        command = [sys.executable, __file__, "--child", who]
        times = json.loads(subprocess.check_output(command, env=os.environ | caches))
        print(who, times, file=sys.stderr)
        return times

    samples = {}
    for _ in range(rounds):
        for who in ("tilecc", "triton"):
            with tempfile.TemporaryDirectory() as folder:
                for state in ("cold", "warm"):
                    for what, seconds in run(who, folder).items():
                        samples.setdefault(f"{who}: {state} {what}", []).append(seconds)
    return samples


STREAM_KINDS = "tc.Array", "tc.Stream", "current", "another"
TARGETS = (
    ("checked", "triton", 0.55),
    *(
        (name, "triton", 0.7)
        for name in (
            "checked, tc.Array",
            *map(", ".join, product(("stream=", "options and launch"), STREAM_KINDS)),
        )
    ),
    *(
        (f"kernels.{name}", f"PyTorch's {name}", 2.0)
        for name in ("add", "softmax", "rms_norm", "matmul", "attention")
    ),
    ("prepared", "triton", 0.4),
    ("tc.graph", "torch.cuda.graph", 1.05),
    ("tilecc: cold first kernel", "triton: cold first kernel", 0.7),
    ("tilecc: cold matmul", "triton: cold matmul", 1.0),
)


def report(samples):
    import triton

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {triton.__version__}")
    medians = {name: statistics.median(times) for name, times in samples.items()}
    for name, times in samples.items():
        scale, unit = (1e6, "us") if medians[name] < 1e-3 else (1e3, "ms")
        low, high = min(times) * scale, max(times) * scale
        print(f"{name:32} {medians[name] * scale:9.2f} {unit}   ({low:.2f} to {high:.2f}, n = {len(times)})")
    limits = [
        (f"{ours} / {peer}", medians[ours] / medians[peer], most)
        for ours, peer, most in TARGETS
        if ours in medians
    ]
    if warm := medians.get("tilecc: warm first launch"):
        limits.append(("first launch from a warm cache, ms", warm * 1e3, 20))
    for name, value, most in limits:
        print(f"{name:56} {value:6.2f}   at most {most}: {'met' if value <= most else 'MISSED'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", type=Path, help="write every sample, in seconds")
    parser.add_argument("--processes", type=int, default=3, help="rounds of new processes; 0 skips them")
    parser.add_argument("--start-up-only", action="store_true", help="skip launches and graphs")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return child(options.child)
    samples = {} if options.start_up_only else launch_costs() | library_costs() | graph_costs()
    samples |= start_up_costs(options.processes)
    report(samples)
    if options.json:
        options.json.write_text(json.dumps(samples, indent=1))


if __name__ == "__main__":
    main()
