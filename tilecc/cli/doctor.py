"""`tilecc doctor`."""

import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from itertools import chain
from typing import Literal

import click
import numpy as np

import tilecc as tc
from tilecc.cli.cache import usage
from tilecc.cli.product_trials import TRIALS
from tilecc.cli.terminal import REJECTED, show, styled
from tilecc.core.targets import TARGETS
from tilecc.jit import cache
from tilecc.runtime import devices
from tilecc.runtime.driver import format_version

Finding = tuple[Literal["ok", "warn", "fail"], str, str]
"""A verdict, its subject, and what was found, with the remedy if something is amiss."""

_PACKAGES = ("numpy", "ml_dtypes", "xdsl", "llvmlite", "z3-solver", "cuda-bindings", "nvidia-nvvm")
_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command("doctor")
@click.option(
    "--verify", is_flag=True, help="Also run a set of products on the GPU, and compare them with `cpu`."
)
@click.option("--arch", type=click.Choice(list(TARGETS)), help="The target to verify, if not the usual one.")
@click.option(
    "--timeout", type=click.IntRange(1), default=120, show_default=True, help="Seconds for each product."
)
def command(verify: bool, arch: str | None, timeout: int) -> None:
    """Check the installation, the driver, the GPUs and the cache, and try a launch."""
    if arch and not verify:
        raise click.UsageError("--arch goes with --verify")
    failed = False
    findings = _versions(), _gpus(), _cache(), _trial_launch(), _products(arch, timeout) if verify else ()
    for verdict, subject, text in chain(*findings):
        show(f"{styled(f'{verdict:4}', sys.stdout, _COLOURS[verdict])}  {subject:9} {text}")
        failed |= verdict == "fail"
    sys.exit(REJECTED * failed)


def _versions() -> Iterator[Finding]:
    python = platform.python_version()
    yield "ok", "tilecc", f"{tc.__version__} on Python {python}; targets {', '.join(TARGETS)}"
    found = []
    for package in _PACKAGES:
        try:
            found.append(f"{package} {metadata.version(package)}")
        except metadata.PackageNotFoundError:
            yield "warn", "packages", f"{package} is missing; run `pip install {package}`"
    yield "ok", "packages", ", ".join(found)


def _gpus() -> Iterator[Finding]:
    try:
        driver = devices.driver()
    except tc.DeviceError as error:
        is_needed = os.environ.get("TILECC_DEVICE", "").startswith("cuda")
        yield "fail" if is_needed else "warn", "driver", str(error)
        return
    yield "ok", "driver", f"supports CUDA {format_version(driver.version)}"
    for ordinal in range(driver.gpu_count):
        gpu = driver.properties(ordinal)
        text = f"{gpu.name}, {gpu.memory_bytes / 2**30:.0f} GiB, compute capability {gpu.capability / 10}"
        if targets := devices.targets_for(gpu.capability):
            yield "ok", f"cuda:{ordinal}", f"{text}; runs {', '.join(targets)}"
        else:
            yield "warn", f"cuda:{ordinal}", f"{text}; tilecc needs 8.0, so use another or TILECC_DEVICE=cpu"


def _cache() -> Iterator[Finding]:
    try:
        cache.make_directory()
        tempfile.TemporaryFile(dir=cache.directory()).close()
    except OSError as error:
        remedy = "every process will compile afresh; set TILECC_CACHE_DIR to a folder that you can write"
        yield "warn", "cache", f"cannot write {cache.directory()} ({error.strerror}), so {remedy}"
    else:
        yield "ok", "cache", usage()


@tc.tile.kernel(tile=256)
def _double(z: tc.Partition, x: tc.Tensor) -> None:
    z.store(2 * x.load_like(z))


def _trial_launch() -> Iterator[Finding]:
    x = np.arange(1000, dtype=np.float32)
    z = np.zeros_like(x)
    try:
        _double(z, x).sync()
    except tc.Error as error:
        yield "fail", "launch", str(error)
    except ImportError as error:
        yield "fail", "launch", f"{error}; install tilecc again, with its dependencies"
    else:
        if (z == 2 * x).all():
            yield "ok", "launch", f"a kernel compiled and ran on {tc.current_device()}"
        else:
            yield "fail", "launch", "the result was wrong; run `tilecc cache clear`, then report a bug"


def _products(arch: str | None, timeout: int) -> Iterator[Finding]:
    try:
        kind, usual = tc.current_device(), tc.device_info().arch
    except tc.DeviceError as error:
        yield "fail", "products", str(error)
        return
    gpu = devices.gpu_at(devices.choose_device()[1] or 0) if kind == "cuda" else None
    wanted, place = arch or os.environ.get("TILECC_ARCH"), gpu.properties.name if gpu else kind
    if kind == "cpu":
        yield "fail", "products", "--verify needs a GPU, or TILECC_DEVICE=sim"
    elif gpu and wanted and wanted not in gpu.targets:
        yield "fail", "products", f"{place} cannot run {wanted}; use one of {', '.join(gpu.targets)}"
    else:
        yield from _compare_with_cpu(wanted or usual, place, timeout)


def _compare_with_cpu(arch: str, place: str, timeout: int) -> Iterator[Finding]:
    matches = 0
    for name in TRIALS:
        fault = _run_apart(name, arch, timeout)
        matches += not fault
        yield "fail" if fault else "ok", "product", f"{name}: {fault or 'matches'}"
    summary = f"{matches} of {len(TRIALS)} products match `cpu`, as {arch} on {place}"
    yield "fail" if matches < len(TRIALS) else "ok", "products", f"{summary}; to report it, copy all of this"


def _run_apart(name: str, arch: str, timeout: int) -> str | None:
    """What went wrong. A kernel that hangs or faults takes its process with it."""
    command = sys.executable, "-m", "tilecc.cli.product_trials", name
    settings = os.environ | {"TILECC_ARCH": arch}
    try:
        done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return f"no result in {timeout} s"
    if not done.returncode:
        return None
    return done.stderr.splitlines()[-1] if done.stderr else f"it ended with status {done.returncode}"
