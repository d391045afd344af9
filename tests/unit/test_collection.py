"""What importing tilecc leaves of the garbage collector's state."""

import subprocess
import sys

import pytest

SCRIPT = """
import gc
own = []
{}
import tilecc
def is_among(wanted, objects):
    return any(each is wanted for each in objects)
print(gc.isenabled(), is_among(own, gc.get_objects()), is_among(tilecc.Kernel, gc.get_objects(2)))
"""


@pytest.mark.parametrize(
    ("before", "expected"),
    [("", "True True True"), ("gc.freeze()", "True False"), ("gc.disable()", "False True False")],
)
def test_its_objects_are_made_old_and_the_programs_choices_stay(before, expected):
    command = [sys.executable, "-c", SCRIPT.format(before)]
    assert subprocess.check_output(command, text=True).startswith(expected)
