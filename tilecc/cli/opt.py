"""`tilecc opt`."""

import sys
from pathlib import Path

import click
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import PassPipeline

from tilecc.cli.terminal import OUTPUT_FILE, Failure, show_code, show_diagnostics, write_files
from tilecc.compiler import pipeline
from tilecc.compiler.dialects.module import context, print_module, set_stage, stage_of
from tilecc.compiler.dialects.reading import read_modules
from tilecc.compiler.dialects.verification import InvalidIR, verify_module
from tilecc.compiler.passes.base import KernelPass, collecting_notes
from tilecc.core.errors import CompileError

_GROUPS = {
    "verification": pipeline.VERIFICATION,
    "thread-lowering": pipeline.THREAD_LOWERING,
    "tile-lowering": pipeline.TILE_LOWERING,
    "simt-lowering": (*pipeline.THREAD_LOWERING, *pipeline.SIMT_LOWERING),
}
_PASSES = {step.name: type(step) for group in _GROUPS.values() for step in group}
_NAMES = ", ".join([*_PASSES, *_GROUPS])


@click.command("opt", epilog=f"Passes and groups of passes: {_NAMES}.")
@click.argument("file", metavar="FILE.mlir")
@click.option(
    "-p", "--passes", multiple=True, metavar="PASS[,PASS]...", help="With none, only read and verify."
)
@click.option("-o", "output", type=OUTPUT_FILE, help="Write here.")
@click.option("--locations", is_flag=True, help="Print each op's source location.")
def command(file: str, passes: tuple[str, ...], output: Path | None, locations: bool) -> None:
    """Run compiler passes on IR text, verifying it after each. FILE may be - for standard input."""
    steps = [step for text in passes for step in _read_passes(text)]
    modules = read_modules(_read_text(file), "<stdin>" if file == "-" else file)
    with collecting_notes() as notes:
        for module in modules:
            for step in steps:
                _run(step, module)
    show_diagnostics(notes)
    text = "".join(print_module(module, locations) for module in modules)
    if output:
        write_files({output: text})
    else:
        show_code(text, "tile")


def _read_text(file: str) -> str:
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Failure(f"{file} is not UTF-8 text") from None


def _read_passes(text: str) -> list[KernelPass]:
    """Each is a name, with any options as in `schedule-tiles{clusters=false}`."""
    steps: list[KernelPass] = []
    for spec in map(str.strip, text.split(",")):
        name = spec.partition("{")[0]
        if spec in _GROUPS:
            steps += _GROUPS[spec]
        elif name not in _PASSES:
            raise Failure(f"there is no pass `{name}`; choose from {_NAMES}")
        else:
            try:
                parsed = PassPipeline.parse_spec({name: lambda kind=_PASSES[name]: kind}, spec)  # type: ignore[misc]
            except Exception as error:
                raise Failure(
                    f"bad options in `{spec}`: {str(error).strip().splitlines()[-1].strip()}"
                ) from None
            steps += [step for step in parsed.passes if isinstance(step, KernelPass)]
    return steps


def _run(step: KernelPass, module: ModuleOp) -> None:
    proves = any(type(other) is type(step) for other in pipeline.VERIFICATION)
    lowers = any(type(other) is type(step) for other in pipeline.LOWERING)
    if not lowers and stage_of(module) != "source":
        raise Failure(f"`{step.name}` takes source IR, and this module's stage is `{stage_of(module)}`")
    try:
        step.apply(context(), module)
        verify_module(module)
    except CompileError:
        raise
    except InvalidIR as error:
        raise Failure(f"the IR is not what `{step.name}` takes, and comes out invalid: {error}") from error
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise Failure(
            f"the IR is not what `{step.name}` takes; is an earlier pass missing? ({reason})"
        ) from error
    if not proves and stage_of(module) == "source":
        set_stage(module, "lowering")
