"""Runs the pipeline on one kernel. Only verification is eager; each later stage is made when asked for."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp

from tilecc.compiler import pipeline
from tilecc.compiler.analysis import steering
from tilecc.compiler.analysis.participants import holds_tiles
from tilecc.compiler.backend.abi import target_for
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.module import context, kernels_of, print_module, set_stage
from tilecc.compiler.dialects.verification import verify_module
from tilecc.compiler.manifests import lowered_manifest, source_manifest
from tilecc.compiler.passes.base import KernelPass, collecting_notes, note
from tilecc.core.collection import without_collection
from tilecc.core.definition import KernelDefinition
from tilecc.core.dependencies import Dependencies
from tilecc.core.diagnostics import Diagnostic
from tilecc.core.errors import CompileError
from tilecc.core.manifest import Manifest
from tilecc.core.specialization import Specialization

Observer = Callable[[str, ModuleOp], None]
"""Called after the frontend and after each pass, with its name and the module, which goes on changing."""

STAGES = ("tile", "simt", "llvm", "ptx")


class Compilation:
    """A verified kernel, and what it compiles to."""

    def __init__(
        self,
        source: ModuleOp,
        dependencies: Dependencies,
        observer: Observer | None,
        with_claims: bool = False,
    ) -> None:
        self.source, self.dependencies = source, dependencies
        self.notes: list[Diagnostic] = []
        """Those of verification and, once the kernel is lowered, those of lowering."""
        self._observer = observer
        _finish("frontend", source, observer)
        with self._noting():
            _run(pipeline.verification(with_claims), source, observer)

    @cached_property
    def source_manifest(self) -> Manifest:
        """The launch contract alone, which is all that the `cpu` device needs."""
        return source_manifest(_kernel(self.source))

    @cached_property
    def lowered(self) -> ModuleOp:
        with self._noting():
            return lower(self.source, self._observer)

    @cached_property
    def manifest(self) -> Manifest:
        return lowered_manifest(self.source_manifest, _kernel(self.lowered))

    @cached_property
    @without_collection()
    def llvm(self) -> str:
        from tilecc.compiler.backend.entry import emit_llvm

        return emit_llvm(_kernel(self.lowered))

    @cached_property
    def ptx(self) -> str:
        from tilecc.compiler.backend.toolchain import llvm_to_ptx

        return llvm_to_ptx(self.llvm, target_for(_kernel(self.lowered)))

    def can_steer(self, array: str) -> bool:
        """Whether what this parameter holds may change which accesses a launch makes, or its paths."""
        position = [each.name for each in self.source_manifest.arguments].index(array)
        return steering.can_steer(_kernel(self.source).body.block.args[position])

    def cubin(self) -> bytes:
        """Needs `ptxas`, which launching does not: the driver assembles PTX itself."""
        from tilecc.compiler.backend.ptxas import assemble

        return assemble(self.ptx, _kernel(self.lowered).target).cubin

    def ir(self, stage: str) -> str:
        """`tile` is the verified source IR of either track, and `simt` the fully lowered IR."""
        if stage not in STAGES:
            raise ValueError(f"there is no stage `{stage}`; choose from {', '.join(STAGES)}")
        if stage in ("llvm", "ptx"):
            return self.llvm if stage == "llvm" else self.ptx
        return print_module(self.source if stage == "tile" else self.lowered)

    @contextmanager
    def _noting(self) -> Iterator[None]:
        with collecting_notes() as notes:
            yield
        self.notes += [found for found in notes if found not in self.notes]


@without_collection()
def compile_kernel(
    definition: KernelDefinition,
    specialization: Specialization,
    observer: Observer | None = None,
    with_claims: bool = False,
) -> Compilation:
    """Translates and verifies a kernel. Raises `CompileError` or `WholeAxisNeeded`."""
    from tilecc.compiler.frontend import translate

    return Compilation(*translate(definition, specialization), observer, with_claims)


@without_collection()
def lower(source: ModuleOp, observer: Observer | None = None) -> ModuleOp:
    """A copy of verified source IR, as the emitter and `sim` take it."""
    *preferred, leanest = pipeline.lowerings(_kernel(source))
    for passes in preferred if holds_tiles(_kernel(source)) else ():
        try:
            with collecting_notes() as notes:
                module = _lower(source, passes, observer)
        except CompileError as error:
            if error.kind != "limit":
                raise
        else:
            for found in notes:
                note(found)
            return module
    return _lower(source, leanest, observer)


def _lower(source: ModuleOp, passes: Sequence[KernelPass], observer: Observer | None) -> ModuleOp:
    module = source.clone()
    set_stage(module, "lowering")
    _run(passes[:-1], module, observer)
    set_stage(module, "lowered")
    _run(passes[-1:], module, observer)
    return module


def _run(passes: Iterable[KernelPass], module: ModuleOp, observer: Observer | None) -> None:
    for step in passes:
        if step.applies_to(_kernel(module)):
            step.apply(context(), module)
            _finish(step.name, module, observer)


def _finish(name: str, module: ModuleOp, observer: Observer | None) -> None:
    if observer:
        observer(name, module)
    if os.environ.get("TILECC_VERIFY_IR") == "1":
        verify_module(module)


def _kernel(module: ModuleOp) -> tc.KernelOp:
    (kernel,) = kernels_of(module)
    return kernel
