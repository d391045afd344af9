"""Edits one guard out of the compiler, in a child process's memory, and sees whether a case notices."""

import ast
import gc
import os
import signal
import sys
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from tilecc.compiler import pipeline

PASSES = {step.name: type(step) for step in (*pipeline.VERIFICATION, *pipeline.LOWERING)}
MODULES = [
    module
    for name, module in sorted(sys.modules.items())
    if name.startswith(
        ("tilecc.compiler.passes.", "tilecc.compiler.analysis.", "tilecc.compiler.dialects.builder")
    )
]
MOST_CPU_SECONDS = 10
"""Without its guard, a pass may never end."""


class Outcome(IntEnum):
    NOTICED = 0
    SURVIVES = 1
    CRASHES = 2


@cache
def source_of(module):
    return Path(module.__file__).read_text(encoding="utf-8")


@cache
def _functions():
    """The live functions, whatever decorators hold them, by where they are defined."""
    functions = [found for found in gc.get_objects() if isinstance(found, FunctionType)]
    return {(f.__code__.co_filename, f.__code__.co_qualname): f for f in functions}


def _code_within(code):
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and "<" not in inner.co_qualname:
            yield inner
            yield from _code_within(inner)


@dataclass(frozen=True)
class Removal:
    module: ModuleType
    start: int
    end: int
    replacement: str

    @property
    def line(self):
        return source_of(self.module).count("\n", 0, self.start) + 1

    def __str__(self):
        old = " ".join(source_of(self.module)[self.start : self.end].split())
        return f"{Path(self.module.__file__).name}:{self.line}: {old} => {self.replacement}"

    def outcome(self, cases, show_crash=False):
        _functions()
        gc.freeze()  # Or the child's collector would copy every page.
        if child := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            return Outcome(status) if status >= 0 else Outcome.CRASHES
        outcome = Outcome.CRASHES
        try:
            signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
            self._apply()
            outcome = Outcome.SURVIVES if all(case.passes() for case in cases) else Outcome.NOTICED
        except Exception as error:
            if show_crash:
                print(f"{type(error).__name__}: {error}", flush=True)
        finally:
            os._exit(outcome)

    def _apply(self):
        """Functions get new code in place, so that whoever imported one sees the edit."""
        source, file = source_of(self.module), self.module.__file__
        tree = ast.parse(source[: self.start] + self.replacement + source[self.end :])
        edited, *later = (node for node in tree.body if node.end_lineno >= self.line)
        if isinstance(edited, ast.FunctionDef | ast.ClassDef):
            for code in _code_within(compile(ast.Module([edited], []), file, "exec")):
                if function := _functions().get((file, code.co_qualname)):
                    function.__code__ = code
        else:
            constants = [edited, *(node for node in later if isinstance(node, ast.Assign))]
            self._rebind(compile(ast.Module(constants, []), file, "exec"))
        for value in vars(self.module).values():
            if hasattr(value, "cache_clear"):
                value.cache_clear()

    def _rebind(self, assignments):
        before = dict(vars(self.module))
        exec(assignments, vars(self.module))
        for name, old in before.items():
            for module in MODULES:
                if name in vars(module) and vars(module)[name] is old:
                    setattr(module, name, vars(self.module)[name])
