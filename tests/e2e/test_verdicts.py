"""Holds the prover against the kernels in tests/verdicts, whose comments say what to expect.

`# error: CODE` marks a line that the rejection must point at (`A|B`: either code). A kernel without one must
be accepted, with device checks on exactly the lines marked `# checked`. The labels are model-labelled.
"""

import inspect
import re
import runpy
from pathlib import Path

import pytest

import tilecc as tc
from tilecc.jit.bindings import compile_from_bindings
from tilecc.jit.kernel import Kernel

KERNELS = {
    f"{path.stem}-{name}": value.definition
    for path in sorted(Path(__file__).parents[1].glob("verdicts/*.py"))
    for name, value in runpy.run_path(str(path)).items()
    if isinstance(value, Kernel)
}


def marks(definition, pattern):
    lines, first = inspect.getsourcelines(definition.function)
    return {number: found for number, line in enumerate(lines, first) if (found := re.search(pattern, line))}


def lines_of(diagnostic):
    return {span.outermost.line for span in (diagnostic.span, *(label.span for label in diagnostic.related))}


@pytest.mark.parametrize("name", KERNELS)
def test_verdict(name):
    definition = KERNELS[name]
    if errors := marks(definition, r"# error: (\S+)"):
        ((line, label),) = errors.items()
        with pytest.raises(tc.SafetyError) as caught:
            compile_from_bindings(definition, {})
        pointing = [found for found in caught.value.diagnostics if line in lines_of(found)]
        assert pointing and pointing[0].code in label[1].split("|") and pointing[0].help, caught.value
    else:
        notes = compile_from_bindings(definition, {})[0].notes
        checked = {note.span.outermost.line for note in notes if note.kind == "check"}
        assert checked == set(marks(definition, "# checked"))
