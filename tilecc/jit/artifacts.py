"""A kernel compiled for one kind of device, as text that can be stored, and the program that it loads as."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from tilecc.core.errors import BundleError
from tilecc.core.manifest import Manifest
from tilecc.jit import cache
from tilecc.runtime.devices import DeviceKind, Gpu
from tilecc.runtime.locks import fork_safe_lock
from tilecc.runtime.programs import GpuProgram, HostProgram, Program, check_fits
from tilecc.runtime.serialization import manifest_from_json, manifest_to_json

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from tilecc.compiler.driver import Compilation

# xDSL, z3 and LLVM are not thread-safe, and two threads should not compile one kernel twice.
compiling = fork_safe_lock()


class UnreadableIR(BundleError, ValueError):
    """In a bundle it is an error; in the cache, a miss."""


@dataclass(eq=False)
class Artifact:
    device: DeviceKind
    manifest: Manifest
    code: str
    """Source IR for `cpu`, lowered IR for `sim`, PTX for `cuda`."""
    _module: "ModuleOp | None" = None
    _programs: dict[Gpu | None, Program] = field(default_factory=dict)

    @staticmethod
    def of(compilation: "Compilation", device: DeviceKind) -> "Artifact":
        if device == "cuda":
            return Artifact(device, compilation.manifest, compilation.ptx)
        from tilecc.compiler.dialects.module import print_module

        module = compilation.source if device == "cpu" else compilation.lowered
        manifest = compilation.source_manifest if device == "cpu" else compilation.manifest
        return Artifact(device, manifest, print_module(module, locations=True), module)

    def for_sim(self) -> "Artifact":
        """Lowers the source IR of a `cpu` artifact."""
        from tilecc.compiler.driver import lower

        return Artifact("sim", self.manifest, "", lower(self._parsed()))

    def to_json(self) -> dict[str, Any]:
        return {"device": self.device, "manifest": manifest_to_json(self.manifest), "code": self.code}

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Artifact":
        """Raises `ValueError` if the manifest or the IR cannot be read."""
        artifact = Artifact(data["device"], manifest_from_json(data["manifest"]), data["code"])
        if artifact.device != "cuda":
            artifact._parsed()
        return artifact

    def _parsed(self) -> "ModuleOp":
        from xdsl.utils.exceptions import DiagnosticException, ParseError

        from tilecc.compiler.dialects.module import parse_module

        if self._module is None:
            try:
                self._module = parse_module(self.code)
            except (ParseError, DiagnosticException) as error:
                raise UnreadableIR(f"the IR of `{self.manifest.name}` is damaged; build it again") from error
        return self._module

    def program(self, gpu: Gpu | None) -> Program:
        if gpu not in self._programs:
            self._programs[gpu] = self._for_host() if gpu is None else self._for_gpu(gpu)
        return self._programs[gpu]

    def _for_host(self) -> HostProgram:
        with compiling:
            from tilecc.compiler.claims.checker import run_checked
            from tilecc.compiler.dialects.module import kernels_of
            from tilecc.compiler.interpreter import run_source

            run = run_source if self.device == "cpu" else run_checked
            (kernel,) = kernels_of(module := self._parsed())
            return HostProgram(self.manifest, partial(run, module), kernel.target)

    def _for_gpu(self, gpu: Gpu) -> GpuProgram:
        check_fits(gpu, self.manifest)
        most = gpu.properties.shared_bytes if self.manifest.sized_arrays else self.manifest.shared_bytes
        key = cache.digest(self.code, most)
        if key not in gpu.functions:
            with gpu, gpu.driver.beside_captures():
                gpu.functions[key] = gpu.driver.load_function(self.code, self.manifest.entry, most)
        return GpuProgram(gpu, self.manifest, gpu.functions[key])
