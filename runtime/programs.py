"""Compiled kernels that are ready to run, and the plans that launch them on checked layouts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tilecc.core.errors import ContractError
from tilecc.core.manifest import ArrayArgument, Fault, Manifest
from tilecc.core.targets import RESERVED_SHARED_BYTES, Target
from tilecc.runtime.contract import Contract
from tilecc.runtime.counters import counters_of
from tilecc.runtime.devices import Gpu
from tilecc.runtime.driver import SIMULATED, Enqueue, Geometry
from tilecc.runtime.faults import defer_host_error, kernel_error
from tilecc.runtime.locks import host_stream
from tilecc.runtime.occupancy import Resident
from tilecc.runtime.parameters import Packer, Parameters
from tilecc.runtime.records import ArrayRecord
from tilecc.runtime.tracing import Ready, Step
from tilecc.runtime.work import Use, Work

_MAX_STREAMS = 64

Interpreter = Callable[[list[Any], tuple[int, ...]], Fault | None]
"""Takes NumPy views and scalars in the order of the manifest's arguments, and the grid."""


class HostProgram(Resident):
    def __init__(self, manifest: Manifest, interpret: Interpreter, target: Target) -> None:
        self.manifest, self.interpret, self._target = manifest, interpret, target
        self.device_name, self.shared_limit = target.name, target.shared_bytes

    def resident_blocks(self, shared_bytes: int) -> int:
        """As on an H100's multiprocessors, were registers no limit."""
        target, warps = self._target, -(-math.prod(self.manifest.block) // 32)
        by_memory = (target.shared_bytes + RESERVED_SHARED_BYTES) // (shared_bytes + RESERVED_SHARED_BYTES)
        blocks = SIMULATED.multiprocessors * min(
            target.resident_blocks, target.resident_warps // warps, by_memory
        )
        return blocks - blocks % self.manifest.cluster

    def plan(self, contract: Contract) -> "HostPlan":
        return HostPlan(self, contract)


@dataclass(frozen=True)
class HostPlan:
    program: HostProgram
    contract: Contract

    def work(
        self,
        records: Sequence[ArrayRecord],
        scalars: tuple[Any, ...],
        stream: Any,
        unchanged: Callable[[], bool],
    ) -> Work:
        contract, manifest = self.contract, self.contract.manifest
        values = contract.admit(tuple(record.pointer for record in records), scalars)
        self.program.admit(contract, values)
        for array, record in zip(contract.arrays, records, strict=True):
            values[array.name] = record.host_view()

        def run(_: int) -> None:
            if 0 in contract.grid:
                return
            counters = [np.zeros(contract.counters, np.int64)] if contract.counters else []
            with host_stream:
                arguments = [values[each.name] for each in manifest.arguments]
                fault = self.program.interpret([*arguments, *counters], contract.grid)
            if fault is None:
                return
            # A call on host arrays of another library waits, on every device.
            if any(record.framework != "tilecc" for record in records):
                raise kernel_error(manifest, fault)
            defer_host_error(kernel_error(manifest, fault))

        return Work(None, _uses(contract.arrays, records), run)


class GpuProgram(Resident):
    def __init__(self, gpu: Gpu, manifest: Manifest, function: Any) -> None:
        self.gpu, self.manifest, self.function = gpu, manifest, function
        self.device_name, self.shared_limit = gpu.properties.name, gpu.properties.shared_bytes
        self._resident: dict[int, int] = {}

    def resident_blocks(self, shared_bytes: int) -> int:
        if shared_bytes not in self._resident:
            gpu, one_cluster = (
                self.gpu,
                Geometry((self.manifest.cluster, 1, 1), self.manifest.block, shared_bytes),
            )
            with gpu, gpu.driver.beside_captures():
                found = gpu.driver.resident_blocks(self.function, one_cluster, gpu.properties.multiprocessors)
            self._resident[shared_bytes] = found
        return self._resident[shared_bytes]

    def plan(self, contract: Contract) -> "GpuPlan":
        return GpuPlan(self, contract)

    def geometry(self, grid: tuple[int, ...]) -> Geometry:
        manifest = self.manifest
        if manifest.schedule in ("linear", "spanning"):
            grid = (math.prod(grid) * manifest.cluster,)
        elif manifest.schedule == "persistent":
            resident = max(self.resident_blocks(manifest.shared_bytes), manifest.cluster)
            grid = (min(resident, -(-math.prod(grid) // manifest.cluster) * manifest.cluster),)
        overlaps = manifest.overlaps_previous and self.gpu.properties.capability >= 90
        return Geometry(
            (*grid, 1, 1)[:3], manifest.block, manifest.shared_bytes, overlaps, manifest.cooperative
        )


def check_fits(gpu: Gpu, manifest: Manifest) -> None:
    if manifest.shared_bytes > gpu.properties.shared_bytes:
        raise ContractError(
            f"`{manifest.name}` needs {manifest.shared_bytes} bytes of shared memory, and "
            f"{gpu.properties.name} has {gpu.properties.shared_bytes}"
        )


class GpuPlan:
    def __init__(self, program: GpuProgram, contract: Contract) -> None:
        self.gpu, self.contract, self._function = program.gpu, contract, program.function
        self._packer = Packer(self.gpu, contract)
        self._admit, geometry, driver = program.admit, program.geometry(contract.grid), self.gpu.driver
        self._config_for = lru_cache(_MAX_STREAMS)(
            lambda stream, size: driver.configure(replace(geometry, shared_bytes=size), stream)
        )
        self._action = f"launching `{contract.manifest.name}`"

    def pack(self, pointers: tuple[int, ...], scalars: tuple[Any, ...]) -> Parameters:
        """Finishes the checks."""
        values = self.contract.admit(pointers, scalars)
        return self._packer.pack(pointers, values, self._admit(self.contract, values))

    def launcher(self, parameters: Parameters, stream: int) -> Enqueue:
        if 0 in self.contract.grid:
            return lambda: 0
        config = self._config_for(stream, parameters.shared_bytes)
        if self.contract.counters:
            return partial(self._launch_with_counters, config, parameters, stream)
        launch = self.gpu.driver.launcher(config, self._function, parameters.table)
        vars(launch)["parameters"] = parameters  # It is given only their address.
        return launch

    def _launch_with_counters(self, config: Any, parameters: Parameters, stream: int) -> int:
        """Which ones it gets depends on whether the stream is being captured now."""
        contract = self.contract
        with counters_of(self.gpu).lent(stream, contract.counters, contract.manifest) as address:
            complete = self._packer.with_counters(parameters, address)
            return self.gpu.driver.launcher(config, self._function, complete.table)()

    def _ready(self, pointers: tuple[int, ...], scalars: tuple[Any, ...], stream: int) -> Ready:
        parameters = self.pack(pointers, scalars)
        return Ready(self.launcher(parameters, stream), parameters)

    def work(
        self,
        records: Sequence[ArrayRecord],
        scalars: tuple[Any, ...],
        stream: Any,
        unchanged: Callable[[], bool],
        packed: Parameters | None = None,
    ) -> Work:
        parameters = packed or self.pack(tuple([record.pointer for record in records]), scalars)

        def enqueue(handle: int) -> None:
            if status := self.launcher(parameters, handle)():
                raise self.gpu.driver.error(status, self._action)

        work = Work(self.gpu, _uses(self.contract.arrays, records), enqueue, stream)
        work.step = Step(self._action, self._ready, scalars, unchanged)
        return work


Program = HostProgram | GpuProgram
Plan = HostPlan | GpuPlan


def _uses(arrays: Sequence[ArrayArgument], records: Sequence[ArrayRecord]) -> list[Use]:
    return [(record, array.ownership != "tensor") for array, record in zip(arrays, records, strict=True)]
