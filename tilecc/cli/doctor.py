"""`tilecc doctor`."""

import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from typing import Literal

import click
import numpy as np

import tilecc as tc
from tilecc.cli.cache import usage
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
def command() -> None:
    """Check the installation, the driver, the GPUs and the cache, and try a launch."""
    failed = False
    for examine in (_versions, _gpus, _cache, _trial_launch):
        for verdict, subject, text in examine():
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
