"""Runs a program with plain NumPy and on each device, and compares the results exactly."""

import linecache
import math
from collections import Counter
from itertools import count

import numpy as np
import pytest
from fuzz import reference

import tilecc as tc
from tilecc.compiler import driver
from tilecc.compiler.dialects import tensor_memory
from tilecc.compiler.dialects.module import kernels_of
from tilecc.compiler.interpreter import SimulationError
from tilecc.core.dtypes import DTYPES

WITHOUT_GPU = (("cpu", "sm_90a"), ("sim", "sm_80"), ("sim", "sm_90a"), ("claims", "sm_90a"))
"""`claims` is `sim` checking the prover's claims, which keeps some optimisations from applying."""
WITH_GPU = (("cuda", "sm_90a"), ("cuda", "sm_90"), ("cuda", "sm_80"))
_files = count()


def define(program):
    file, source = f"<fuzz {next(_files)}>", program.source
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    names = {**vars(tc), **DTYPES, "tc": tc, "math": math, "__name__": "fuzzed"}
    exec(compile(source, file, "exec"), names)
    return names["kernel"]


def _launch(program, arrays):
    kernel = define(program)
    try:
        (kernel if program.track == "tile" else kernel[program.grid])(*arrays, *program.values).sync()
    except SimulationError:
        raise
    except tc.KernelError:
        return True
    return False


def _outcome(program, run):
    arrays, buffers = zip(*(array.make() for array in program.arrays), strict=True)
    is_faulty = run(program, arrays)
    return (
        is_faulty,
        [_comparable(program, values) for values in arrays],
        [_comparable(program, b) for b in buffers],
    )


def _comparable(program, values):
    """Sums of exact integers may still give a zero of either sign."""
    if program.is_inexact or values.dtype.kind in "iu":
        return values.view(f"u{values.itemsize}")
    return values.astype(np.float64)


def _recording_lowerings(patch):
    modules, lower = [], driver.lower

    def recording(*arguments):
        modules.append(lower(*arguments))
        return modules[-1]

    patch.setattr(driver, "lower", recording)
    return modules


def compare(program, devices):
    """Raises where a device disagrees with NumPy. Counts the runs, and those that the target cannot hold."""
    should_fault, _, expected = _outcome(program.as_tiles or program, reference.run)
    tally = Counter()
    for device, arch in devices:
        with pytest.MonkeyPatch.context() as patch:
            settings = {"DEVICE": "sim", "CHECK_CLAIMS": "1"} if device == "claims" else {"DEVICE": device}
            for name, value in (settings | {"ARCH": arch, "CACHE_MB": "0"}).items():
                patch.setenv(f"TILECC_{name}", value)
            lowered = _recording_lowerings(patch)
            try:
                faults, views, found = _outcome(program, _launch)
            except tc.CompileError as error:
                if error.kind == "bounds" and should_fault:
                    tally["rejected for a fault that NumPy meets too"] += 1
                    break
                if error.kind != "limit":
                    raise
                tally[f"past a limit of {device} {arch}"] += 1
                continue
            except tc.ContractError as error:
                if "cannot overflow" not in str(error):
                    raise
                tally["refused, since an index might overflow"] += 1
                break
        assert faults == should_fault, f"{device} {arch} reports a fault: {faults}"
        for array, view, mine, theirs in zip(program.arrays, views, found, expected, strict=True):
            place = f"`{array.name}` on {device} {arch}"
            if array.same_along is None:
                np.testing.assert_array_equal(mine, theirs, place)
            else:
                assert (view == view.take([0], array.same_along)).all(), (
                    f"copies of one value differ in {place}"
                )
        tally[f"agreed on {device} {arch}"] += 1
        if any(isinstance(op, tensor_memory.CopyOp) for module in lowered for op in module.walk()):
            tally[f"with a scaler warp on {device} {arch}"] += 1
        if any(kernel.settings.strips > 1 for module in lowered for kernel in kernels_of(module)):
            tally[f"in strips on {device} {arch}"] += 1
    return tally


def assemble(program, targets):
    """Raises where LLVM or ptxas refuses the program, which no interpreter would notice."""
    tally, kernel = Counter(), define(program)
    if program.track == "tile":
        kernel = kernel.options(tile=program.piece)
    for arch in targets:
        try:
            tally[f"assembled for {arch}"] += kernel.compile(arch).cubin().startswith(b"\x7fELF")
        except tc.CompileError as error:
            if error.kind != "limit":
                raise
            tally[f"past a limit of {arch}"] += 1
    return tally
