"""The script must refuse a rule that is not really tested."""

import subprocess
import sys
from pathlib import Path

KERNEL = """
// RUN: tilecc opt %s -p allocate-shared | filecheck %s

// RULE 1: if op.offset is None: => if True:
// RULE 1: if op.offset is None: => if False:
// RULE 2: no such text =>
// RULE 2: sizes = shared_arrays(kernel) => sizes = None
// RULE 3 without a colon
// CHECK: align 16 at 0
tc.kernel one <simt> {
  %s = simt.alloc s align 16 : !tc.array<shared, ui8, [4]>
  tc.return
}

// RULE 3: if op.offset is None: => if False:
// CHECK: never printed
tc.kernel two <simt> {
  tc.return
}

// RULE 3: if op.offset is None: => if False:
// RUN: tilecc opt %s -p no-such-pass
// CHECK: kernel three
tc.kernel three <simt> {
  tc.return
}
"""


def test_each_kind_of_fault_is_reported(tmp_path):
    path = tmp_path / "allocate-shared.mlir"
    path.write_text(KERNEL)
    script = Path(__file__).with_name("remove_rules.py")
    result = subprocess.run([sys.executable, script, path], capture_output=True, text=True)
    assert result.returncode == 1
    for fault in (
        "a RULE line is malformed",
        "lists rules ['1', '2', '3', '4', '5'], and cases cover ['1', '2', '3']",
        "kernel one: removing rule 1 survives",
        "kernel one: rule 2 is stale",
        "kernel one: removing rule 2 crashes",
        "kernel two: fails with every rule in place",
        "kernel three: raises",
    ):
        assert result.stdout.count(fault) == 1, result.stdout
