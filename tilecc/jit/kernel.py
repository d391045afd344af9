"""A kernel that is compiled for its arguments when it is first called with them."""

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, reduce, update_wrapper
from pickle import PicklingError
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal

from tilecc.core.definition import SIMT_OPTIONS, KernelDefinition, Lengths, Options, Piece, TileOrder, Track
from tilecc.core.errors import ContractError, reject
from tilecc.core.manifest import Manifest
from tilecc.core.recency import recent_entries
from tilecc.core.targets import DEFAULT_ARCH
from tilecc.jit.artifacts import Artifact, compiling
from tilecc.jit.launcher import Launcher
from tilecc.jit.requests import Request
from tilecc.jit.signature import Signature, enclosing_names
from tilecc.jit.variants import Variants, compile_with_whole_axes
from tilecc.runtime import staging
from tilecc.runtime.contract import Contract
from tilecc.runtime.devices import DeviceKind, Gpu, device_name, simulated_arch
from tilecc.runtime.pytorch import is_in_dynamo, is_traced

if TYPE_CHECKING:
    from tilecc.compiler.driver import Compilation
    from tilecc.jit.bindings import Bindings

TileOption = int | Piece | Mapping[str, int | Piece | None]
_MAX_CONFIGURED = 256


class Kernel(Launcher):
    """What `@tile.kernel` and `@simt.kernel` make of a function."""

    def __init__(self, definition: KernelDefinition, device: str | None = None, stream: Any = None) -> None:
        super().__init__(device, stream)
        update_wrapper(self, definition.function, updated=())
        self.definition = definition
        self._variants = Variants(definition)
        self._configured: Callable[..., list[Kernel]] = recent_entries(_MAX_CONFIGURED, list)
        self._recipe: tuple[Callable[..., Kernel], tuple[Any, ...]] | None = None
        """If it was made from another kernel: a function and its arguments, that kernel first."""

    def __repr__(self) -> str:
        return f"<{self.definition.track} kernel {self.definition.name}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name, as a function is, or else as it was made from what has the name."""
        definition, name = self.definition, self.definition.function.__qualname__
        if self._stream is not None:
            raise PicklingError(f"`{definition.name}` is tied to a stream, which cannot be pickled")
        module = sys.modules.get(definition.function.__module__)
        named: Any = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
        if named is self:
            return name
        # The name may have gone to a kernel that was made from this one, as it does under `@tc.autotune`.
        source = named
        while isinstance(source, Kernel) and source._recipe is not None:
            if source._recipe[1][0] is self:
                return _made_from, (source,)
            source = source._recipe[1][0]
        if self._recipe is not None:
            return self._recipe
        parts = definition.function, definition.track, definition.options, definition.enclosing
        return _defined, parts

    def options(
        self,
        *,
        tile: TileOption | None = None,
        warps: int | None = None,
        stages: int | None = None,
        max_registers: int | None = None,
        order: TileOrder | None = None,
        cluster: int | None = None,
        stream: Any = None,
        device: str | int | None = None,
    ) -> "Kernel":
        """This kernel with other options. `device` is "cuda", "cuda:N", "cpu" or "sim"."""
        # A launch may ask for its stream each time, and a chain of `is` takes twice as long.
        is_untuned = tile is None and warps is None and stages is None and max_registers is None
        if is_untuned and order is None and cluster is None and device is None and not is_in_dynamo():
            return self if stream is None else self._on_stream(stream)
        given: dict[str, Any] = {
            "tile": tile,
            "warps": warps,
            "stages": stages,
            "max_registers": max_registers,
            "order": order,
            "cluster": cluster,
        }
        if is_traced():
            return self._traced().options(**given, stream=stream, device=device)  # type: ignore[no-any-return]
        changes, device = (
            {name: value for name, value in given.items() if value is not None},
            device_name(device),
        )
        if not (known := self._configured(repr(changes), device)):
            known.append(self._with(changes, device or self._device))
            known[0]._recipe = _configured, (self._home or self, {**changes, "device": device})
        stream = self._stream if stream is None else stream
        return known[0] if stream is None else known[0]._on_stream(stream)

    def _with(self, changes: dict[str, Any], device: str | None) -> "Kernel":
        definition = self.definition
        if definition.track == "simt" and (foreign := changes.keys() - SIMT_OPTIONS):
            raise ContractError(f"`{definition.name}` is a SIMT kernel, which has no option `{min(foreign)}`")
        if changes:
            definition = replace(definition, options=replace(definition.options, **changes))
        kernel = Kernel(definition, device)
        if not changes:
            kernel._variants = self._variants
        return kernel

    def compile(self, /, arch: str = DEFAULT_ARCH, **bindings: Any) -> "CompiledKernel":
        """Compiles with no GPU and no arguments. `bindings` give symbols and `Const`s, as in `T=tc.bf16`."""
        from tilecc.jit.bindings import Bindings

        bound = Bindings(self.definition, bindings, arch)
        kernel = self._for_lengths(bound.lengths) if self.signature.has_tuples else self
        assert isinstance(kernel, Kernel)
        with bound.explaining_guesses():
            variant = kernel._variants.find("cuda", bound.specialization, bound.extent_of)
        return CompiledKernel(variant.artifact, bound)

    def report(self, /, *args: Any, **kwargs: Any) -> str:
        """What `tilecc compile --report` shows, for the kernel that this call would run. Nothing runs."""
        kernel, values = self._unpacked(self.signature.bind(args, kwargs))
        return kernel._report(None, values)

    def _report(self, grid: Any, values: tuple[Any, ...], config: str = "") -> str:
        from tilecc.jit.imagined import Described
        from tilecc.report.recording import Recorder
        from tilecc.report.text import report

        request, name, recorder = Request.of(self.signature, values, grid), self.definition.name, Recorder()
        _, gpu = staging.place(name, request.records, self._device, self._stream)
        records = request.records | staging.make_twins(name, request.records, request.writable, gpu)
        request = replace(request, records=records)
        specialization = request.specialization(
            gpu.arch if gpu else simulated_arch(), self.definition.options
        )
        with compiling:
            compilation, _ = compile_with_whole_axes(
                self.definition, specialization, request.extent, recorder
            )
            if (covered := request.launch_grid()) or specialization.pieces:
                Contract(compilation.manifest, {n: record.layout for n, record in records.items()}, covered)
            arrays = {n: Described.of(record.pointer, record.layout) for n, record in records.items()}
            return report(compilation, recorder, arrays, config)

    def _read_signature(self) -> Signature:
        return Signature.of(self.definition, of_items=self.definition.lengths is not None)

    def _taking_items(self, lengths: Lengths) -> "Kernel":
        return Kernel(replace(self.definition, lengths=lengths), self._device)

    def _artifact_for(
        self, request: Request, device: DeviceKind, gpu: Gpu | None, arch: str
    ) -> tuple[Artifact, Callable[[], bool]]:
        specialization = request.specialization(arch, self.definition.options)
        variant = self._variants.find(device, specialization, request.extent)
        return variant.artifact, variant.dependencies.unchanged


def _defined(*parts: Any) -> Kernel:
    return Kernel(KernelDefinition(*parts))


def _configured(kernel: Kernel, options: dict[str, Any]) -> Kernel:
    return kernel.options(**options)


def _made_from(kernel: Kernel) -> Kernel:
    assert kernel._recipe is not None
    source: Kernel = kernel._recipe[1][0]
    return source


class CompiledKernel:
    """What `kernel.compile` gives."""

    def __init__(self, artifact: Artifact, bindings: "Bindings") -> None:
        self._bindings = bindings
        self.ptx: str = artifact.code
        self.manifest: Manifest = artifact.manifest

    @cached_property
    def _compilation(self) -> "Compilation":
        return self._bindings.compile()

    def ir(self, stage: Literal["tile", "simt", "llvm", "ptx"]) -> str:
        """The kernel's text at one stage of the pipeline."""
        if stage not in ("tile", "simt", "llvm", "ptx"):
            raise ValueError(f"there is no stage {stage!r}; use tile, simt, llvm or ptx")
        with compiling:
            return self.ptx if stage == "ptx" else self._compilation.ir(stage)

    def cubin(self) -> bytes:
        """Machine code, assembled by ptxas."""
        with compiling:
            return self._compilation.cubin()


def decorator(track: Track, options: Options, function: Any) -> Any:
    """Serves `@kernel` and `@kernel(...)` alike."""

    def define(function: Any, depth: int = 1) -> Kernel:
        if not isinstance(function, FunctionType):
            raise reject(
                "E0202",
                f"@{track}.kernel takes a plain function and options by keyword, not {function!r}",
            )
        # Only annotations kept as text need the names around the `def`; others would keep arrays alive.
        texts = " ".join(text for text in _annotations(function) if isinstance(text, str))
        enclosing = {name: value for name, value in enclosing_names(depth).items() if _mentions(texts, name)}
        return Kernel(KernelDefinition(function, track, options, enclosing))

    return define if function is None else define(function, depth=3)


def _annotations(function: FunctionType) -> list[Any]:
    try:
        return list(function.__annotations__.values())
    except NameError:  # From Python 3.14. Reading the parameters reports it.
        return []


def _mentions(text: str, name: str) -> bool:
    return name in re.findall(r"\w+", text)
