"""The jobs and reports of `tilecc bench`. Nothing here depends on a time."""

import json
import os
from dataclasses import replace
from itertools import pairwise, permutations
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from tilecc.bench import measuring, reporting, tracks
from tilecc.bench.jobs import Result
from tilecc.cli import bench, main


@pytest.mark.parametrize("name", tracks.JOBS)
def test_both_tracks_compute_each_job(device, name):
    job = tracks.JOBS[name](8192)
    for (run,) in job.contenders.values():
        job.poison()
        assert not job.error() <= job.tolerance
        run()
        assert job.error() <= job.tolerance


def test_losing_and_failing_rows_are_kept():
    losing = Result("a<b", "peer", "TB/s", rate=2.0, share=0.5, target=0.9)
    failing = Result("a<b", "other", "TB/s", failure="wrong: error 1e+00")
    assert "0.500 (MISSES 0.90)" in reporting.row(losing)
    assert "failed: wrong" in reporting.row(failing)
    texts = [element.text for element in ElementTree.fromstring(reporting.chart([losing, failing], "title"))]
    assert {"a<b / peer", "0.50", "a<b / other", "failed"} <= set(texts)


def test_every_contender_is_timed_after_every_other(monkeypatch):
    order = []
    monkeypatch.setattr(measuring, "device_seconds", lambda replay: order.append(replay) or 1.0)
    samples = measuring.steady_seconds("abcd", lambda run, repeats: run)
    assert set(pairwise(order)) >= set(permutations("abcd", 2))
    assert [len(times) for times in samples] == [measuring.ROUNDS] * 4


def test_it_needs_a_gpu(monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "cpu")
    outcome = CliRunner().invoke(main, ["bench"])
    assert outcome.exit_code == 2 and "need a GPU" in outcome.output


def test_the_driver_starts_with_an_empty_cache_unless_warm(monkeypatch):
    seen = []
    monkeypatch.setenv("CUDA_CACHE_PATH", "full")
    monkeypatch.setattr(bench, "current_device", lambda: seen.append(os.environ["CUDA_CACHE_PATH"]))
    for flags in ([], ["--warm"]):
        CliRunner().invoke(main, ["bench", *flags])
    assert [path == "full" for path in seen] == [False, True]


@pytest.mark.gpu
def test_a_wrong_contender_is_not_timed(monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "cuda")
    job = tracks.add(8192)
    right, idle = measuring.measure(
        "add", replace(job, contenders={"tile": job.contenders["tile"], "idle": [int]})
    )
    assert right.rate > 0 and not right.failure
    assert idle.rate == 0 and idle.failure.startswith("wrong")


@pytest.mark.gpu
def test_it_writes_json_and_a_chart(monkeypatch, tmp_path):
    monkeypatch.setenv("TILECC_DEVICE", "cuda")
    report, chart = tmp_path / "report.json", tmp_path / "chart.svg"
    outcome = CliRunner().invoke(
        main, ["bench", "--only", "gather", "--warm", "--json", report, "--chart", chart]
    )
    assert outcome.exit_code == 0, outcome.output
    assert [row["contender"] for row in json.loads(report.read_text())["results"]] == ["tile", "simt"]
    assert "gather / simt" in chart.read_text()
