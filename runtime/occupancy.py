"""What a launch's blocks take of a device, and whether it holds them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import prod
from typing import Any

from tilecc.core.errors import ContractError
from tilecc.core.manifest import Manifest
from tilecc.runtime.contract import Contract
from tilecc.runtime.records import Layout
from tilecc.runtime.scalars import LaunchValues


class Resident(ABC):
    """A kernel on a device of this name, where a block may take so much shared memory."""

    manifest: Manifest
    device_name: str
    shared_limit: int

    @abstractmethod
    def resident_blocks(self, shared_bytes: int) -> int:
        """How many the device holds at once, in whole clusters."""

    def shared_bytes(self, layouts: Mapping[str, Layout], scalars: Mapping[str, Any]) -> int:
        return LaunchValues(layouts, (), scalars).shared_bytes(
            self.manifest, self.shared_limit, self.device_name
        )

    def admit(self, contract: Contract, scalars: Mapping[str, Any]) -> int:
        """Gives the shared memory that each block of this launch takes."""
        manifest = self.manifest
        size = (
            self.shared_bytes(contract.layouts, scalars) if manifest.sized_arrays else manifest.shared_bytes
        )
        if manifest.cooperative and prod(contract.grid) > (most := self.resident_blocks(size)):
            raise ContractError(
                f"`{manifest.name}` has a grid barrier, so its {prod(contract.grid)} blocks must all run "
                f"at once, and {self.device_name} holds at most {most}; ask `{manifest.name}.max_grid(...)`"
            )
        return size
