"""Every error that tilecc raises."""

from tilecc.core.diagnostics import Diagnostic, Span
from tilecc.core.rendering import render

_SAFETY_KINDS = frozenset({"ownership", "race", "divergence", "bounds", "unproven"})


class Error(Exception):
    """The base of every tilecc error."""


class CompileError(Error):
    """The kernel was rejected. `kind`, `code` and `line` describe the first of its `diagnostics`."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics
        first = diagnostics[0]
        self.kind, self.code = first.kind, first.code
        self.line = first.span.line if first.span else None

    def __str__(self) -> str:
        return "\n\n".join(map(render, self.diagnostics))


class SafetyError(CompileError):
    """The kernel is unsafe, or could not be proved safe."""


class LaunchError(Error):
    """A launch was refused, and changed nothing."""


class ContractError(LaunchError):
    """The arguments or the grid are not what the kernel declares."""


class AliasError(LaunchError):
    """A writable argument overlaps another argument, or itself."""


class DeviceError(Error):
    """The GPU or its driver is missing, too old, or has failed."""


class OutOfMemoryError(DeviceError):
    """The device has too little free memory."""


class BundleError(Error):
    """A bundle is missing, damaged or written by a newer tilecc."""


class KernelError(Error):
    """A check failed on the device. `index` and `extent` are None unless it was a bounds check."""

    def __init__(
        self,
        message: str,
        kernel: str = "",
        line: int = 0,
        index: int | None = None,
        extent: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kernel, self.line, self.index, self.extent = kernel, line, index, extent


def rejection(*diagnostics: Diagnostic) -> CompileError:
    """The error to raise for these diagnostics: a `SafetyError` if the first concerns safety."""
    return (SafetyError if diagnostics[0].kind in _SAFETY_KINDS else CompileError)(*diagnostics)


def reject(code: str, message: str, span: Span | None = None, help: str = "") -> CompileError:
    return rejection(Diagnostic(code, message, span, help=help))
