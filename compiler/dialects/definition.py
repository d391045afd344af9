"""Defines ops as xDSL does, but with less of the compile time."""

from abc import ABCMeta
from functools import cache
from typing import Any, TypeVar

from xdsl import irdl
from xdsl.irdl.operations import BeforeVariadicSingleAccessor

_Op = TypeVar("_Op", bound=irdl.IRDLOperation)


class Nominal(ABCMeta):
    """For classes with no virtual subclass. Passes test for them all the time, which `ABCMeta` makes slow."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class IRDLOperation(irdl.IRDLOperation, metaclass=Nominal):
    pass


class _Operand(BeforeVariadicSingleAccessor):
    def __get__(self, obj: Any, objtype: Any = None) -> Any:
        return obj.operands[self.idx]


class _Result(BeforeVariadicSingleAccessor):
    def __get__(self, obj: Any, objtype: Any = None) -> Any:
        return obj.results[self.idx]


_ACCESSORS = {irdl.VarIRConstruct.OPERAND: _Operand, irdl.VarIRConstruct.RESULT: _Result}


def _defined(cls: type[_Op]) -> type[_Op]:
    """An operand or a result at a fixed place is read in one call, where xDSL takes three."""
    for name, accessor in list(vars(irdl.irdl_op_definition(cls)).items()):
        if isinstance(accessor, BeforeVariadicSingleAccessor) and accessor.construct in _ACCESSORS:
            setattr(cls, name, _ACCESSORS[accessor.construct](accessor.construct, accessor.idx))
    return cls


def irdl_op_definition(cls: type[_Op]) -> type[_Op]:
    """Reads the assembly format only when text is first parsed or printed. A compile to PTX needs none."""
    if (text := cls.__dict__.get("assembly_format")) is None:
        return _defined(cls)
    op: Any = cls
    del op.assembly_format
    _defined(cls)

    @cache
    def program() -> Any:
        from xdsl.irdl.declarative_assembly_format import FormatProgram

        return FormatProgram.from_str(text, cls.get_irdl_definition())

    op.assembly_format = text
    op.parse = classmethod(lambda kind, parser: program().parse(parser, kind))
    op.print = lambda self, printer: program().print(printer, self)
    return cls
