"""Which device runs kernels, and the state that tilecc keeps for each GPU."""

import os
import sys
import threading
from functools import cache, cached_property
from typing import Any, Literal

from tilecc.core.errors import DeviceError
from tilecc.core.targets import DEFAULT_ARCH, TARGETS
from tilecc.runtime.captures import Captures
from tilecc.runtime.driver import Driver, Enqueue, PeakRates
from tilecc.runtime.faults import FaultRecord
from tilecc.runtime.retention import Retention

DeviceKind = Literal["cuda", "cpu", "sim"]

_starting = threading.RLock()
_drivers: list[Driver] = []
_gpus: dict[int, "Gpu"] = {}


class Gpu:
    """One GPU. `with gpu:` makes its primary context current, and then restores the thread's own."""

    def __init__(self, driver: Driver, ordinal: int) -> None:
        self.driver, self.ordinal = driver, ordinal
        self.properties = driver.properties(ordinal)
        self._context = driver.primary_context(ordinal)
        self.lock = threading.Lock()
        """Held from ordering a use of memory until it is enqueued."""
        self.captures = Captures(driver, ordinal)
        self.thread_state = threading.local()
        self.retention = Retention(driver, budget=self.properties.memory_bytes // 16)
        self.functions: dict[str, Any] = {}
        """Loaded kernels by digest. They are never unloaded, since a graph may still launch them."""
        self._markers: dict[int, int] = {}
        with self, driver.beside_captures():
            self.faults = FaultRecord(driver.allocate_mapped(FaultRecord.SIZE))
            self._event = driver.create_event()

    def __enter__(self) -> None:
        self.driver.push_context(self._context)

    def __exit__(self, *exception: object) -> None:
        self.driver.pop_context()

    @cached_property
    def pool(self) -> Any:
        """It keeps freed memory. The driver takes that back if another allocation in the process needs it."""
        assert self.properties.has_pools
        return self.driver.create_pool(self.ordinal, kept_bytes=self.properties.memory_bytes)

    @cached_property
    def peak_rates(self) -> PeakRates:
        return self.driver.peak_rates(self.ordinal)

    @cached_property
    def targets(self) -> list[str]:
        return targets_for(self.properties.capability)

    @property
    def arch(self) -> str:
        """The target to compile for: the best, or TILECC_ARCH if this GPU can run that."""
        if not (targets := self.targets):
            capability = self.properties.capability / 10
            raise DeviceError(f"{self.properties.name} has compute capability {capability}; tilecc needs 8.0")
        chosen = os.environ.get("TILECC_ARCH", "")
        return chosen if chosen in targets else targets[0]

    def order(self, first: int, then: int) -> None:
        """Makes stream `then` wait for what is on stream `first` by now. The caller holds `lock`."""
        self.driver.record_event(self._event, first)
        self.driver.wait_event(then, self._event)

    def orderer(self, first: int, then: int) -> tuple[Enqueue, Enqueue]:
        """The two calls of `order`. They need no lock, as their event is recorded on no other stream."""
        if first not in self._markers:
            with self:
                self._markers.setdefault(first, self.driver.create_event())
        return self.driver.orderer(self._markers[first], first, then)

    def raise_fault(self) -> None:
        if self.faults.state.value:
            # Other threads of the failed kernel would fill the record again as soon as it is cleared.
            # During a capture there is no waiting for them, so the failure may be raised once more.
            with self, self.captures.idle_gpu(patient=False):
                self.faults.raise_and_clear()


def targets_for(capability: int) -> list[str]:
    """The targets whose PTX runs on such a GPU, the best first, but last any that a user has to choose."""
    runnable = (
        target
        for target in TARGETS.values()
        if target.capability == capability or (target.capability < capability and target.name[-1].isdigit())
    )
    return [
        target.name for target in sorted(runnable, key=lambda target: (target.is_opt_in, -target.capability))
    ]


def driver() -> Driver:
    with _starting:
        if not _drivers:
            _drivers.append(Driver())
        return _drivers[0]


def gpu_at(ordinal: int) -> Gpu:
    if (gpu := _gpus.get(ordinal)) is not None:
        return gpu
    with _starting:
        if not 0 <= ordinal < driver().gpu_count:
            raise DeviceError(f"there is no cuda:{ordinal}; the driver sees {driver().gpu_count} GPU(s)")
        if ordinal not in _gpus:
            _gpus[ordinal] = Gpu(driver(), ordinal)
        return _gpus[ordinal]


def gpus_in_use() -> list[Gpu]:
    return list(_gpus.values())


@cache
def has_gpu() -> bool:
    try:
        return driver().gpu_count > 0
    except DeviceError:
        return False


@cache
def _default_device() -> DeviceKind:
    try:
        driver()
    except DeviceError as error:
        reason = str(error).partition(";")[0]
        print(f"tilecc: {reason}, so kernels run on the CPU (TILECC_DEVICE=cpu hides this)", file=sys.stderr)
        return "cpu"
    return "cuda"


def device_name(device: str | int | None) -> str | None:
    """An ordinal names a GPU, and another library's device object stands for its text."""
    if device is None:
        return None
    return f"cuda:{device}" if isinstance(device, int) else str(device)


def choose_device(name: str | int | None = None) -> tuple[DeviceKind, int | None]:
    """The kind of device, and the ordinal if one is named. The default is TILECC_DEVICE."""
    if isinstance(name, int):
        return "cuda", name
    match (text := str(name or os.environ.get("TILECC_DEVICE") or _default_device())).split(":"):
        case ["cuda"]:
            return "cuda", None
        case ["cuda", ordinal] if ordinal.isdecimal():
            return "cuda", int(ordinal)
        case ["cpu"]:
            return "cpu", None
        case ["sim"]:
            return "sim", None
    raise DeviceError(
        f"{'the device' if name else 'TILECC_DEVICE'} is {text!r}; use cuda, cuda:N, cpu or sim"
    )


def current_device() -> DeviceKind:
    """Where kernels run: "cuda", "cpu" or "sim"."""
    return choose_device()[0]


def simulated_arch() -> str:
    arch = os.environ.get("TILECC_ARCH") or DEFAULT_ARCH
    if arch not in TARGETS:
        raise DeviceError(f"TILECC_ARCH is {arch!r}; use one of {', '.join(TARGETS)}")
    return arch
