"""Kernels compiled ahead of time. Loading and launching them on a GPU needs no compiler.

A bundle is a zip archive: `bundle.json` describes each kernel and names the files that hold its code.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tilecc.core.definition import (
    REQUIRED,
    ArrayParameter,
    ConstParameter,
    Options,
    Parameter,
    ScalarParameter,
)
from tilecc.core.dependencies import fingerprint
from tilecc.core.dtypes import DTYPES
from tilecc.core.errors import BundleError, ContractError
from tilecc.core.manifest import ArrayArgument, Manifest
from tilecc.jit.artifacts import Artifact
from tilecc.jit.launcher import Launcher
from tilecc.jit.requests import Request
from tilecc.jit.signature import BadPiece, Signature, read_piece
from tilecc.runtime.devices import DeviceKind, Gpu
from tilecc.runtime.facts import is_compact
from tilecc.runtime.grids import declared_piece
from tilecc.runtime.serialization import from_json, manifest_from_json

BUNDLE_VERSION = 1
INDEX = "bundle.json"


class _Built:
    """The default of a `Const`: the value that the bundle was built with."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.fingerprint, self.text = description["fingerprint"], description["text"]


class BundledKernel(Launcher):
    """A kernel of a bundle. It is called as the kernel it was built from, and checked in the same way."""

    def __init__(
        self,
        signature: Signature,
        block: tuple[int, ...],
        artifacts: list[Artifact],
        device: str | None = None,
        stream: Any = None,
    ) -> None:
        super().__init__(device, stream)
        self._signature, self._block, self._artifacts = signature, block, artifacts

    def __repr__(self) -> str:
        return f"<bundled kernel {self._signature.name}>"

    def options(self, *, stream: Any = None, device: str | None = None) -> "BundledKernel":
        """This kernel on another stream or device."""
        stream = self._stream if stream is None else stream
        kernel = BundledKernel(self._signature, self._block, self._artifacts, device or self._device, stream)
        kernel._plans = self._plans
        return kernel

    def _read_signature(self) -> Signature:
        return self._signature

    def _artifact_for(
        self, request: Request, device: DeviceKind, gpu: Gpu | None, arch: str
    ) -> tuple[Artifact, Callable[[], bool]]:
        self._check_constants(request)
        grid = request.launch_grid() if self._signature.track == "simt" else None
        threads = [blocks * size for blocks, size in zip(grid or (), self._block, strict=False)]
        compact = is_compact([record.layout for record in request.records.values()], threads)
        fitting = [
            artifact
            for artifact in self._for_device(device, [arch, *(gpu.targets if gpu else ())])
            if _arrays(artifact.manifest).keys() == request.records.keys()
        ]
        if not fitting:
            given = ", ".join(request.records)
            raise ContractError(f"`{self._signature.name}` was not built for a call with the arrays {given}")
        artifact = max(fitting, key=lambda each: each.manifest.compact == compact)
        self._check_tiles(request, artifact.manifest)
        return artifact, lambda: True

    def _for_device(self, device: DeviceKind, targets: list[str]) -> list[Artifact]:
        artifacts = [artifact for artifact in self._artifacts if artifact.device == device]
        for target in targets:
            if found := [each for each in artifacts if device == "cpu" or each.manifest.arch == target]:
                return found
        built = ", ".join(dict.fromkeys(each.manifest.arch for each in self._artifacts if each.manifest.arch))
        raise BundleError(
            f"`{self._signature.name}` was built for {built}, which this device cannot run; "
            f"build it with --arch {targets[0]}"
        )

    def _check_constants(self, request: Request) -> None:
        for parameter in self._signature.constants:
            built, value = parameter.default, request.arguments[parameter.name]
            if value is not built and fingerprint(value) != built.fingerprint:
                raise ContractError(
                    f"`{self._signature.name}` was built with {parameter.name} = {built.text}, not {value!r}"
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
            return Bundle({kernel["name"]: _read_kernel(kernel, archive) for kernel in index["kernels"]})
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise BundleError(f"cannot read the bundle {path}: {error.strerror}") from None
    except (
        zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, TypeError, ValueError
    ) as error:  # fmt: skip
        raise BundleError(f"{path} is damaged, or no tilecc bundle ({error}); build it again") from None


def _read_kernel(kernel: dict[str, Any], archive: zipfile.ZipFile) -> BundledKernel:
    artifacts = [
        Artifact(each["device"], manifest_from_json(each["manifest"]), archive.read(each["file"]).decode())
        for each in kernel["variants"]
    ]
    block, track = artifacts[0].manifest.block, artifacts[0].manifest.track
    parameters = tuple(map(_read_parameter, kernel["parameters"]))
    if not all(name.isidentifier() for name in (kernel["name"], *(each.name for each in parameters))):
        raise ValueError("a name is no identifier")
    options = Options(block=block, domain=kernel["domain"])
    signature = Signature(kernel["name"], track, parameters, options, frozenset(kernel["keyword_only"]))
    return BundledKernel(signature, block, artifacts)


def _read_parameter(data: dict[str, Any]) -> Parameter:
    name, default = data["name"], from_json(Any, data["default"]) if "default" in data else REQUIRED
    if data["kind"] == "const":
        return ConstParameter(name, default=_Built(data))
    if data["kind"] == "scalar":
        return ScalarParameter(name, DTYPES[data["dtype"]], default=default)
    return ArrayParameter(name, data["kind"], None, None, data["optional"], default)
