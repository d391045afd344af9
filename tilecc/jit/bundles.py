"""Kernels compiled ahead of time. Loading and launching them on a GPU needs no compiler.

A bundle is a zip archive: `bundle.json` describes each kernel and names the files that hold its code.
Every later release must read version 1, of which tests/e2e/formats keeps a sample.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pickle import PicklingError
from typing import Any

from tilecc.core.definition import (
    REQUIRED,
    ArrayParameter,
    ConstParameter,
    Declared,
    Lengths,
    Options,
    ScalarParameter,
    TupleParameter,
)
from tilecc.core.dependencies import MISSING
from tilecc.core.dtypes import DTYPES
from tilecc.core.errors import BundleError, ContractError
from tilecc.core.manifest import ArrayArgument, Manifest
from tilecc.jit import portable
from tilecc.jit.artifacts import Artifact, compiling
from tilecc.jit.checked import PREBUILT
from tilecc.jit.launcher import Launcher
from tilecc.jit.requests import Request
from tilecc.jit.signature import BadPiece, Signature, read_piece
from tilecc.runtime.devices import DeviceKind, Gpu, device_name
from tilecc.runtime.grids import declared_piece
from tilecc.runtime.pytorch import is_traced
from tilecc.runtime.serialization import manifest_from_json

BUNDLE_VERSION = 1
INDEX = "bundle.json"


@dataclass(frozen=True)
class BundledVariant:
    """A kernel as it was built for one target, size class and set of optional arrays."""

    manifest: Manifest
    ptx: str
    ir: str
    """Verified source IR. `sim` lowers it afresh, so that the lowered IR is free to change."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what has been parsed or loaded since."""
        return BundledVariant, (self.manifest, self.ptx, self.ir)

    def artifact(self, device: DeviceKind) -> Artifact:
        with compiling:
            return self._for_cuda if device == "cuda" else self._for_cpu if device == "cpu" else self._for_sim

    @cached_property
    def _for_cuda(self) -> Artifact:
        return Artifact("cuda", self.manifest, self.ptx)

    @cached_property
    def _for_cpu(self) -> Artifact:
        return Artifact("cpu", self.manifest, self.ir)

    @cached_property
    def _for_sim(self) -> Artifact:
        return self._for_cpu.for_sim()


@dataclass(frozen=True, repr=False)
class BuiltConstant:
    """The value that a `Const` was built with."""

    encoded: Any
    text: str

    def __repr__(self) -> str:
        return self.text

    @cached_property
    def default(self) -> Any:
        """The value itself, for a grid function to read. This stands in for one that is code."""
        return self if (value := portable.decode(self.encoded)) is MISSING else value

    def admits(self, value: Any) -> bool:
        return value is self or portable.canonical(portable.encode(value)) == portable.canonical(self.encoded)


class BundledKernel(Launcher):
    """A kernel of a bundle. It is called as the kernel it was built from, and checked in the same way."""

    def __init__(
        self,
        signature: Signature,
        variants: list[BundledVariant],
        constants: Mapping[str, BuiltConstant],
        device: str | None = None,
        stream: Any = None,
    ) -> None:
        super().__init__(device, stream)
        self._signature, self._variants, self._constants = signature, variants, constants
        self._on_devices: dict[str | None, BundledKernel] = {device: self}

    def __repr__(self) -> str:
        return f"<bundled kernel {self._signature.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """With its code, so the bundle's file is not needed, but without what its launches left behind."""
        if self._stream is not None:
            raise PicklingError(f"`{self._signature.name}` is tied to a stream, which cannot be pickled")
        return BundledKernel, (replace(self._signature), self._variants, self._constants, self._device)

    def options(self, *, stream: Any = None, device: str | int | None = None) -> "BundledKernel":
        """This kernel on another stream or device."""
        if is_traced():
            return self._traced().options(stream=stream, device=device)  # type: ignore[no-any-return]
        stream, device = self._stream if stream is None else stream, device_name(device) or self._device
        if (kernel := self._on_devices.get(device)) is None:
            kernel = BundledKernel(self._signature, self._variants, self._constants, device)
            kernel._plans, kernel._by_lengths = self._plans, self._by_lengths
            self._on_devices[device] = kernel
        return kernel if stream is None else kernel._on_stream(stream)

    def _read_signature(self) -> Signature:
        return self._signature

    def _taking_items(self, lengths: Lengths) -> "BundledKernel":
        signature = self._signature.of_items(self._signature.parameters)
        return BundledKernel(signature, self._variants, self._constants, self._device)

    def _artifact_for(
        self, request: Request, device: DeviceKind, gpu: Gpu | None, arch: str
    ) -> tuple[Artifact, Callable[[], bool]]:
        self._check_constants(request)
        variants = (
            self._variants if device == "cpu" else self._for_best([arch, *(gpu.targets if gpu else ())])
        )
        fitting = [each for each in variants if _arrays(each.manifest).keys() == request.records.keys()]
        if not fitting:
            given = ", ".join(request.records)
            raise ContractError(f"`{self._signature.name}` was not built for a call with the arrays {given}")
        compact = request.is_compact()
        variant = max(fitting, key=lambda each: each.manifest.compact == compact)
        self._check_tiles(request, variant.manifest)
        return variant.artifact(device), lambda: True

    def _for_best(self, targets: list[str]) -> list[BundledVariant]:
        for target in targets:
            if found := [each for each in self._variants if each.manifest.arch == target]:
                return found
        built = ", ".join(dict.fromkeys(each.manifest.arch for each in self._variants))
        raise BundleError(
            f"`{self._signature.name}` was built for {built}, which this device cannot run; "
            f"build it with --arch {targets[0]}"
        )

    def _check_constants(self, request: Request) -> None:
        for name, built in self._constants.items():
            if not built.admits(value := request.arguments[name]):
                raise ContractError(
                    f"`{self._signature.name}` was built with {name} = {built}, not {value!r}; leave it out"
                )

    def _check_tiles(self, request: Request, manifest: Manifest) -> None:
        for name, tile in request.tiles.items():
            built = declared_piece(_arrays(manifest)[name])
            try:
                if read_piece(tile) != built:
                    raise BadPiece(f"was built as {built}, not {tile}")
            except BadPiece as error:
                raise ContractError(f"the tile of `{name}` of `{manifest.name}` {error}") from None


def _arrays(manifest: Manifest) -> dict[str, ArrayArgument]:
    return {each.name: each for each in manifest.arguments if isinstance(each, ArrayArgument)}


class Bundle:
    """Its kernels are its attributes, as in `bundle.matmul(c, a, b)`; `bundle["matmul"]` works too."""

    def __init__(self, kernels: Mapping[str, BundledKernel]) -> None:
        vars(self).update(kernels)

    def __getattr__(self, name: str) -> BundledKernel:
        raise AttributeError(f"the bundle has no kernel `{name}`; it has {', '.join(self)}")

    def __getitem__(self, name: str) -> BundledKernel:
        kernel: BundledKernel = vars(self)[name]
        return kernel

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __repr__(self) -> str:
        return f"<bundle of {', '.join(self)}>"


def load(path: str | os.PathLike[str]) -> Bundle:
    """Reads a bundle that `tilecc build` wrote. Raises `BundleError` if it is damaged or too new.

    A bundle holds code that will run: load only those that you trust.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read(INDEX))
            if index["version"] > BUNDLE_VERSION:
                raise BundleError(
                    f"{path} was written by a newer tilecc: its format has version {index['version']}, and "
                    f"this one reads {BUNDLE_VERSION}; upgrade tilecc or build it again"
                )
            for check in index.get("checks", ()):
                key = check["name"], DTYPES[check["dtype"]], check["rank"]
                kernel = _read_kernel(check, archive)
                PREBUILT.update({(*key, each.manifest.arch): kernel for each in kernel._variants})
            return Bundle({kernel["name"]: _read_kernel(kernel, archive) for kernel in index["kernels"]})
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise BundleError(f"cannot read the bundle {path}: {error.strerror}") from None
    except (
        zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, TypeError, ValueError
    ) as error:  # fmt: skip
        raise BundleError(
            f"{path} is damaged, or no bundle that this tilecc knows ({error}); build it again"
        ) from None


def _read_kernel(kernel: dict[str, Any], archive: zipfile.ZipFile) -> BundledKernel:
    variants = [
        BundledVariant(
            manifest_from_json(each["manifest"]),
            archive.read(each["ptx"]).decode(),
            archive.read(each["ir"]).decode(),
        )
        for each in kernel["variants"]
    ]
    constants = {
        each["name"]: BuiltConstant(each["value"], each["text"])
        for each in _with_items(kernel["parameters"])
        if each["kind"] == "const"
    }
    parameters = tuple(_read_parameter(each, constants) for each in kernel["parameters"])
    if not all(name.isidentifier() for name in (kernel["name"], *(each.name for each in parameters))):
        raise ValueError("a name is no identifier")
    manifest, keyword_only = variants[0].manifest, frozenset(kernel["keyword_only"])
    options = Options(
        block=manifest.declared_block or manifest.block,
        domain=kernel["domain"],
        cluster=manifest.cluster if manifest.track == "simt" else None,
    )
    signature = Signature(kernel["name"], manifest.track, parameters, options, keyword_only)
    return BundledKernel(signature, variants, constants)


def _with_items(parameters: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for each in parameters:
        yield each
        yield from _with_items(each.get("items", []))


def _read_parameter(data: dict[str, Any], constants: Mapping[str, BuiltConstant]) -> Declared:
    name, default = data["name"], portable.decode(data["default"]) if "default" in data else REQUIRED
    if data["kind"] == "tuple":
        items = tuple(_read_parameter(each, constants) for each in data["items"])
        return TupleParameter(name, items, data["fields"] and tuple(data["fields"]), default=default)
    if data["kind"] == "const":
        return ConstParameter(name, default=constants[name].default)
    if data["kind"] == "scalar":
        return ScalarParameter(name, DTYPES[data["dtype"]], default=default)
    return ArrayParameter(name, data["kind"], None, None, data["optional"], default, data.get("guarantee"))
