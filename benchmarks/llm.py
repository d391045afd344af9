"""Decodes with Qwen3-4B's shape on examples/llm, beside transformers, and profiles a whole generation.

python benchmarks/llm.py [--no-peers]

It needs a GPU, PyTorch and transformers. The exit status is 1 if a target is missed.
"""

import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import torch

import tilecc as tc
from tilecc import kernels

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "examples" / "llm"))
from config import PRESETS, parse_config  # noqa: E402
from engine import BatchEngine, Engine  # noqa: E402
from weights import read_random  # noqa: E402

PROMPT, NEW_TOKENS, RUNS = list(range(1000, 1128)), 256, 5
BANDWIDTH_SHARE, SPARE_BYTES = 0.85, 1e9
SHORT_PREFILL_RATE, LONG_PROMPT, PRODUCT_SHARE, SEQUENCES, BATCH_GAIN = 15_000, 4096, 0.7, 32, 20


def add_bandwidth():
    """In bytes a second, on 2**28 random f32."""
    x, y, z = (torch.randn(2**28, device="cuda") for _ in range(3))
    events = [torch.cuda.Event(enable_timing=True) for _ in range(31)]
    for event in events:
        kernels.add(x, y, out=z)
        event.record()
    assert torch.equal(z, x + y)
    return 3 * z.nbytes / statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:])) * 1e3


def rates(engine):
    """Tokens a second of prefill and of decode, by the host's clock."""
    began = time.perf_counter()
    times = [time.perf_counter() for _ in engine.generate(PROMPT)]
    assert len(times) == NEW_TOKENS
    return len(PROMPT) / (times[0] - began), (NEW_TOKENS - 1) / (times[-1] - times[0])


def product_rate():
    """Of the 4096³ product, in operations a second."""
    a, b, c = torch.randn(3, 4096, 4096, device="cuda", dtype=torch.bfloat16)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(201)]
    for event in events:
        kernels.matmul(a, b.T, out=c)
        event.record()
    events[-1].synchronize()
    return 2 * 4096**3 / statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:])) * 1e3


def long_prefill_rate(config):
    """In operations a second: the layers' products, and causal attention."""
    engine, seconds = Engine(config, read_random, LONG_PROMPT + 1), []
    for _ in range(RUNS + 1):
        began = time.perf_counter()
        next(engine.generate(range(LONG_PROMPT)))
        seconds.append(time.perf_counter() - began)
    weights = sum(x.size for layer in engine.model.weights.layers for x in layer if x is not None)
    attention = config.layers * config.heads * config.head_width * LONG_PROMPT
    return 2 * LONG_PROMPT * (weights + attention) / statistics.median(seconds[1:])


def batch_rate(config):
    """Tokens a second of decode, over all sequences. Their prompts' lengths lie round the lone one's."""
    prompts = [list(range(n, n + len(PROMPT) + 2 * n - SEQUENCES + 1)) for n in range(SEQUENCES)]
    engine, found = BatchEngine(config, read_random, [len(each) + NEW_TOKENS for each in prompts]), []
    for _ in range(3):
        times = [time.perf_counter() for _ in engine.generate_all(prompts)]
        found.append(SEQUENCES * (NEW_TOKENS - 1) / (times[-1] - times[0]))
    return statistics.median(found)


def peak_memory(engine):
    """The most in use on the whole GPU during a generation, the CUDA context included."""
    with ThreadPoolExecutor(1) as pool:
        generation, peak = pool.submit(rates, engine), 0
        while not generation.done():
            free, total = torch.cuda.mem_get_info()
            peak = max(peak, total - free)
            time.sleep(1e-3)
        generation.result()
    return peak


def foreign_kernels(engine):
    """Prints all that the GPU does in one generation, and gives the kernels that are not tilecc's."""
    ours = {
        value.definition.name
        for name, module in list(sys.modules.items())
        if name in ("engine", "model", "tilecc.jit.check_kernels") or name.startswith("tilecc.kernels.")
        for value in vars(module).values()
        if isinstance(value, tc.Kernel)
    }
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        rates(engine)
    rows = [row for row in profile.key_averages() if row.device_type == torch.autograd.DeviceType.CUDA]
    assert any(row.key in ours for row in rows), "the profiler saw no kernel"
    print("On the GPU (launches overlap, so a kernel's time includes its wait for the one before):")
    for row in sorted(rows, key=lambda row: -row.device_time_total):
        print(f"  {row.key:40} {row.count:6} calls {row.device_time_total / 1e3:9.2f} ms")
    return [row.key for row in rows if row.key not in ours and not row.key.startswith(("Memcpy", "Memset"))]


@click.command(help=__doc__)
@click.option(
    "--peers/--no-peers", default=True, help="Time transformers too, which compiles for a minute or so."
)
@click.option("--layers", type=click.IntRange(1), help="Fewer than the model's, for a quick trial.")
def main(peers, layers):
    settings = PRESETS["qwen3-4b"] | ({"num_hidden_layers": layers} if layers else {})
    config, context = parse_config(settings), len(PROMPT) + NEW_TOKENS
    if peers:
        # It warms up meanwhile, but times nothing until its input is closed, and ends before tilecc is timed.
        command = [sys.executable, HERE / "llm_peer.py", json.dumps([settings, PROMPT, NEW_TOKENS])]
        peer = subprocess.Popen(command, stdin=subprocess.PIPE)
    print(f"{torch.cuda.get_device_name()}: {len(PROMPT)} prompt tokens, {NEW_TOKENS} new ones")
    engine = Engine(config, read_random, context)
    rates(engine)
    if peers:
        peer.communicate()

    memory, allowed = peak_memory(engine), config.weight_bytes() + config.cache_bytes(context) + SPARE_BYTES
    prefills, decodes = zip(*(rates(engine) for _ in range(RUNS)), strict=True)
    decode, bandwidth = statistics.median(decodes), add_bandwidth()
    share = config.weight_bytes() * decode / bandwidth
    print(
        f"tilecc: prefill {statistics.median(prefills):.0f} tokens/s, decode {decode:.1f} tokens/s", end=" "
    )
    print(f"(median of {RUNS}, from {min(decodes):.1f} to {max(decodes):.1f})")
    foreign = foreign_kernels(engine)
    prefill, long, product, batch = (
        statistics.median(prefills),
        long_prefill_rate(config),
        product_rate(),
        batch_rate(config),
    )
    verdicts = {
        f"a short prompt is read at {prefill:.0f} tokens/s": prefill >= SHORT_PREFILL_RATE,
        f"a long one at {long / 1e12:.0f} TFLOP/s, {long / product:.1%} of the product's": long
        >= PRODUCT_SHARE * product,
        f"{SEQUENCES} sequences decode {batch:.0f} tokens/s, {batch / decode:.1f} times one": batch
        >= BATCH_GAIN * decode,
        f"weights stream at {share:.1%} of add's {bandwidth / 1e12:.2f} TB/s": share >= BANDWIDTH_SHARE,
        f"peak memory is {memory / 1e9:.2f} GB, of {allowed / 1e9:.2f} GB allowed": memory <= allowed,
        f"kernels that tilecc did not compile: {', '.join(foreign) or 'none'}": not foreign,
    }
    for text, met in verdicts.items():
        print("met:   " if met else "MISSED:", text)
    sys.exit(0 if all(verdicts.values()) and not (peers and peer.returncode) else 1)


if __name__ == "__main__":
    main()
