"""Shows which generated kernels a change alters. It needs no GPU.

\b
python benchmarks/replay.py --save /tmp/before            # then make the change
python benchmarks/replay.py --against /tmp/before --only 'matmul|attention' --arch sm_90a --diff
python benchmarks/replay.py --against ../other-checkout mine.py -D T=bf16 --only mine

It compiles the launches of replay_corpus.py, and FILES. A file that defines LAUNCHES is read as the corpus
is; the kernels of any other are compiled as `tilecc compile` would. Line numbers and the names of registers
and labels are no change. The exit status is 1 if a kernel differs.
"""

import difflib
import multiprocessing
import os
import re
import runpy
import shutil
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import click

HERE = Path(__file__).resolve().parent
CORPUS = HERE / "replay_corpus.py"
LAUNCH, FAILED = "// launch: ", "// failed: "
NO_CODE = re.compile(r"$|//(?! launch| failed)|\.(loc|file|reg|section)\b|\$L__(tmp|func)\w+:")
NUMBERED = re.compile(r"(%[a-z]{1,2}|\$L__BB\d+_)\d+\b")
INSTRUCTION = re.compile(r"^\s*[@a-z].*;", re.MULTILINE)


def launched(launch):
    """What compiles each kernel that the function launches, for a target. Nothing runs."""
    from tilecc.jit.kernel import Kernel
    from tilecc.jit.requests import Request
    from tilecc.jit.tuning import TunedKernel
    from tilecc.jit.variants import compile_with_whole_axes

    def compile_for(definition, request, arch):
        specialization = request.specialization(arch, definition.options)
        return compile_with_whole_axes(definition, specialization, request.extent)[0]

    def intercept(kernel, grid, values):
        if isinstance(kernel, TunedKernel):
            raise click.UsageError(f"`{kernel.definition.name}` is autotuned; launch one of its configs")
        if getattr(kernel.signature, "has_tuples", False):
            return run(kernel, grid, values)  # It comes back here, with the tuples' items as arguments.
        request = Request.of(kernel.signature, values, grid)
        found.append((kernel.definition.name, partial(compile_for, kernel.definition, request)))
        return mock.Mock(), None

    found = []
    # The release, which it may be run against, has the other name.
    run = getattr(Kernel, name := "_run" if hasattr(Kernel, "_run") else "_launch")
    with mock.patch.object(Kernel, name, intercept):
        launch()
    return found


def bound(selected):
    return [
        (selected.name, lambda arch, config=config: config.bindings(arch).compile())
        for config in selected.configurations
    ]


def jobs_in(file, defines):
    """By name, what lists a job's kernels."""
    from tilecc.cli.loading import load_kernels
    from tilecc.cli.selection import select
    from tilecc.jit.bindings import bindable_names

    if re.search(r"^LAUNCHES\b", file.read_text(), re.MULTILINE):
        sys.path.append(str(file.parent))
        prefix = "" if file == CORPUS else f"{file.stem} "
        launches = runpy.run_path(str(file))["LAUNCHES"]
        return {prefix + name: partial(launched, launch) for name, launch in launches.items()}
    known = {name for each in load_kernels(str(file)).values() for name in bindable_names(each.definition)}
    kernels = select([str(file)], {name: value for name, value in defines.items() if name in known})
    return {f"{file.stem} {each.name}": partial(bound, each) for each in kernels}


def text_of(compile_for, arch):
    try:
        compilation = compile_for(arch)
        manifest = compilation.manifest
        launch = f"block {manifest.block}, {manifest.schedule} grid, cluster {manifest.cluster}"
        return f"{LAUNCH}{launch}, shared {manifest.shared_bytes}\n{compilation.ptx}"
    except Exception as error:  # A crash is a difference like any other.
        return f"{FAILED}{type(error).__name__}: {error}".splitlines()[0] + "\n"


def save(checkout, folder, files, defines, only, archs):
    """Writes FOLDER/ARCH/JOB/KERNEL.ptx with the checkout's compiler, so it needs a process of its own."""
    sys.path.insert(0, str(checkout))
    os.environ["TILECC_DEVICE"] = "cpu"
    import tilecc

    assert Path(tilecc.__file__).is_relative_to(checkout), f"{checkout} is no checkout of tilecc"
    jobs = {name: job for file in files for name, job in jobs_in(file, defines).items()}
    for name in filter(partial(re.search, only), jobs):
        kernels = jobs[name]()
        for arch in archs:
            home, counts = folder / arch / name.replace("/", " "), Counter()
            home.mkdir(parents=True)
            for kernel, compile_for in kernels:
                counts[kernel] += 1
                suffix = f"-{counts[kernel]}" if counts[kernel] > 1 else ""
                (home / f"{kernel}{suffix}.ptx").write_text(text_of(compile_for, arch))


def save_apart(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(save, arguments)


def code_of(ptx):
    """Its lines of code, with registers and labels numbered in the order of their first mention."""
    numbers = {}

    def renumber(found):
        return f"{found[1]}{numbers.setdefault(found[0], len(numbers))}"

    lines = (" ".join(line.split()) for line in ptx.splitlines())
    return [NUMBERED.sub(renumber, line) for line in lines if not NO_CODE.match(line)]


def figures_of(ptx, arch):
    from tilecc.compiler.backend.ptxas import assemble, find_ptxas
    from tilecc.core.errors import Error
    from tilecc.core.targets import TARGETS

    launch, _, shared = ptx.splitlines()[0].removeprefix(LAUNCH).rpartition(", shared ")
    figures = {"instructions": len(INSTRUCTION.findall(ptx))}
    if find_ptxas():
        try:
            assembled = assemble(ptx, TARGETS[arch])
        except Error:
            return figures | {"ptxas": "rejects it"}
        serialised = sum("serialized" in line for line in assembled.slowdowns)
        figures |= {
            "registers": assembled.registers,
            "spills": assembled.spilled_bytes,
            "serialised wgmma": serialised,
        }
    return figures | {"shared": shared, "launch": launch}


def summary(before, after, arch):
    if any(text.startswith(FAILED) for text in (before, after)):
        states = (text[3:].strip() if text.startswith(FAILED) else "compiles" for text in (before, after))
        return " -> ".join(states)
    then, now = figures_of(before, arch), figures_of(after, arch)
    return ", ".join(
        f"{name} {value}" if then.get(name) == value else f"{name} {then.get(name)} -> {value}"
        for name, value in now.items()
        if then.get(name) != value or (value and name != "launch")
    )


def diff(before, after):
    """Without any numbers, since one new register would rename all that follow it."""
    sides = ([NUMBERED.sub(r"\1", line) for line in code_of(text)] for text in (before, after))
    return "\n".join(difflib.unified_diff(*sides, "before", "after", lineterm="")) or "only operands differ"


def compare(earlier, later, jobs, with_diffs):
    """Prints a line for each kernel that differs, and gives their number."""
    total = differing = 0
    for job in jobs:
        for name in sorted({path.name for side in (earlier, later) for path in (side / job).glob("*.ptx")}):
            paths, arch = (earlier / job / name, later / job / name), job.parent.name
            before, after = (path.read_text() if path.exists() else f"{FAILED}absent" for path in paths)
            title, differs = f"{arch} {job.name}: {paths[0].stem}:", code_of(before) != code_of(after)
            total, differing = total + 1, differing + differs
            if differs:
                print(title, summary(before, after, arch), flush=True)
            elif after.startswith(FAILED):
                print(title, "both", after[3:].strip())
            if differs and with_diffs:
                print(diff(before, after))
    print(f"{differing} of {total} kernels differ")
    return differing


FOLDER = partial(click.Path, file_okay=False, resolve_path=True, path_type=Path)


@click.command(help=__doc__)
@click.argument("files", nargs=-1, type=click.Path(True, dir_okay=False, resolve_path=True, path_type=Path))
@click.option("--against", type=FOLDER(exists=True), help="Another checkout, or a folder made by --save.")
@click.option("--save", "kept", type=FOLDER(), help="Keep this checkout's PTX in that folder.")
@click.option("--only", default="", help="A regular expression that a job's name must contain.")
@click.option("--arch", "archs", multiple=True, default=("sm_90a", "sm_80"), show_default=True)
@click.option("-D", "defines", multiple=True, metavar="NAME=VALUE", help="As for `tilecc compile`.")
@click.option("--diff", "with_diffs", is_flag=True, help="Show how the PTX differs.")
def main(files, against, kept, only, archs, defines, with_diffs):
    if against == kept:
        raise click.UsageError("give --against, --save, or both with different folders")
    sys.path.insert(0, str(HERE.parent))
    what = (CORPUS, *files), dict(text.partition("=")[::2] for text in defines), only, archs
    with tempfile.TemporaryDirectory() as scratch:
        earlier, later = against, Path(scratch, "later")
        save_apart(HERE.parent, later, *what)
        jobs = sorted(job.relative_to(later) for job in later.glob("*/*"))
        if not jobs:
            raise click.UsageError(f"no job's name matches {only!r}")
        for job in jobs if kept else ():
            shutil.rmtree(kept / job, ignore_errors=True)
            shutil.copytree(later / job, kept / job)
        if against and (against / "tilecc").is_dir():
            save_apart(against, earlier := Path(scratch, "earlier"), *what)
        sys.exit(bool(against and compare(earlier, later, jobs, with_diffs)))


if __name__ == "__main__":
    main()
