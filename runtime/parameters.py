"""Packs a launch's arguments into the parameters of its PTX entry."""

import ctypes
import struct
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np

from tilecc.core import dtypes
from tilecc.core.manifest import COUNTERS, Slot
from tilecc.core.tensor_maps import dimensions_of
from tilecc.runtime.contract import Contract
from tilecc.runtime.devices import Gpu
from tilecc.runtime.memory import allocate_at_once

_TENSOR_MAP_BYTES = 128
_MAX_TENSOR_MAPS = 256
_WORD = struct.Struct("<q")


class Parameters:
    """The values, followed by the table of their addresses that the driver takes. Never changed."""

    __slots__ = ("_buffer", "shared_bytes", "table")

    def __init__(
        self, values: bytearray, offsets: list[int], table: struct.Struct, shared_bytes: int
    ) -> None:
        self.shared_bytes = shared_bytes
        self._buffer = (ctypes.c_char * len(values)).from_buffer(values)
        start, position = ctypes.addressof(self._buffer), len(values) - table.size
        table.pack_into(values, position, *[start + offset for offset in offsets])
        self.table = start + position


class Packer:
    """Packs what the layouts and the grid fix once, and addresses and scalars for each launch."""

    def __init__(self, gpu: Gpu, contract: Contract) -> None:
        self._gpu, self._contract = gpu, contract
        self._positions = {array.name: position for position, array in enumerate(contract.arrays)}
        self._template = bytearray()
        self._offsets: list[int] = []
        self._counters_at: list[int] = []
        self._varying: list[tuple[int, Slot]] = []
        self._encoded = lru_cache(_MAX_TENSOR_MAPS)(self._encode)
        for slot in contract.manifest.slots:
            if not slot.joined:
                self._offsets.append(len(self._template))
            if slot.name == COUNTERS:
                self._counters_at += [len(self._template)] * (slot.kind == "pointer")
                self._template += _WORD.pack(contract.counters if slot.kind == "extent" else 1)
            elif slot.kind in ("pointer", "scalar", "tensor_map"):
                self._varying.append((len(self._template), slot))
                self._template += bytes(_TENSOR_MAP_BYTES if slot.kind == "tensor_map" else _WORD.size)
            else:
                self._template += _WORD.pack(self._fixed_value(slot))
        self._table = struct.Struct(f"<{len(self._offsets)}Q")
        self._template += bytes(self._table.size)

    def _fixed_value(self, slot: Slot) -> int:
        contract = self._contract
        if slot.kind == "grid":
            return contract.grid[slot.index] if slot.index < len(contract.grid) else 1
        if slot.kind == "fault_record":
            return self._gpu.faults.address
        if slot.kind == "fault_token":
            return self._gpu.faults.token_for(contract.manifest)
        layout = contract.layouts[slot.name]
        if slot.kind == "extent":
            return layout.shape[slot.index]
        # A stride that is never stepped along may be anything, and has not been checked.
        return layout.strides[slot.index] if layout.shape[slot.index] > 1 and layout.size else 0

    def pack(self, pointers: tuple[int, ...], scalars: Mapping[str, Any], shared_bytes: int) -> Parameters:
        values = self._template.copy()
        for offset, slot in self._varying:
            if slot.kind == "pointer":
                _WORD.pack_into(values, offset, pointers[self._positions[slot.name]])
                continue
            if slot.kind == "scalar":
                assert slot.dtype is not None
                packed = dtypes.cast(np.asarray(scalars[slot.name]), slot.dtype).tobytes()
            else:
                array = self._contract.manifest.tensor_maps[slot.index].array
                packed = self._encoded(slot.index, pointers[self._positions[array]])
            values[offset : offset + len(packed)] = packed
        return Parameters(values, self._offsets, self._table, shared_bytes)

    def with_counters(self, parameters: Parameters, address: int) -> Parameters:
        values = bytearray(parameters._buffer)
        _WORD.pack_into(values, self._counters_at[0], address)
        return Parameters(values, self._offsets, self._table, parameters.shared_bytes)

    def _encode(self, index: int, pointer: int) -> bytes:
        description = self._contract.manifest.tensor_maps[index]
        gpu, layout = self._gpu, self._contract.layouts[description.array]
        if not layout.size:
            pointer = _stand_in(gpu, description.array in self._contract.writable)
        with gpu:
            return gpu.driver.encode_tensor_map(
                pointer,
                layout.dtype,
                *dimensions_of(description, layout.shape, layout.steps, layout.dtype.itemsize),
                description.swizzle,
                description.rounds_to_tf32,
            )


@cache
def _stand_in(gpu: Gpu, written: bool) -> int:
    """A tensor map cannot be empty. Reads get a zeroed element, and writes a separate one to land on."""
    return allocate_at_once(gpu, 256, zeroed=True)
