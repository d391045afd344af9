"""`tilecc bench`."""

import json
import os
import platform
import re
import runpy
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import click

from tilecc.bench import measuring, reporting, tracks
from tilecc.cli.terminal import OUTPUT_FILE, Failure, check_destinations, write_files
from tilecc.runtime.devices import current_device, gpu_at
from tilecc.runtime.driver import format_version

_PACKAGES = ("tilecc", "llvmlite", "cuda-bindings", "torch", "triton", "cupy-cuda13x")
_CACHE_SETTINGS = ("TILECC_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")


@contextmanager
def _empty_caches() -> Iterator[None]:
    before = {name: os.environ[name] for name in _CACHE_SETTINGS if name in os.environ}
    with tempfile.TemporaryDirectory() as empty:
        os.environ.update({name: f"{empty}/{name}" for name in _CACHE_SETTINGS})
        try:
            yield
        finally:
            for name in _CACHE_SETTINGS:
                del os.environ[name]
            os.environ.update(before)


def _load(suite: Path | None) -> dict[str, Any]:
    if suite is None:
        return vars(tracks)
    sys.path.insert(0, str(suite.resolve().parent))
    try:
        names = runpy.run_path(str(suite))
    except Exception as error:
        raise Failure(f"cannot load {suite}: {type(error).__name__}: {error}") from error
    if "JOBS" not in names:
        raise Failure(f"{suite} defines no JOBS")
    return names


def _machine() -> dict[str, str]:
    gpu = gpu_at(0)
    installed = {found.name: found.version for found in metadata.distributions()}
    return {
        "gpu": gpu.properties.name,
        "driver": f"CUDA {format_version(gpu.driver.version)}",
        "python": platform.python_version(),
    } | {name: installed[name] for name in _PACKAGES if name in installed}


@click.command("bench")
@click.argument("suite", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--only", default="", metavar="TEXT", help="Run the jobs whose names match this regular expression."
)
@click.option("--json", "json_path", type=OUTPUT_FILE, help="Write the results.")
@click.option("--chart", type=OUTPUT_FILE, help="Write an SVG chart.")
@click.option("--warm", is_flag=True, help="Use the disk caches, so that first calls do not compile.")
def command(suite: Path | None, only: str, json_path: Path | None, chart: Path | None, warm: bool) -> None:
    """Check and time the jobs of SUITE on the GPU; by default, four jobs in both tracks.

    It reports each contender's first call (a cold compile), its host time a launch, and its steady time in
    a CUDA graph. The exit status is 1 if the subject of a job fails or gives a wrong result.
    """
    check_destinations([json_path, chart])
    # The driver reads where its cache is when it starts, so this comes before asking for a GPU.
    with nullcontext() if warm else _empty_caches():
        if current_device() != "cuda":
            raise Failure("benchmarks need a GPU; `tilecc doctor` says why none is in use")
        names = _load(suite)
        try:
            jobs = {name: make for name, make in names["JOBS"].items() if re.search(only, name)}
        except re.error as error:
            raise Failure(f"--only is not a regular expression: {error}") from error
        if not jobs:
            raise Failure(f"no job matches; there are: {', '.join(names['JOBS'])}")
        machine, tables = _machine(), []
        click.echo(", ".join(f"{name} {value}" for name, value in machine.items()) + f"\n{reporting.HEADER}")
        for name, make in jobs.items():
            tables.append(measuring.measure(name, make(), names.get("record", measuring.record)))
            click.echo("\n".join(map(reporting.row, tables[-1])))
    results = [result for table in tables for result in table]
    if json_path:
        report = {
            "version": 1,
            "machine": machine,
            "cold": not warm,
            "results": [asdict(found) for found in results],
        }
        write_files({json_path: json.dumps(report, indent=1) + "\n"})
    if chart:
        title = f"Speed of {results[0].contender} as a share of each contender's, on an {machine['gpu']}"
        write_files({chart: reporting.chart(results, title)})
    if any(table[0].failure for table in tables):
        raise SystemExit(1)
