"""How each row of the elementwise table is emitted. A float function without an entry calls libdevice."""

from collections.abc import Callable, Sequence

from tilecc.compiler.backend import approximations, casts, integers, paired_integers
from tilecc.compiler.backend.llvm import F32, F64, FALSE, I32, PURE, WIDTHS, Code, Value, integer, real, zero
from tilecc.compiler.backend.packing import Element, Lane, pack, scalar, unpack
from tilecc.core.dtypes import DType, bf16, bool_, f16, f64
from tilecc.core.elementwise import Function
from tilecc.core.targets import Target

Rule = Callable[..., Value]


def _suffix(value: Value) -> str:
    return {"float": "f32", "double": "f64", "<2 x half>": "v2f16", "<2 x bfloat>": "v2bf16"}.get(
        value.type, value.type
    )


def _intrinsic(name: str, *flags: Value) -> Rule:
    return lambda code, *values: code.call(
        values[0].type, f"llvm.{name}.{_suffix(values[0])}", *values, *flags
    )


def _instruction(opcode: str) -> Rule:
    return lambda code, a, b: code.binary(opcode, a, b)


def _comparison(predicate: str) -> Rule:
    return lambda code, a, b: code.compare(predicate, a, b)


def libdevice(name: str) -> Rule:
    """Its functions use approximate instructions, all of whose operands depend on the first argument."""
    return lambda code, first, *rest: code.library_call(
        f"__nv_{name}{'f' * (first.type == F32)}", code.hidden(first), *rest
    )


def _canonicalize(code: Code, value: Value) -> Value:
    """As assembly, since LLVM takes one NaN to be as good as another. Under 64 bits, `max` does it."""
    if value.type == F64:
        text = "{ .reg .pred p; setp.nan.f64 p, $1, $1; selp.f64 $0, 0d7FFFFFFFFFFFFFFF, $1, p; }"
        return code.assembly(text, [value], [F64], PURE)[0]
    kind = {F32: "f32", casts.PAIRS[f16]: "f16x2", casts.PAIRS[bf16]: "bf16x2"}[value.type]
    (word,) = code.assembly(f"max.NaN.{kind} $0, $1, $1;", [code.bitcast(value, I32)], [I32], PURE)
    return code.bitcast(word, value.type)


def _divide_floats(code: Code, a: Value, b: Value) -> tuple[Value, Value]:
    """Python's quotient and remainder, and NumPy's for a zero divisor."""
    nought, one, copysign = zero(a.type), real(a.type, 1.0), _intrinsic("copysign")
    remainder, ratio = libdevice("fmod")(code, a, b), code.binary("fdiv", a, b)
    signs_differ = code.binary("xor", code.compare("olt", b, nought), code.compare("olt", remainder, nought))
    is_exact = code.compare("oeq", remainder, nought)
    adjusts = code.select(is_exact, FALSE, signs_differ)
    near = code.binary("fdiv", code.binary("fsub", a, remainder), b)
    near = code.select(adjusts, code.binary("fsub", near, one), near)
    below = _intrinsic("floor")(code, near)
    rounds_up = code.compare("ogt", code.binary("fsub", near, below), real(a.type, 0.5))
    quotient = code.select(rounds_up, code.binary("fadd", below, one), below)
    quotient = code.select(code.compare("oeq", near, nought), copysign(code, nought, ratio), quotient)
    remainder = code.select(adjusts, code.binary("fadd", remainder, b), remainder)
    return (
        code.select(code.compare("oeq", b, nought), ratio, quotient),
        code.select(is_exact, copysign(code, nought, b), remainder),
    )


_FLOAT: dict[str, Rule] = {
    # With no fast-math flag, LLVM prints `add.rn` and its kin, which ptxas fuses with nothing.
    **{name: _instruction(f"f{name}") for name in ("add", "sub", "mul", "div")},
    "canonicalize": _canonicalize,
    "floordiv": lambda code, a, b: _divide_floats(code, a, b)[0],
    "mod": lambda code, a, b: _divide_floats(code, a, b)[1],
    "neg": lambda code, a: code.pure(a.type, f"fneg {a}"),
    "abs": _intrinsic("fabs"),
    "min": _intrinsic("minimum"),
    "max": _intrinsic("maximum"),
    "isnan": lambda code, a: code.compare("uno", a, a),
    "ne": _comparison("une"),
    "sigmoid": lambda code, a: code.binary(
        "fdiv",
        real(a.type, 1.0),
        code.binary("fadd", libdevice("exp")(code, code.pure(a.type, f"fneg {a}")), real(a.type, 1.0)),
    ),
    **{name: _comparison(f"o{name}") for name in ("eq", "lt", "le", "gt", "ge")},
    **{name: _intrinsic(name) for name in ("fma", "floor", "ceil", "trunc", "rint", "sqrt", "copysign")},
}
_SINGLE: dict[str, Rule] = _FLOAT | {
    "round_to_tf32": lambda code, a: code.bitcast(code.call(I32, "llvm.nvvm.f2tf32.rna", a), F32),
    "fast_div": approximations.divide,
    "refined_div": approximations.divide_and_refine,
    **{
        name: getattr(approximations, name)
        for name in ("exp", "exp2", "log", "log2", "log1p", "rsqrt", "tanh", "erf", "sigmoid")
    },
}
# These work on two 16-bit floats at once, and round as the elementwise table does.
_PAIRED = {
    name: _FLOAT[name] for name in ("add", "sub", "mul", "fma", "min", "max", "neg", "abs", "canonicalize")
}


def _high_product(code: Code, a: Value, b: Value, extension: str) -> Value:
    width = WIDTHS[a.type]
    wide = f"i{2 * width}"
    product = code.binary("mul", code.convert(extension, a, wide), code.convert(extension, b, wide))
    return code.convert("trunc", code.binary("lshr", product, Value(wide, str(width))), a.type)


def _either(rule: Rule) -> Rule:
    """For a function that gives one of its operands."""

    def emit(code: Code, a: Value, b: Value) -> Value:
        result = rule(code, a, b)
        result.ones &= a.ones | b.ones
        return result

    return emit


def _integer_rules(is_signed: bool) -> dict[str, Rule]:
    sign = "s" if is_signed else "u"
    return {
        "add": integers.add,
        "sub": integers.sub,
        "mul": integers.mul,
        "floordiv": lambda code, a, b: integers.divide(code, a, b, is_signed)[0],
        "mod": lambda code, a, b: integers.divide(code, a, b, is_signed)[1],
        "neg": lambda code, a: integers.sub(code, zero(a.type), a),
        "abs": _intrinsic("abs", FALSE) if is_signed else lambda code, a: a,
        "and": integers.and_,
        "or": integers.or_,
        "xor": integers.xor,
        "not": lambda code, a: code.binary("xor", a, integer(a.type, -1)),
        "shl": integers.shl,
        "shr": lambda code, a, b: integers.shr(code, a, b, is_signed),
        "popcount": _intrinsic("ctpop"),
        "clz": _intrinsic("ctlz", FALSE),
        "mulhi": lambda code, a, b: _high_product(code, a, b, "sext" if is_signed else "zext"),
        **{name: _either(_intrinsic(sign + name)) for name in ("min", "max")},
        **{name: _comparison(name) for name in ("eq", "ne")},
        "lt": lambda code, a, b: integers.less(code, a, b, is_signed),
        "le": lambda code, a, b: integers.less(code, a, b, is_signed, or_equal=True),
        "gt": lambda code, a, b: integers.less(code, b, a, is_signed),
        "ge": lambda code, a, b: integers.less(code, b, a, is_signed, or_equal=True),
    }


_SIGNED, _UNSIGNED = _integer_rules(True), _integer_rules(False)
_BOOL = _UNSIGNED | {"min": integers.and_, "max": integers.or_}


def apply(
    code: Code,
    target: Target,
    function: Function,
    dtype: DType,
    operands: Sequence[Sequence[Element]],
) -> Sequence[Element]:
    """The function over operands of one length."""
    name = function.name
    if name == "select":
        return _select(code, dtype, *operands)
    if name == "fma" and dtype.bits == 8:  # In f32 the sum could be rounded twice.
        wide = [casts.cast(code, target, operand, dtype, f64) for operand in operands]
        return casts.cast(code, target, apply(code, target, function, f64, wide), f64, dtype)
    may_pair = name in ("and", "mul") and dtype.is_integer and dtype.bits == 16
    if may_pair and (paired := paired_integers.with_constant(code, name, dtype, *operands)):
        return paired
    if not dtype.is_float:
        rule = (_BOOL if dtype is bool_ else _SIGNED if dtype.is_signed else _UNSIGNED)[name]
    else:
        rule = (_FLOAT if dtype.bits == 64 else _SINGLE).get(name) or libdevice(name)
    if not dtype.is_float or dtype.bits >= 32:
        return [rule(code, *(scalar(code, e, dtype) for e in row)) for row in zip(*operands, strict=True)]
    if dtype in casts.PAIRS and name in _PAIRED:
        pairs = [[code.bitcast(w, casts.PAIRS[dtype]) for w in pack(code, o, dtype)] for o in operands]
        words = [code.bitcast(_PAIRED[name](code, *row), I32) for row in zip(*pairs, strict=True)]
        return unpack(words, dtype, len(operands[0]))
    columns = [[casts.widen(code, target, element, dtype) for element in operand] for operand in operands]
    if name == "copysign":  # Widening may lose a NaN's sign.
        columns[1] = [_with_sign_of(code, scalar(code, element, dtype)) for element in operands[1]]
    results = [rule(code, *row) for row in zip(*columns, strict=True)]
    return results if function.is_predicate else casts.narrow(code, target, results, dtype)


def _with_sign_of(code: Code, bits: Value) -> Value:
    return code.bitcast(
        integers.shl(code, integers.resize(code, bits, I32), integer(I32, 32 - WIDTHS[bits.type])), F32
    )


def _select(
    code: Code, dtype: DType, conditions: Sequence[Element], a: Sequence[Element], b: Sequence[Element]
) -> list[Element]:
    def choose(condition: Value, x: Element, y: Element) -> Element:
        if isinstance(x, Lane) and isinstance(y, Lane) and x.position == y.position:
            return Lane(code.select(condition, x.word, y.word), x.position)
        return code.select(condition, scalar(code, x, dtype), scalar(code, y, dtype))

    return [choose(scalar(code, c, bool_), x, y) for c, x, y in zip(conditions, a, b, strict=True)]
