"""The `sim` device: runs lowered IR as the PTX ISA describes it, and reports what a GPU leaves undefined.

It shares no code with the layouts or the prover, so that it does not share their mistakes.
"""

from tilecc.compiler.interpreter.sim.run import run_lowered

__all__ = ["run_lowered"]
