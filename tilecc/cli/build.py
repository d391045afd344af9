"""`tilecc build`."""

from pathlib import Path

import click

from tilecc.cli.selection import define_option, select, tile_option
from tilecc.cli.terminal import Failure, show, show_diagnostics, write_file
from tilecc.core.definition import Piece
from tilecc.core.targets import DEFAULT_ARCH, TARGETS
from tilecc.jit.building import BundleWriter


@click.command("build")
@click.argument("target", metavar="FILE[::KERNEL]")
@define_option
@tile_option
@click.option(
    "--arch",
    "archs",
    type=click.Choice(list(TARGETS)),
    multiple=True,
    default=[DEFAULT_ARCH],
    show_default=True,
    help="A GPU to compile for. Repeat it for several.",
)
@click.option(
    "-o",
    "output",
    type=click.Path(path_type=Path, dir_okay=False),
    required=True,
    help="The bundle to write.",
)
def command(
    target: str, defines: dict[str, str], tile: Piece | None, archs: tuple[str, ...], output: Path
) -> None:
    """Compile kernels ahead of time, into a bundle for `tc.load`."""
    kernels, writer = select([target], defines, tile), BundleWriter()
    if output.resolve() == Path(target.rpartition("::")[0] or target).resolve():
        raise Failure(f"{output} is the kernel's source; choose another output")
    for kernel in kernels:
        first = kernel.configurations[0]  # An autotuned kernel is built with its first config.
        writer.add(kernel.name, first.definition, first.defines, archs, first.tile)
    show_diagnostics(writer.notes)
    write_file(output, writer.to_bytes())
    show(f"{output}: {', '.join(kernel.name for kernel in kernels)} for {', '.join(dict.fromkeys(archs))}")
