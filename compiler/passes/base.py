"""What all passes share."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.module import kernels_of
from tilecc.core.definition import Track
from tilecc.core.diagnostics import Diagnostic

_notes: ContextVar[list[Diagnostic] | None] = ContextVar("notes", default=None)


@dataclass(frozen=True)
class KernelPass(ModulePass):
    """Runs on each kernel of its tracks. It rejects one by raising a `CompileError`."""

    tracks: ClassVar[tuple[Track, ...]] = ("tile", "simt")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels_of(op):
            if self.applies_to(kernel):
                self.run(kernel)

    def applies_to(self, kernel: tc.KernelOp) -> bool:
        return kernel.settings.track in self.tracks

    @abstractmethod
    def run(self, kernel: tc.KernelOp) -> None: ...


class TilePass(KernelPass):
    """Runs on a SIMT kernel too, once `enlist-threads` has given it warps."""

    def applies_to(self, kernel: tc.KernelOp) -> bool:
        return kernel.settings.track == "tile" or kernel.settings.warps is not None


def note_slow_path(op: Operation, what: str, why: str) -> None:
    note(Diagnostic("N0301", f"{what}: {why}", span_of(op)))


def note(diagnostic: Diagnostic) -> None:
    """Tells the user something that is no error."""
    if (notes := _notes.get()) is not None and diagnostic not in notes:
        notes.append(diagnostic)


@contextmanager
def collecting_notes() -> Iterator[list[Diagnostic]]:
    notes: list[Diagnostic] = []
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)
