"""A small typed builder of LLVM IR text for one function. It emits each pure instruction only once."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

I1, I8, I16, I32, I64, F32, F64 = "i1", "i8", "i16", "i32", "i64", "float", "double"
WIDTHS = {I1: 1, I8: 8, I16: 16, I32: 32, I64: 64, F32: 32, F64: 64}
GLOBAL, SHARED = "ptr addrspace(1)", "ptr addrspace(3)"

PURE = "nounwind willreturn memory(none)"
ORDERED = "nounwind memory(inaccessiblemem: readwrite)"
"""Stays in order with other assembly, but touches no memory that anything writes."""
EFFECTS = "nounwind"
CONVERGENT = "nounwind convergent"

_MOST_INLINED_CALLS = 128
_CONSTRAINTS = {
    I1: "b",
    I16: "h",
    I32: "r",
    I64: "l",
    F32: "f",
    F64: "d",
    GLOBAL: "l",
    SHARED: "r",
    "ptr": "l",
}


@dataclass(slots=True, eq=False)
class Value:
    """A register or a constant, with what `integers` knows about it."""

    type: str
    text: str
    constant: int | None = None
    """An integer constant's bits."""
    ones: int = -1
    """The bits that may be set."""
    base: "Value | None" = None
    delta: int = 0
    """With a `base`, the value is `base + delta`."""
    low: "Value | None" = None
    """The low half of an i64, where that is at hand."""
    source: "tuple[Value, int, int] | None" = None
    """An i32, a shift to the right, and the bits in which that gives this value."""
    is_hidden: bool = False
    """Neither LLVM nor ptxas can find it to be a constant."""

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def integer(type: str, number: int) -> Value:
    bits = number & (1 << WIDTHS[type]) - 1
    return Value(type, str(signed(type, bits)) if type != I1 else "true" if bits else "false", bits, bits)


def signed(type: str, bits: int) -> int:
    half = 1 << WIDTHS[type] - 1
    return (bits + half) % (2 * half) - half


def real(type: str, number: float) -> Value:
    if math.isnan(number):  # The canonical one, an f32's bits being those of an f64 that holds it.
        return Value(type, "0x7FFFFFFFE0000000" if type == F32 else "0x7FFFFFFFFFFFFFFF")
    if type == F32:
        (number,) = struct.unpack("f", struct.pack("f", number))
    return Value(type, f"0x{struct.pack('>d', number).hex().upper()}")


def zero(type: str) -> Value:
    return real(type, 0.0) if type in (F32, F64) else integer(type, 0)


TRUE, FALSE = integer(I1, 1), integer(I1, 0)


def quoted(text: str) -> str:
    """A string literal that holds any text."""
    plain = (
        chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in text.encode(errors="replace")
    )
    return f'"{"".join(plain)}"'


@dataclass(eq=False)
class Block:
    """A basic block, whose arguments become phis."""

    label: str
    arguments: list[Value]
    incoming: list[tuple[str, Sequence[Value]]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    def render(self) -> Iterator[str]:
        yield f"{self.label}:"
        for position, argument in enumerate(self.arguments):
            sources = ", ".join(f"[{values[position].text}, %{label}]" for label, values in self.incoming)
            yield f"  {argument.text} = phi {argument.type} {sources}"
        yield from self.lines


class Code:
    """A function's body and the declarations, globals and metadata that it refers to."""

    def __init__(self) -> None:
        self.entry = self.current = Block("entry", [])
        self.blocks = [self.entry]
        self.globals: dict[str, str] = {}
        self.nodes: list[str] = []
        self.location = ""
        """Ends each instruction."""
        self._names = self._library_calls = 0
        self._known: dict[str, Value] = {}
        self._numbered: dict[str, str] = {}

    @property
    def size(self) -> int:
        """About how many instructions there are."""
        return self._names

    def fresh(self, type: str) -> Value:
        self._names += 1
        return Value(type, f"%v{self._names}")

    def node(self, text: str) -> str:
        """The name of a metadata node, in whose text `!self` stands for that name."""
        if text.startswith("distinct") or text not in self._numbered:
            name = self._numbered[text] = f"!{len(self.nodes)}"
            self.nodes.append(f"{name} = {text.replace('{!self', '{' + name, 1)}")
        return self._numbered[text]

    def statement(self, text: str) -> None:
        self.current.lines.append(f"  {text}{self.location}")

    def effect(self, type: str, text: str) -> Value:
        result = self.fresh(type)
        self.current.lines.append(f"  {result.text} = {text}{self.location}")
        return result

    def pure(self, type: str, text: str) -> Value:
        if (result := self._known.get(text)) is None:
            result = self._known[text] = self.effect(type, text)
        return result

    @contextmanager
    def region(self) -> Iterator[None]:
        """What is computed inside may not have run afterwards, and so is forgotten."""
        outer = len(self._known)
        yield
        while len(self._known) > outer:
            self._known.popitem()

    def block(self, types: Sequence[str] = ()) -> Block:
        self._names += 1
        return Block(f"b{self._names}", [self.fresh(type) for type in types])

    def enter(self, block: Block) -> None:
        self.blocks.append(block)
        self.current = block

    def jump(self, target: Block, values: Sequence[Value] = (), metadata: str = "") -> None:
        target.incoming.append((self.current.label, values))
        self.statement(f"br label %{target.label}{metadata}")

    def fork(self, condition: Value) -> tuple[Block, Block]:
        then, otherwise = self.block(), self.block()
        self.statement(f"br {condition}, label %{then.label}, label %{otherwise.label}")
        return then, otherwise

    def stack_slot(self, type: str) -> Value:
        slot = self.fresh("ptr")
        self.entry.lines.insert(0, f"  {slot.text} = alloca {type}, align 16")
        return slot

    def binary(self, opcode: str, a: Value, b: Value) -> Value:
        return self.pure(a.type, f"{opcode} {a.type} {a.text}, {b.text}")

    def compare(self, predicate: str, a: Value, b: Value) -> Value:
        opcode = "fcmp" if a.type in (F32, F64) else "icmp"
        return self.pure(I1, f"{opcode} {predicate} {a.type} {a.text}, {b.text}")

    def convert(self, opcode: str, value: Value, type: str) -> Value:
        return value if value.type == type else self.pure(type, f"{opcode} {value} to {type}")

    def bitcast(self, value: Value, type: str) -> Value:
        return self.convert("bitcast", value, type)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        if condition.constant is not None or a.text == b.text:
            return a if condition.constant else b
        result = self.pure(a.type, f"select {condition}, {a}, {b}")
        result.ones &= a.ones | b.ones
        return result

    def call(self, type: str, name: str, *arguments: Value, pure: bool = True) -> Value:
        if name not in self.globals:
            self.globals[name] = f"declare {type} @{name}({', '.join(value.type for value in arguments)})"
        text = f"call {type} @{name}({', '.join(map(str, arguments))})"
        if type == "void":
            self.statement(text)
            return TRUE
        return self.pure(type, text) if pure else self.effect(type, text)

    def library_call(self, name: str, *arguments: Value) -> Value:
        """To a function of libdevice. Inlining one takes LLVM milliseconds, so later calls share one copy."""
        type, self._library_calls = arguments[0].type, self._library_calls + 1
        if self._library_calls > _MOST_INLINED_CALLS:
            parameters = ", ".join(f"{type} %x{position}" for position in range(len(arguments)))
            self.globals.setdefault(name, f"declare {type} @{name}({parameters})")
            body = f"%y = call {type} @{name}({parameters}) ret {type} %y"
            name = f"__shared{name}"
            self.globals[name] = f"define internal {type} @{name}({parameters}) noinline {PURE} {{ {body} }}"
        return self.call(type, name, *arguments)

    def opaque_low_half(self, value: Value, attributes: str = "") -> Value:
        """Unlike a `trunc`, LLVM cannot undo it by widening what is computed from it."""
        return self.pure(I32, f'call {attributes}i32 asm "cvt.u32.u64 $0, $1;", "=r,l"({value}) {PURE}')

    def opaque_quotient(self, value: Value) -> Value:
        """LLVM's strength reduction would rebuild a division that it sees, inside the loop that uses it."""
        register = "r" if value.type == I32 else "l"
        return self.pure(value.type, f'call {value.type} asm "", "={register},0"({value}) {PURE}')

    def hidden(self, value: Value) -> Value:
        """The same float, mixed with a zero that is known only at run time. Given a constant, ptxas would
        fold an approximate instruction to other bits than the hardware gives."""
        if value.is_hidden:
            return value
        bits, size = f"i{WIDTHS[value.type]}", self.call(I32, "llvm.nvvm.read.ptx.sreg.dynamic_smem_size")
        nothing = self.convert("zext", self.binary("lshr", size, integer(I32, 31)), bits)
        result = self.bitcast(self.binary("xor", self.bitcast(value, bits), nothing), value.type)
        result.is_hidden = True
        return result

    def assembly(
        self,
        text: str,
        inputs: Sequence[Value] = (),
        outputs: Sequence[str | Value] = (),
        attributes: str = EFFECTS,
    ) -> list[Value]:
        """Inline PTX, in which `$0`, `$1`, ... name the outputs and then the inputs. An output is a type,
        or the value that its register holds to begin with."""
        types = [output if isinstance(output, str) else output.type for output in outputs]
        tied = {index: output for index, output in enumerate(outputs) if not isinstance(output, str)}
        constraints = [
            *(f"={'' if index in tied else '&'}{_CONSTRAINTS[type]}" for index, type in enumerate(types)),
            *(_CONSTRAINTS[value.type] for value in inputs),
            *map(str, tied),
        ]
        result = "void" if not types else types[0] if len(types) == 1 else self._structure(types)
        call = (
            f"call {result} asm {'' if attributes == PURE else 'sideeffect '}{quoted(text)}, "
            f'"{",".join(constraints)}"({", ".join(map(str, (*inputs, *tied.values())))}) {attributes}'
        )
        if not types:
            self.statement(call)
            return []
        whole = self.pure(result, call) if attributes == PURE else self.effect(result, call)
        if len(types) == 1:
            return [whole]
        return [self.pure(type, f"extractvalue {whole}, {index}") for index, type in enumerate(types)]

    def _structure(self, types: Sequence[str]) -> str:
        """Named, since spelling it out for each of its members would take quadratic space."""
        members = ", ".join(types)
        return self.globals.setdefault(members, f"%s{len(self.globals)} = type {{{members}}}").split()[0]

    def render(self) -> str:
        return "\n".join(line for block in self.blocks for line in block.render())


def registers(first: int, count: int) -> str:
    """A braced list of assembly operands."""
    return "{" + ", ".join(f"${index}" for index in range(first, first + count)) + "}"
