"""What a library needs to know of a device to choose its kernels' sizes."""

from typing import Any, NamedTuple

from tilecc.core.targets import TARGETS
from tilecc.runtime import staging
from tilecc.runtime.devices import simulated_arch
from tilecc.runtime.driver import SIMULATED, SIMULATED_RATES
from tilecc.runtime.interop import describe


class DeviceInfo(NamedTuple):
    arch: str
    """The target that kernels are compiled for. The next three are its own."""
    shared_bytes: int
    has_wgmma: bool
    has_clusters: bool
    multiprocessors: int
    cycles_per_second: int
    bytes_per_second: int
    """The peak rates of a multiprocessor, and of the device's memory."""
    has_tma: bool = False
    has_tcgen05: bool = False
    """These two are the target's again."""


def device_info(like: Any = None) -> DeviceInfo:
    """Of the device on which a launch on this array would run. `cpu` and `sim` give an H100's sizes."""
    _, gpu = staging.place("tc.device_info", {} if like is None else {"like": describe(like)}, None, None)
    target, own = (TARGETS[gpu.arch], gpu.properties) if gpu else (TARGETS[simulated_arch()], SIMULATED)
    return DeviceInfo(
        *(target.name, target.shared_bytes, target.matrix_unit == "wgmma", target.has_clusters),
        own.multiprocessors,
        *(gpu.peak_rates if gpu else SIMULATED_RATES),
        *(target.has_tma, target.matrix_unit == "tcgen05"),
    )
