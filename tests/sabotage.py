"""A pass that plants a fault, for a test to see it caught."""

from dataclasses import dataclass
from typing import Any

from tilecc.compiler.passes.base import KernelPass


@dataclass(frozen=True)
class Sabotage(KernelPass):
    """Damages the first op that `damage` accepts."""

    name = "sabotage"
    damage: Any

    def run(self, kernel):
        any(map(self.damage, list(kernel.walk())))
