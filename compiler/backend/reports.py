"""What a kernel tells the host: failed checks, and printed text.

A check never branches, as that would keep neighbouring loads from overlapping. Each thread keeps its first
failure in registers and reports it when it ends.
"""

from xdsl.ir import SSAValue

from tilecc.compiler.backend import casts, integers
from tilecc.compiler.backend.emitter import Emitter, emits
from tilecc.compiler.backend.llvm import (
    F64,
    FALSE,
    GLOBAL,
    I32,
    I64,
    TRUE,
    Value,
    integer,
    quoted,
    real,
    zero,
)
from tilecc.compiler.backend.packing import Element, scalar
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.types import dtype_of, size_of
from tilecc.core.dtypes import DType, bool_, f64, i32, i64
from tilecc.core.manifest import Slot

_MOST_PRINTED_AT_ONCE = 32

# The operands are the record, then the token, the site, the index and the extent: see `manifest.Fault`.
# The record is in host memory, where atomics are slow, so a thread first looks whether it is taken.
_REPORT = """{ .reg .pred free; .reg .b32 state;
\tld.volatile.global.b32 state, [$0]; setp.eq.b32 free, state, 0;
\t@free atom.relaxed.sys.global.cas.b32 state, [$0], 0, 1; setp.eq.b32 free, state, 0;
\t@free st.volatile.global.b32 [$0+4], $1; @free st.volatile.global.b32 [$0+8], $2;
\t@free st.volatile.global.b64 [$0+16], $3; @free st.volatile.global.b64 [$0+24], $4;
\t@free st.release.sys.global.b32 [$0], 2; }"""


def _checks(e: Emitter) -> list[tc.CheckOp]:
    return [op for op in e.kernel.walk() if isinstance(op, tc.CheckOp)]


def _site(op: tc.CheckOp) -> Value:
    return integer(I32, op.site.data if op.site else 0)


def _fixed_source(extent: SSAValue) -> SSAValue | None:
    """What the extent was cast from, if that is known on entry: the report can look it up by the site."""
    while isinstance(extent.owner, tc.CastOp):
        extent = extent.owner.input
    return extent if isinstance(extent.owner, tc.ConstantOp | tc.ExtentOp) else None


def begin_checks(e: Emitter) -> None:
    if checks := _checks(e):
        is_narrow = all(dtype_of(detail) is i32 for op in checks for detail in op.details)
        detail = zero(I32 if is_narrow else I64)
        for initial in (FALSE, _site(checks[0]), detail, detail):
            e.fault.append(Value(initial.type, e.code.stack_slot(initial.type).text))
            e.code.statement(f"store {initial}, ptr {e.fault[-1].text}")


def _recall(e: Emitter) -> list[Value]:
    return [e.code.effect(slot.type, f"load {slot.type}, ptr {slot.text}") for slot in e.fault]


@emits(tc.CheckOp)
def _check(e: Emitter, op: tc.CheckOp) -> None:
    code, size = e.code, size_of(op.condition)
    failed, site, index, extent = _recall(e)
    site = code.select(failed, site, _site(op))
    if op.details and _fixed_source(op.details[1]) is None:
        extent = code.select(
            failed, extent, integers.resize(code, e.scalar(op.details[1]), extent.type, True)
        )
    indices = e.scalars(op.details[0], size) if op.details else []
    for position, holds in enumerate(e.scalars(op.condition)):
        if indices:
            index = code.select(failed, index, integers.resize(code, indices[position], index.type, True))
        failed = code.select(holds, failed, TRUE)
    for value, slot in zip((failed, site, index, extent), e.fault, strict=True):
        code.statement(f"store {value}, ptr {slot.text}")


def report_checks(e: Emitter) -> None:
    if not e.fault:
        return
    code = e.code
    failed, site, index, extent = _recall(e)
    report, done = code.fork(failed)
    code.enter(report)
    index, extent = (integers.resize(code, value, I64, True) for value in (index, extent))
    for op in _checks(e):
        is_here = code.compare("eq", site, _site(op))
        if not op.details:
            index, extent = (code.select(is_here, zero(I64), value) for value in (index, extent))
        elif (source := _fixed_source(op.details[1])) is not None:
            extent = code.select(is_here, integers.resize(code, e.scalar(source), I64, True), extent)
    record, token = e.parameters[Slot("fault_record")], e.parameters[Slot("fault_token")]
    code.assembly(_REPORT, [record, token, site, index, extent])
    code.jump(done)
    code.enter(done)


def _string(e: Emitter, text: str) -> Value:
    size = len(text.encode(errors="replace")) + 1
    constant = f"private addrspace(1) constant [{size} x i8] c{quoted(text + chr(0))}"
    name = e.code.globals.setdefault(constant, f"@$text{len(e.code.globals)} = {constant}").split()[0]
    return e.code.convert("addrspacecast", Value(GLOBAL, name), "ptr")


def _formatted(e: Emitter, element: Element, dtype: DType) -> tuple[str, list[Value]]:
    """Conversion specifications, and their 8-byte arguments."""
    code, wide = e.code, f64 if dtype.is_float else i64
    if dtype is bool_:
        return "%s", [code.select(scalar(code, element, dtype), _string(e, "True"), _string(e, "False"))]
    value = scalar(code, casts.cast(code, e.target, [element], dtype, wide)[0], wide)
    if not dtype.is_float:
        return "%lld" if dtype.is_signed else "%llu", [value]
    # Python ends a whole number with ".0", and C does not.
    is_whole = code.compare("oeq", value, code.call(F64, "llvm.trunc.f64", value))
    is_short = code.compare("olt", code.call(F64, "llvm.fabs.f64", value), real(F64, 1e9))
    point = code.select(code.binary("and", is_whole, is_short), _string(e, ".0"), _string(e, ""))
    return "%.17g%s" if dtype is f64 else "%.9g%s", [value, point]


@emits(tc.PrintOp)
def _print(e: Emitter, op: tc.PrintOp) -> None:
    texts = [text.data.replace("%", "%%").replace("\0", "\\0") for text in op.texts]
    format, arguments = texts[0], list[Value]()
    for value, after in zip(op.values, texts[1:], strict=True):
        for position, element in enumerate(e.elements(value)):
            style, more = _formatted(e, element, dtype_of(value))
            if len(arguments) + len(more) > _MOST_PRINTED_AT_ONCE:
                _printf(e, format, arguments)
                format, arguments = "", []
            format += " " * (position > 0) + style
            arguments += more
        format += after
    _printf(e, format, arguments)


def _printf(e: Emitter, format: str, arguments: list[Value]) -> None:
    code = e.code
    buffer = code.stack_slot(f"[{max(len(arguments), 1)} x i64]")
    for position, argument in enumerate(arguments):
        code.statement(
            f"store {argument}, {code.pure('ptr', f'getelementptr i64, {buffer}, i32 {position}')}"
        )
    code.call(I32, "vprintf", _string(e, format), buffer, pure=False)
