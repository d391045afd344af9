"""Defines ops as xDSL does, but reads an assembly format only when text is first parsed or printed."""

from functools import cache
from typing import Any, TypeVar

from xdsl import irdl

_Op = TypeVar("_Op", bound=irdl.IRDLOperation)


def irdl_op_definition(cls: type[_Op]) -> type[_Op]:
    """A compile to PTX needs no format, and reading them all is a tenth of a process's first one."""
    if (text := cls.__dict__.get("assembly_format")) is None:
        return irdl.irdl_op_definition(cls)
    op: Any = cls
    del op.assembly_format
    irdl.irdl_op_definition(cls)

    @cache
    def program() -> Any:
        from xdsl.irdl.declarative_assembly_format import FormatProgram

        return FormatProgram.from_str(text, cls.get_irdl_definition())

    op.assembly_format = text
    op.parse = classmethod(lambda kind, parser: program().parse(parser, kind))
    op.print = lambda self, printer: program().print(printer, self)
    return cls
