"""The options that say what to compile, and the kernels with those options bound."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import click

from tilecc.cli.loading import load_kernels
from tilecc.cli.terminal import Failure, show
from tilecc.core.definition import ArrayParameter, KernelDefinition, Piece
from tilecc.core.errors import CompileError
from tilecc.core.targets import DEFAULT_ARCH, TARGETS
from tilecc.jit.bindings import Bindings, bindable_names, parse_tile, with_lengths
from tilecc.jit.imagined import Geometry, ImaginedLaunch
from tilecc.jit.kernel import Kernel
from tilecc.jit.tuning import TunedKernel, split_config

_Command = TypeVar("_Command", bound=Callable[..., None])
NAME = r"[^\W\d]\w*(?:\.\w+|\[\d+\])*"
"""Of a symbol, a parameter or an item of one."""
_OPTION_HELP = {
    "warps": "How many warps share a block's tiles.",
    "stages": "How many iterations' loads a loop keeps in flight.",
    "cluster": "How many blocks a piece spans.",
    "max-registers": "Each thread's budget of registers.",
}


def _read_defines(context: click.Context, parameter: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    defines: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (re.fullmatch(NAME, name) and equals and value):
            raise Failure(f"-D takes NAME=VALUE, as in -D T=bf16; not {text!r}")
        if defines.setdefault(name, value) != value:
            raise Failure(f"-D gives `{name}` two values")
    return defines


define_option = click.option(
    "-D",
    "defines",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_read_defines,
    help="Bind a symbol or a Const parameter, as in -D T=bf16.",
)
tile_option = click.option(
    "--tile",
    metavar="128x256",
    callback=lambda context, parameter, text: None if text is None else parse_tile(text),
    help="The shape of a partition's pieces.",
)


def launch_options(command: _Command) -> _Command:
    """Those of `kernel.options`, but for the tile."""
    for name, text in reversed(_OPTION_HELP.items()):
        command = click.option(f"--{name}", type=click.IntRange(1), metavar="N", help=text)(command)
    return command


config_option = click.option(
    "--config",
    type=click.IntRange(0),
    metavar="N",
    help="Which config of an autotuned kernel to take, counted from 0.  [default: 0]",
)
arch_option = click.option(
    "--arch",
    type=click.Choice(list(TARGETS)),
    default=DEFAULT_ARCH,
    show_default=True,
    help="The GPU to compile for.",
)


@dataclass(frozen=True)
class Configuration:
    """What `Bindings` takes, but for the target."""

    definition: KernelDefinition
    defines: Mapping[str, Any]
    tile: Piece | None

    def bindings(self, arch: str) -> Bindings:
        return Bindings(self.definition, self.defines, arch, self.tile)

    def launch(self, arch: str, geometries: Mapping[str, Geometry]) -> ImaginedLaunch:
        own = {each.name: geometries[each.name] for each in self.arrays if each.name in geometries}
        return ImaginedLaunch(self.definition, self.defines, arch, self.tile, own)

    @property
    def arrays(self) -> list[ArrayParameter]:
        return [
            each
            for each in with_lengths(self.definition, self.defines).parameters
            if isinstance(each, ArrayParameter)
        ]


@dataclass(frozen=True)
class Selected:
    name: str
    kernel: Kernel
    configurations: list[Configuration]
    """One, or each config of an autotuned kernel."""

    @property
    def file(self) -> Path:
        return Path(self.kernel.definition.function.__code__.co_filename)


def select(
    targets: Sequence[str], defines: Mapping[str, str], tile: Piece | None = None, **options: int | None
) -> list[Selected]:
    """Each kernel takes the options that apply to it. One that applies to none is a mistake."""
    kernels = [pair for target in targets for pair in load_kernels(target).items()]
    for_tiles = {name: value for name, value in options.items() if value is not None}
    for_threads = {name: value for name, value in for_tiles.items() if name == "max_registers"}
    if for_tiles != for_threads and all(kernel.definition.track == "simt" for _, kernel in kernels):
        raise Failure(f"--{min(for_tiles.keys() - for_threads)}: no kernel here is a tile kernel")
    known: set[str] = set()
    selected, all_readable = [], True
    for name, kernel in kernels:
        try:
            _ = kernel.signature  # It refuses a config that sets what the kernel lacks.
            names = bindable_names(with_lengths(kernel.definition, defines))
            own_tile = tile if _has_partition(kernel.definition) else None
        except CompileError:  # Raised again when this kernel's turn comes.
            names, own_tile, all_readable = set(), None, False
        known |= names
        own = {key: value for key, value in defines.items() if key in names}
        own_options = for_tiles if kernel.definition.track == "tile" else for_threads
        selected.append(Selected(name, kernel, _configurations(kernel, own, own_tile, own_options)))
    if all_readable and (unknown := defines.keys() - known):
        choices = f"choose from {', '.join(sorted(known))}" if known else "there is nothing to bind"
        raise Failure(f"-D: no kernel here has a symbol or Const `{min(unknown)}`; {choices}")
    if all_readable and tile is not None and not any(each.configurations[0].tile for each in selected):
        raise Failure("--tile: no kernel here has a Partition")
    return selected


def choose_configs(kernels: Sequence[Selected], number: int | None) -> list[Configuration]:
    """One for each kernel. Nothing can be timed ahead of time, so the user is told of the choice."""
    if number is not None and not any(isinstance(each.kernel, TunedKernel) for each in kernels):
        raise Failure("--config: no kernel here is autotuned")
    chosen = []
    for each in kernels:
        configs = each.kernel.configs if isinstance(each.kernel, TunedKernel) else []
        position = number if configs and number else 0
        if position >= len(each.configurations):
            raise Failure(f"--config: `{each.name}` has configs 0 to {len(configs) - 1}, not {number}")
        if number is None and len(configs) > 1:
            show(
                f"note: `{each.name}` is autotuned, but only its first config is taken, {configs[0]}; "
                f"--config chooses one from 0 to {len(configs) - 1}",
                sys.stderr,
            )
        chosen.append(each.configurations[position])
    return chosen


def _has_partition(definition: KernelDefinition) -> bool:
    return any(isinstance(p, ArrayParameter) and p.ownership == "partition" for p in definition.parameters)


def _configurations(
    kernel: Kernel, defines: Mapping[str, str], tile: Piece | None, overrides: dict[str, Any]
) -> list[Configuration]:
    found = []
    for config in kernel.configs if isinstance(kernel, TunedKernel) else [{}]:
        options, constants = split_config(kernel.definition, config)
        definition = replace(
            kernel.definition, options=replace(kernel.definition.options, **options | overrides)
        )
        found.append(Configuration(definition, {**constants, **defines}, tile))
    return found
