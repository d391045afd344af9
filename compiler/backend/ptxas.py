"""PTX to a cubin, through NVIDIA's assembler where it is installed."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from tilecc.core.errors import Error
from tilecc.core.targets import Target


@dataclass(frozen=True)
class Assembled:
    cubin: bytes
    log: str

    def _figure(self, pattern: str) -> int:
        return max(map(int, re.findall(pattern, self.log)), default=0)

    @property
    def registers(self) -> int:
        return self._figure(r"Used (\d+) registers")

    @property
    def spilled_bytes(self) -> int:
        return self._figure(r"(\d+) bytes spill stores")

    @property
    def stack_bytes(self) -> int:
        return self._figure(r"(\d+) bytes stack frame")

    @property
    def slowdowns(self) -> list[str]:
        """Serialised `wgmma`s and the like, which ptxas reports as mere information."""
        return [line for line in self.log.splitlines() if re.search(r"\(C75\d\d\)", line)]


def find_ptxas() -> str | None:
    spec = find_spec("nvidia")
    roots = (spec.submodule_search_locations if spec else None) or ()
    packaged = (
        str(path) for root in roots for path in sorted(Path(root).glob("cu1*/bin/ptxas*"), reverse=True)
    )
    return next(packaged, None) or shutil.which("ptxas")


def assemble(ptx: str, target: Target) -> Assembled:
    if (ptxas := find_ptxas()) is None:
        raise Error("a cubin needs `ptxas`; install the `nvidia-cuda-nvcc` package")
    with TemporaryDirectory() as folder:
        source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx)
        command = [ptxas, "--verbose", "-lineinfo", f"-arch={target.name}", source.name, "-o", cubin.name]
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
        if done.returncode:
            raise Error(f"ptxas rejected the kernel:\n{done.stderr.strip()}")
        return Assembled(cubin.read_bytes(), done.stdout + done.stderr)
