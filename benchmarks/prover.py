"""Time spent proving each example: python benchmarks/prover.py [FILE]...

Each kernel is proved in fresh processes, so nothing is remembered and loading z3 counts where it is needed.
The figure is the median CPU time of the verification passes; the frontend is left out.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tilecc.cli.loading import load_kernels
from tilecc.compiler import driver  # noqa: F401 (imported before the clock starts)
from tilecc.jit.bindings import compile_from_bindings

EXAMPLES = Path(__file__).parents[1] / "examples"
REPEATS = 3
MEDIAN_TARGET, WORST_TARGET = 0.3, 2.0


def prove(path: Path, name: str) -> dict[str, float]:
    moments: list[float] = []
    definition = load_kernels(str(path))[name].definition

    def observe(stage: str, _: object) -> None:
        moments[:] = [time.process_time()] if stage == "frontend" else [moments[0], time.process_time()]

    compilation, _ = compile_from_bindings(definition, {}, observer=observe)
    checks = len(compilation.source_manifest.checks)
    return {"seconds": moments[1] - moments[0], "checks": checks, "z3": "z3" in sys.modules}


def measure(path: Path, name: str) -> float:
    command = [sys.executable, __file__, "--one", str(path), name]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(REPEATS)]
    seconds = statistics.median(run["seconds"] for run in runs)
    title, solver = f"{path.name}::{name}", "yes" if runs[0]["z3"] else "no"
    print(f"{title:40} {seconds:7.3f} {runs[0]['checks']:7} {solver:>4}")
    return seconds


def main(paths: list[Path]) -> int:
    print(f"{'kernel':40} seconds  checks   z3")
    times = [measure(path, name) for path in paths for name in load_kernels(str(path))]
    median, worst = statistics.median(times), max(times)
    print(f"median {median:.3f} s (target {MEDIAN_TARGET}), worst {worst:.3f} s (target {WORST_TARGET})")
    return int(median > MEDIAN_TARGET or worst > WORST_TARGET)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(prove(Path(sys.argv[2]), sys.argv[3])))
    else:
        # The autograd example needs PyTorch, which is optional.
        examples = [path for path in sorted(EXAMPLES.glob("*.py")) if "import torch" not in path.read_text()]
        sys.exit(main([*map(Path, sys.argv[1:])] or examples))
