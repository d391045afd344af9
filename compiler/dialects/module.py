"""Whole modules: their stage, their kernels and their text."""

from functools import cache
from io import StringIO
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp, StringAttr
from xdsl.ir import Dialect

from tilecc.compiler.dialects import hardware, memory, simt, staging, tc, tensor_memory, tile, types

Stage = Literal["source", "lowering", "lowered"]
"""`source` is what the safety passes prove and `cpu` runs; `lowered` is what is emitted and `sim` runs."""


@cache
def context() -> Context:
    loaded = Context()
    for dialect in (
        Builtin,
        tc.DIALECT,
        Dialect("tile", [*tile.OPS, *staging.OPS], [types.TileType, types.BufferType, types.RingType]),
        Dialect(
            "simt",
            [*simt.OPS, *memory.OPS, *hardware.OPS, *tensor_memory.OPS],
            [types.FragmentType, types.PendingType, types.TensorMapType, types.TensorMemoryType],
        ),
    ):
        loaded.load_dialect(dialect)
    return loaded


def stage_of(module: ModuleOp) -> str:
    stage = module.attributes.get("tc.stage")
    return stage.data if isinstance(stage, StringAttr) else "source"


def set_stage(module: ModuleOp, stage: Stage) -> None:
    module.attributes["tc.stage"] = StringAttr(stage)


def kernels_of(module: ModuleOp) -> list[tc.KernelOp]:
    return [op for op in module.ops if isinstance(op, tc.KernelOp)]


def parse_module(text: str, file: str = "<text>") -> ModuleOp:
    from xdsl.parser import Parser  # A compile to PTX needs no text.

    module = Parser(context(), text, file).parse_module()
    module.verify()
    return module


def print_module(module: ModuleOp, locations: bool = False) -> str:
    from xdsl.printer import Printer

    stream = StringIO()
    Printer(stream, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"
