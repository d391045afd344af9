"""`tilecc compile`."""

import sys
from collections.abc import Mapping
from pathlib import Path

import click
from xdsl.dialects.builtin import ModuleOp

from tilecc.cli.geometry import Numbers, geometries_for, offset_option, shape_option, strides_option
from tilecc.cli.selection import (
    Configuration,
    Selected,
    arch_option,
    choose_configs,
    config_option,
    define_option,
    launch_options,
    select,
    tile_option,
)
from tilecc.cli.terminal import (
    OUTPUT_FILE,
    STANDARD_OUTPUT,
    Failure,
    check_destinations,
    show,
    show_code,
    show_diagnostics,
    write_files,
)
from tilecc.compiler.dialects.module import print_module
from tilecc.compiler.driver import STAGES
from tilecc.compiler.pipeline import LOWERING
from tilecc.core.definition import Piece
from tilecc.jit.bindings import Bindings
from tilecc.jit.imagined import Geometry
from tilecc.report.recording import Recorder
from tilecc.report.text import report

_LOWERING_NAMES = {step.name for step in LOWERING}


class _Observed:
    def __init__(self, bindings: Bindings, keeps_dumps: bool) -> None:
        self.bindings, self.recorder, self._keeps_dumps = bindings, Recorder(), keeps_dumps
        self.dumps: list[tuple[str, str]] = []
        self.compilation = bindings.compile(self._observe)

    def _observe(self, name: str, module: ModuleOp) -> None:
        self.recorder(name, module)
        if self._keeps_dumps:
            names = [earlier for earlier, _ in self.dumps]
            # A lowering may be tried again, leaner. Which of its passes comes first depends on the kernel.
            if name == next((earlier for earlier in names if earlier in _LOWERING_NAMES), None):
                del self.dumps[names.index(name) :]
            self.dumps.append((name, print_module(module)))


@click.command("compile")
@click.argument("target", metavar="FILE[::KERNEL]")
@define_option
@tile_option
@launch_options
@shape_option
@strides_option
@offset_option
@config_option
@arch_option
@click.option("--emit", type=click.Choice([*STAGES, "cubin"]), help="The stage to write.  [default: ptx]")
@click.option("-o", "output", type=OUTPUT_FILE, help="Write it here, and not to standard output.")
@click.option(
    "--dump", type=click.Path(path_type=Path, file_okay=False), help="Write a file after every pass."
)
@click.option(
    "--report",
    "reports",
    is_flag=True,
    help="Show what a launch would run: resources, accesses, loops and missed fast paths.",
)
@click.option("--html", type=OUTPUT_FILE, help="Write a page with every stage side by side.")
def command(
    target: str,
    defines: dict[str, str],
    tile: Piece | None,
    shapes: Numbers,
    strides: Numbers,
    offsets: Numbers,
    config: int | None,
    arch: str,
    emit: str | None,
    output: Path | None,
    dump: Path | None,
    reports: bool,
    html: Path | None,
    **options: int | None,
) -> None:
    """Compile kernels to PTX, or to an earlier stage. Needs no GPU."""
    kernels = select([target], defines, tile, **options)
    geometries = geometries_for(kernels, shapes, strides, offsets)
    output, emit = (None, emit or "ptx") if output == STANDARD_OUTPUT else (output, emit)
    emit = emit or ("ptx" if output or not (reports or html) else None)
    _check_outputs(kernels, emit, output, html)
    # Nothing is written until every kernel has compiled.
    files: dict[Path, str | bytes] = {}
    dumps: dict[Path, str | bytes] = {}
    texts, summaries, cubin = [], [], b""
    for kernel, chosen in zip(kernels, choose_configs(kernels, config), strict=True):
        is_launch = bool(geometries) or (reports and not emit)
        bindings = chosen.launch(arch, geometries) if is_launch else chosen.bindings(arch)
        observed = _Observed(bindings, keeps_dumps=dump is not None)
        compilation = observed.compilation
        show_diagnostics(bindings.notes)
        if emit == "cubin":
            cubin = compilation.cubin()
        elif emit:
            texts.append(compilation.ir(emit))
        if reports:
            summaries.append(_report(chosen, arch, geometries, observed))
        if html:
            from tilecc.cli.page import page

            files[html] = page(compilation, observed.recorder)
        if dump:
            dumps |= _dumps(dump / kernel.name if len(kernels) > 1 else dump, observed)
    if output or cubin:
        files[output or STANDARD_OUTPUT] = cubin or "".join(texts)
    _make_folders({path.parent for path in dumps})
    write_files(dumps | files)
    if emit and texts and not output:
        show_code("".join(texts), emit)
    if summaries:
        show("\n\n".join(summaries), sys.stderr if emit and not output else sys.stdout)


def _check_outputs(kernels: list[Selected], emit: str | None, output: Path | None, html: Path | None) -> None:
    if len(kernels) > 1 and (html or emit == "cubin"):
        names = ", ".join(kernel.name for kernel in kernels)
        raise Failure(f"{'a page' if html else 'a cubin'} holds one kernel; add ::KERNEL, one of {names}")
    if emit == "cubin" and not output and sys.stdout.isatty():
        raise Failure("a cubin is not text; give -o FILE")
    check_destinations([output, html], kernels[0].file)


def _make_folders(folders: set[Path]) -> None:
    for folder in folders:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Failure(f"cannot make the folder {folder}: {error.strerror}") from None


def _report(chosen: Configuration, arch: str, geometries: Mapping[str, Geometry], observed: _Observed) -> str:
    launch = chosen.launch(arch, geometries)
    if launch.specialization != observed.bindings.specialization:
        show(
            f"note: the report is of a launch of `{chosen.definition.name}`, but the code is compiled as "
            "`build` would; with --shape, it is the launch's too",
            sys.stderr,
        )
        observed = _Observed(launch, keeps_dumps=False)
    return report(observed.compilation, observed.recorder, launch.arrays)


def _dumps(folder: Path, observed: _Observed) -> dict[Path, str]:
    files = [(f"{name}.mlir", text) for name, text in observed.dumps]
    files += [("emit-llvm.ll", observed.compilation.llvm), ("emit-ptx.ptx", observed.compilation.ptx)]
    return {folder / f"{number:02}-{name}": text for number, (name, text) in enumerate(files)}
