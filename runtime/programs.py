"""Compiled kernels that are ready to run, and the plans that launch them on checked layouts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tilecc.core.errors import ContractError
from tilecc.core.manifest import ArrayArgument, Fault, Manifest
from tilecc.runtime.contract import Contract
from tilecc.runtime.counters import counters_of
from tilecc.runtime.devices import Gpu
from tilecc.runtime.driver import Geometry
from tilecc.runtime.faults import defer_host_error, kernel_error
from tilecc.runtime.locks import host_stream
from tilecc.runtime.parameters import Packer, Parameters
from tilecc.runtime.records import ArrayRecord
from tilecc.runtime.tracing import Ready, Step
from tilecc.runtime.work import Use, Work

_MAX_STREAMS = 64

Interpreter = Callable[[list[Any], tuple[int, ...]], Fault | None]
"""Takes NumPy views and scalars in the order of the manifest's arguments, and the grid."""


@dataclass(frozen=True)
class HostProgram:
    manifest: Manifest
    interpret: Interpreter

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


class GpuProgram:
    def __init__(self, gpu: Gpu, manifest: Manifest, function: Any) -> None:
        self.gpu, self.manifest, self.function = gpu, manifest, function
        self.resident_blocks = 0
        if manifest.schedule == "persistent":
            one_cluster = Geometry((manifest.cluster, 1, 1), manifest.block, manifest.shared_bytes)
            with gpu, gpu.driver.beside_captures():
                resident = gpu.driver.resident_blocks(function, one_cluster, gpu.properties.multiprocessors)
            self.resident_blocks = max(resident, manifest.cluster)

    def plan(self, contract: Contract) -> "GpuPlan":
        return GpuPlan(self, contract)

    def geometry(self, grid: tuple[int, ...]) -> Geometry:
        manifest = self.manifest
        if manifest.schedule in ("linear", "spanning"):
            grid = (math.prod(grid) * manifest.cluster,)
        elif manifest.schedule == "persistent":
            grid = (min(self.resident_blocks, -(-math.prod(grid) // manifest.cluster) * manifest.cluster),)
        overlaps = manifest.overlaps_previous and self.gpu.properties.capability >= 90
        return Geometry((*grid, 1, 1)[:3], manifest.block, manifest.shared_bytes, overlaps)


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
        configure = partial(self.gpu.driver.configure, program.geometry(contract.grid))
        self._config_for = lru_cache(_MAX_STREAMS)(configure)
        self._action = f"launching `{contract.manifest.name}`"

    def pack(self, pointers: tuple[int, ...], scalars: tuple[Any, ...]) -> Parameters:
        """Finishes the checks."""
        return self._packer.pack(pointers, self.contract.admit(pointers, scalars))

    def launcher(self, parameters: Parameters, stream: int) -> Callable[[], tuple[Any]]:
        """It gives a 1-tuple of the driver's status."""
        if 0 in self.contract.grid:
            return lambda: (0,)
        config = self._config_for(stream)
        if self.contract.counters:
            return partial(self._launch_with_counters, config, parameters, stream)
        launch = self.gpu.driver.launcher(config, self._function, parameters.table)
        vars(launch)["parameters"] = parameters  # It is given only their address.
        return launch

    def _launch_with_counters(self, config: Any, parameters: Parameters, stream: int) -> tuple[Any]:
        """Which ones it gets depends on whether the stream is being captured now."""
        contract = self.contract
        with counters_of(self.gpu).lent(stream, contract.counters, contract.manifest.budgets) as address:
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
            if status := self.launcher(parameters, handle)()[0]:
                raise self.gpu.driver.error(status, self._action)

        work = Work(self.gpu, _uses(self.contract.arrays, records), enqueue, stream)
        work.step = Step(self._action, self._ready, scalars, unchanged)
        return work


Program = HostProgram | GpuProgram
Plan = HostPlan | GpuPlan


def _uses(arrays: Sequence[ArrayArgument], records: Sequence[ArrayRecord]) -> list[Use]:
    return [(record, array.ownership != "tensor") for array, record in zip(arrays, records, strict=True)]
