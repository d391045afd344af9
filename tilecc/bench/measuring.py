"""Checks and times a job's contenders, interleaved so that a drifting clock favours none."""

import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

import tilecc as tc
from tilecc.bench.jobs import Job, Recorder, Result, Run
from tilecc.runtime.devices import gpu_at

ROUNDS = 41
SAMPLE_SECONDS = 2e-3
LAUNCH_SAMPLES = 9


def record(run: Run, repeats: int) -> Run:
    with tc.graph() as graph:
        for _ in range(repeats):
            run()
    return lambda: graph.replay(stream=0)


def device_seconds(replay: Run) -> float:
    """Of a replay that follows another, since an idle GPU reads short kernels far too slow."""
    gpu = gpu_at(0)
    with gpu:
        start, end = (gpu.driver.create_event(timed=True) for _ in range(2))
        for event in (start, end):
            replay()
            gpu.driver.record_event(event, 0)
        gpu.driver.synchronize_event(end)
        seconds = gpu.driver.seconds_between(start, end)
        for event in (start, end):
            gpu.driver.destroy_event(event)
    return seconds


def steady_seconds(runs: Sequence[Run], recorder: Recorder = record) -> list[list[float]]:
    """For each run, its seconds in each round."""
    once = min(device_seconds(recorder(run, 1)) for run in runs)
    repeats = max(1, min(200, round(SAMPLE_SECONDS / once)))
    replays = [recorder(run, repeats) for run in runs]
    samples: list[list[float]] = [[] for _ in runs]
    # A run inherits the clock that its predecessor's power draw left, so each round has a new order.
    shuffler = random.Random(0)
    for _ in range(ROUNDS):
        for index in shuffler.sample(range(len(runs)), len(runs)):
            samples[index].append(device_seconds(replays[index]) / repeats)
    return samples


def _host_seconds(run: Run) -> float:
    start = time.perf_counter()
    run()
    seconds = time.perf_counter() - start
    with gpu_at(0):
        gpu_at(0).driver.synchronize()
    return seconds


def _try_out(result: Result, job: Job, run: Run) -> Result:
    job.poison()
    try:
        first = _host_seconds(run)
    except Exception as failure:  # A peer may raise anything, and its row is kept.
        return replace(result, failure=f"{type(failure).__name__}: {failure}".splitlines()[0])
    error = job.error()
    if not error <= job.tolerance:
        return replace(result, error=error, failure=f"wrong: error {error:.1e}")
    launch = statistics.median(_host_seconds(run) for _ in range(LAUNCH_SAMPLES))
    return replace(result, error=error, first_call_seconds=first, launch_seconds=launch)


def measure(name: str, job: Job, recorder: Recorder = record) -> list[Result]:
    """One row a contender: its best config or, if none works, its failure."""
    runs = {
        (contender, config): run
        for contender, sweep in job.contenders.items()
        for config, run in enumerate(sweep)
    }
    results = {
        key: _try_out(Result(name, key[0], job.unit, config=key[1]), job, run) for key, run in runs.items()
    }
    working = [key for key, result in results.items() if not result.failure]
    for key, samples in zip(
        working, steady_seconds([runs[key] for key in working], recorder) if working else (), strict=True
    ):
        low, median, high = statistics.quantiles(samples)
        results[key] = replace(
            results[key], seconds=median, spread=(high - low) / median, rate=job.amount / median / 1e12
        )
    subject, *peers = (
        max(
            (result for result in results.values() if result.contender == contender),
            key=lambda result: result.rate,
        )
        for contender in job.contenders
    )
    return [subject] + [
        replace(
            peer,
            share=subject.rate / peer.rate if peer.rate else None,
            target=job.targets.get(peer.contender),
        )
        for peer in peers
    ]
