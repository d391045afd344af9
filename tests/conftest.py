"""Fixtures that every test shares."""

import gc
import os

import pytest

from tilecc.runtime.devices import has_gpu

os.environ.setdefault("TILECC_VERIFY_IR", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILECC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """A full collection would otherwise walk PyTorch and every kernel so far, for seconds."""
    gc.collect()
    gc.freeze()


@pytest.fixture(params=["cpu", "sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """Runs the test on each device in turn. `sim` stands for sm_90a unless the test sets TILECC_ARCH."""
    monkeypatch.setenv("TILECC_DEVICE", request.param)
    monkeypatch.delenv("TILECC_ARCH", raising=False)
    return request.param


@pytest.fixture
def compilations(monkeypatch):
    """All that the test makes."""
    from tilecc.compiler.driver import Compilation

    made, construct = [], Compilation.__init__

    def recording(self, *arguments):
        construct(self, *arguments)
        made.append(self)

    monkeypatch.setattr(Compilation, "__init__", recording)
    return made


@pytest.fixture
def assembling(compilations):
    """Has ptxas assemble whatever the test compiles for `sim`, so that the back end is run without a GPU."""
    yield
    for compilation in compilations:
        if "lowered" in vars(compilation) and "ptx" not in vars(compilation):
            assert compilation.cubin()
