"""What the frontend refuses, with which code and at which line. `#!` marks the line."""

import runpy
import textwrap

import pytest

import tilecc as tc

PRELUDE = """\
import collections, dataclasses, math
import numpy as np
import tilecc as tc
from tilecc import Atomic, Const, DisjointSlice, Partition, Tensor, f32, i32, simt, tile, u8, u64
T, N = tc.symbols("T N")
TABLE, NESTED, HOST = [1, 2], (1, {}), np.ones(3)
class Swapped(collections.namedtuple("Pair", "a b")):
    def __new__(cls, a, b): return super().__new__(cls, b, a)
TWINS = tuple(map(dataclasses.make_dataclass("Scale", ["by"], frozen=True), (1, 1.0)))
"""
SIMT = """\
@simt.kernel(block=32)
def k(out: DisjointSlice[i32, N], x: Tensor[f32, N], a: Atomic[u8, N], n: int):
    i = simt.index()
"""
TILE = """\
@tile.kernel(tile=64)
def k(z: Partition[f32, N], x: Tensor[f32, N], n: int):
    t = x.load_like(z)
"""


def rejection(tmp_path, text):
    path = tmp_path / "kernels.py"
    path.write_text(text)
    with pytest.raises(tc.CompileError) as caught:
        runpy.run_path(str(path))["k"].compile().ir("tile")
    return caught.value


def check(tmp_path, header, body, code, words):
    text = PRELUDE + header + textwrap.indent(body, "    " if header else "") + "\n"
    marked = [number for number, line in enumerate(text.splitlines(), 1) if "#!" in line]
    error = rejection(tmp_path, text)
    assert (error.code, error.line) == (code, marked[0] if marked else text.count("\n")), str(error)
    assert words in error.diagnostics[0].message


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("try: #!\n    pass\nexcept Exception:\n    pass", "E0101", "`try`"),
        ("v = [1, 2]", "E0101", "a list"),
        ("v = {1: 2}", "E0101", "a dict"),
        ("raise ValueError", "E0101", "`raise`"),
        ("import os", "E0101", "`import`"),
        ("global TABLE", "E0101", "`global`"),
        ("v = (w := 1)", "E0101", "`:=`"),
        ("v = 1j", "E0101", "complex"),
        ("v = np.exp(x[i])", "E0101", "`numpy.exp`"),
        ("v = np.ones(4)", "E0101", "inside `ones`"),
        ("v = Swapped(i, n)", "E0101", "overrides `__new__`"),
        ("v = sum(f() for f in (lambda: j for j in (i, n)))", "E0101", "generator"),
        ("open('f')", "E0101", "cannot be called"),
        ("k(out, x, a, n)", "E0101", "is a kernel"),
        ("v = i is n", "E0101", "`is`"),
        ("print(f'{i:4d}')", "E0101", "format"),
        ("with x: pass", "E0101", "only `with`"),
        ("v = TABLE[0]", "E0102", "is a `list`"),
        ("v = NESTED[0]", "E0102", "holds a `dict`"),
        ("v = HOST[0]", "E0102", "ndarray"),
        ("def f(v):\n    return f(v - 1) + f(v - 2) if v else 0 #!\nf(i)", "E0104", "recursive"),
        ("tile.block_idx.x", "E0105", "tile kernels"),
        ("simt.cluster_barrier()", "E0105", "needs a cluster"),
        ("simt.shared(4, f32).of_block(0)", "E0105", "needs a cluster"),
        ("simt.local(4, f32).of_block(0)", "E0201", "only a shared array"),
        ("simt.warp_sum(n, width=12)", "E0201", "2, 4, 8, 16 or 32"),
        ("simt.warp_barrier(width=n)", "E0203", "compile time"),
        ("simt.warp_sum(tile.arange(4))", "E0201", "one value from each thread"),
        ("simt.address(simt.shared(4, f32), 0)", "E0105", "tc.unsafe"),
        ("v = tile.block_idx.x", "E0105", "tile kernels"),
        ("simt.ptx('exit;')", "E0105", "tc.unsafe"),
        ("tc.unsafe('why')", "E0105", "`with`"),
        ("if n:\n    tc.require(n > 1)", "E0105", "top level"),
        ("tc.require(i > 1)", "E0105", "only shapes"),
        ("tc.require(x[0] > 1)", "E0105", "requirement"),
        ("out[i] = x[i]", "E0201", "implicitly"),
        ("out[i] = 1.0", "E0201", "implicitly"),
        ("v = x[0.5]", "E0201", "integer"),
        ("v = x[i > 0]", "E0201", "integer"),
        ("v = x[i, i]", "E0201", "rank 1"),
        ("v = x + 1", "E0201", "expected a number"),
        ("v = x[i] & 1", "E0201", "`&` takes integers"),
        ("v = x.dtype.limits", "E0201", "only integer types"),
        ("v = math.nextafter(tc.f16(i), 0)", "E0201", "f32 or f64"),
        ("v = math.gcd(x[i], 2)", "E0201", "takes integers"),
        ("v = u64(i) + i", "E0201", "u64"),
        ("v = simt.thread_idx == 0", "E0201", "without `.x`"),
        ("v = x.colour", "E0201", "no attribute"),
        ("v, w = simt.index()", "E0201", "tuple"),
        ("v, w = 1, 2, 3", "E0201", "unpack"),
        ("v = (1, 2)[2]", "E0201", "outside"),
        ("tc.exp()", "E0201", "missing"),
        ("n(1)", "E0201", "not a function"),
        ("if x: pass", "E0201", "condition"),
        ("a.add(0, 1)", "E0201", "no atomic `add` on u8"),
        ("a.load(0, order='weak')", "E0201", "order"),
        ("v = tc.bitcast(i, f32)", "E0201", "width"),
        ("return i", "E0201", "cannot return"),
        ("with tc.unsafe(''): pass", "E0201", "why"),
        ("s = simt.local(n, f32)", "E0203", "compile time"),
        ("s = simt.shared(n + simt.block_idx.x, f32)", "E0203", "before the launch"),
        ("s = simt.shared(int(n * 1.5), f32)", "E0203", "before the launch"),
        ("for j in tc.unroll(range(n)): pass", "E0203", "compile time"),
        ("v = missing", "E0204", "not defined"),
        ("v = T(1)", "E0204", "symbol `T`"),
        ("if n:\n    v = 1\nout[i] = v", "E0204", "every path"),
        ("for j in range(n):\n    pass\nout[i] = j", "E0204", "may not run"),
        ("for j in range(4):\n    out[i] = v #!\n    v = j", "E0204", "every path"),
        ("out[i] = math #!\nmath = 1", "E0204", "every path"),
        ("v = None\nfor j in range(n):\n    if v is None: #!\n        v = j", "E0204", "`None` on one path"),
        ("f = tc.exp if n else tc.log", "E0204", "on one path"),
        ("v = TWINS[0] if n else TWINS[1]", "E0204", "run-time condition"),
        ("v = x if n else out", "E0204", "on one path"),
        ("def f():\n    if n:\n        return 1\nv = f()", "E0204", "on one path"),
        ("out[i] = 1 << 31", "E0206", "does not fit i32"),
        ("v = u8(i) + 256", "E0206", "does not fit u8"),
        ("v = u8(i) + (1 if n else -1)", "E0206", "`-1` does not fit u8"),
        ("v = 1 // 0", "E0206", "zero"),
        ("v = 7 ** 10 ** 10", "E0801", "too large"),
        ("for j in range(0, n, 0): pass", "E0206", "zero"),
        ("out.add(0, 1)", "E0401", "not an Atomic"),
        ("simt.atomic(x)", "E0401", "atomic view"),
        ("simt.atomic(out)[i] = 1", "E0401", "only atomic"),
        ("for j in tc.unroll(range(10**12)): pass", "E0801", "unrolled"),
        ("v = (0,) * 10**10", "E0801", "items"),
        ("s = simt.shared(1 << 20, f32) #!\ns[0] = 0", "E0801", "shared"),
        ("s = simt.local(1 << 20, f32) #!\ns[0] = 0", "E0801", "local"),
    ],
)
def test_simt(tmp_path, body, code, words):
    check(tmp_path, SIMT, body, code, words)


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("simt.barrier()", "E0105", "SIMT kernels"),
        ("tile.reduce(t, lambda a, b: a + x[0], 0)", "E0105", "only compute with scalars"),
        ("if t > 0: pass", "E0201", "scalar"),
        ("v = (t > 0) and (t < 1)", "E0201", "scalar"),
        ("t[0] = 1", "E0201", "cannot assign"),
        ("v = t in (1, 2)", "E0201", "`in` takes a scalar"),
        ("v = math.gcd(tile.arange(4), n)", "E0201", "inside `gcd`"),
        ("v = sum(t)", "E0201", "tuple"),
        ("v = x.mask", "E0201", "Partition"),
        ("z.store(t, mask=t)", "E0201", "bool"),
        ("tile.mma(t[None], t[:, None], precision='fast')", "E0201", "precision"),
        ("tile.zeros((len(x),), f32)", "E0203", "compile time"),
        ("v = t[:n]", "E0203", "compile time"),
        ("for j in range(n):\n    t = tile.cat((t, t)) #!", "E0204", "shape (64,)"),
        ("tile.arange(0)", "E0205", "positive"),
        ("tile.zeros((3,) * 9, f32)", "E0801", "512 parts"),
        ("v = t + tile.arange(32)", "E0205", "broadcast"),
        ("z.store(t[:, None] + t)", "E0205", "broadcast"),
        ("v = t[48:48]", "E0205", "empty"),
        ("v = t[tile.max(t)]", "E0201", "integer"),
        ("v = t[None][0, tile.arange(4)]", "E0205", "only slices"),
        ("tile.take_along_axis(t, tile.arange(4)[None], 0)", "E0205", "rank 1"),
        ("tile.topk(t, 65)", "E0205", "from 1 to"),
        ("tile.sort(t, descending=n > 0)", "E0203", "compile time"),
        ("tile.rand(n, tile.arange(4), 4)", "E0201", "scalars"),
        ("tile.unpack(t, tc.u4, f32)", "E0201", "integers"),
        ("tile.pack(t, f32)", "E0201", "tc.i4"),
        ("tile.pack(t[:3], tc.i4)", "E0205", "axis 0 has 3"),
        ("z.add_tile(0, t)", "E0401", "not an Atomic"),
        ("v = t.reshape(8, 4)", "E0205", "reshape"),
        ("v = tile.sum(t, 1)", "E0205", "axis 1"),
        ("v = t[None] @ t[None]", "E0205", "inner sizes"),
        ("v = x.load_tile(0, (8, 8))", "E0205", "rank 1"),
        ("x.store(t)", "E0401", "Tensor"),
        ("tile.zeros((1 << 20, 1 << 20), f32)", "E0801", "elements"),
        ("v = t[:, None, None, None] + t[:, None, None] + t[:, None] + t", "E0801", "elements"),
    ],
)
def test_tile(tmp_path, body, code, words):
    check(tmp_path, TILE, body, code, words)


@pytest.mark.parametrize(
    ("options", "parameters", "code", "words"),
    [
        ("block=32", "x", "E0202", "no annotation"),
        ("block=32", "x: list", "E0202", "not a kernel type"),
        ("block=32", "*x: int", "E0202", "`*`"),
        ("block=32", "x: int | None", "E0202", "optional"),
        ("block=32", "x: Tensor[3, N]", "E0202", "dtype"),
        ("block=32", "x: Tensor[f32, -1]", "E0202", "extent"),
        ("block=32", "x: Tensor[N, N]", "E0202", "both"),
        ("block=32", "x: 'Tensor[f32, Q]'", "E0202", "cannot evaluate"),
        ("block=32", "x: Partition[f32, N]", "E0202", "tile kernels"),
        ("block=(64, 64)", "n: int", "E0801", "1024"),
        ("block=32, min_arch='sm_100'", "n: int", "E0105", "sm_100"),
    ],
)
def test_declaration(tmp_path, options, parameters, code, words):
    check(tmp_path, "", f"@simt.kernel({options})\ndef k({parameters}): #!\n    pass", code, words)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("tc.zeros(64, f32)", "use `tile.zeros`"),
        ("tile.where(t > 0, t, 0)", "use `tc.where`"),
        ("tile.dot(t, t)", "use `tile.mma`"),
        ("tile.argmaxx(t)", "use `tile.argmax`"),
        ("tile.arange(N)", "use a literal, a `Const` parameter or a partition's `tile_shape`"),
        ("t.sum()", "use `tile.sum`"),
        ("np.exp(t)", "use `tc.exp`"),
        ("x.load_like(z, other=1)", "it takes (partition, pad, mask)"),
        ("t > 0 & t < 1", "put each comparison in parentheses"),
    ],
)
def test_a_habit_from_elsewhere_gets_advice(tmp_path, body, advice):
    text = f"{PRELUDE}{TILE}    {body}\n"
    error = rejection(tmp_path, text)
    assert (error.line, error.diagnostics[0].help) == (text.count("\n"), advice)


def test_an_error_in_a_helper_names_its_callers(tmp_path):
    text = PRELUDE + "def inner(v):\n    return v.nothing\ndef outer(v):\n    return inner(v)\n" + SIMT
    span = rejection(tmp_path, text + "    outer(i)\n").diagnostics[0].span
    assert (span.line, span.caller.line, span.caller.caller.line) == (11, 13, 17)


def chain(length, call):
    helpers = "".join(f"def g{k + 1}(v):\n    return {call.replace('#', str(k))}\n" for k in range(length))
    return f"{PRELUDE}def g0(v):\n    return v\n{helpers}{SIMT}    out[i] = g{length}(i)\n"


def test_deep_inlining_is_a_limit(tmp_path):
    assert "nested" in str(rejection(tmp_path, chain(100, "g#(v)")))


def test_exponential_inlining_is_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("tilecc.compiler.frontend.limits.MAX_STEPS", 5000)
    assert rejection(tmp_path, chain(30, "g#(g#(v))")).diagnostics[0].message.endswith("steps to translate")


def test_nested_loops_are_not_translated_exponentially_often(tmp_path, monkeypatch):
    monkeypatch.setattr("tilecc.compiler.frontend.limits.MAX_STEPS", 5000)
    body = "s12 = x[0]"
    for k in reversed(range(12)):
        iteration = textwrap.indent(f"{body}\ns{k} += s{k + 1}", "    ")
        body = f"s{k} = 0.0\nfor j in range(n):\n{iteration}"
    error = rejection(tmp_path, PRELUDE + SIMT + textwrap.indent(body + "\nreturn s0\n", "    "))
    assert "cannot return a scalar f32" in str(error)


def doubled(start, step):
    return f"v = {start}\nfor _ in tc.unroll(range(64)):\n    v = {step}"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("v = f'{1:>2000000000}'", "items and characters"),
        ("v = f'{0.5:.{2**31 - 9}f}'", "items and characters"),
        ("v = f'{1:{10**40}}'", "items and characters"),
        (doubled("'ab'", "f'{v}{v}'"), "items and characters"),
        (doubled("f'{i}'", "f'{v}{v}'"), "items and characters"),
        (doubled("()", "(v, v)"), "items and characters"),
        (doubled("0", "(v,) * 4096"), "items and characters"),
        (doubled("0", "tuple(v for _ in range(2))"), "items and characters"),
        (doubled("0", "(lambda *both: both)(v, v)"), "items and characters"),
        ("v = f'{((0.1,) * 4096,) * 2048}'", "items and characters"),
        ("print(*range(4096), sep=f'{1:1000000}')", "items and characters"),
        ("v = math.fsum(range(10**18))", "items and characters"),
        (doubled("'ab'", "v + v"), "4,096 items"),
        ("v = tuple(range(10**18))", "4,096 items"),
        ("v = ((0,) * 4096,) * 512 if n else ((0,) * 4096,) * 512", "steps"),
        ("v = 1 << 10**12", "too large"),
        (doubled("3", "v * v"), "too large"),
        (doubled("3", "math.lcm(v, v + 1)"), "too large"),
        ("v = math.lcm(*(2**4000 + j for j in range(4096)))", "too large"),
        ("v = math.factorial(10**9)", "up to 4,096"),
        (doubled("n", "v * v + v") + "\ntc.require(v > 0)", "terms"),
        ("def f(v, left):\n    return f(v + 1, left - 1) if left else v #!\nf(i, 33)", "32 calls deep"),
        ("def f(vs):\n    return vs[0] + f(vs[1:]) if vs else 0 #!\nf((i,) * 40)", "32 calls deep"),
    ],
)
def test_constants_that_grow_meet_a_limit(tmp_path, body, words):
    check(tmp_path, SIMT, body, "E0801", words)


def test_counting_calls_does_not_end_a_recursion(tmp_path):
    body = "def f(v, depth):\n    return f(v - 1, depth + 1) if v else depth #!\nf(i, 0)"
    check(tmp_path, SIMT, body, "E0104", "no constant ends")


def test_a_large_table_may_be_indexed_often():
    table = tuple(range(30_000))

    @tc.simt.kernel(block=1)
    def k(out: tc.DisjointSlice[tc.i64, 1]):
        out[tc.simt.index()] = sum(table[j] for j in range(1000))

    assert "499500" in k.compile().ir("tile")


def test_breakpoint_is_answered_with_print(tmp_path):
    assert "`print(" in rejection(tmp_path, PRELUDE + TILE + "    breakpoint()\n").diagnostics[0].help
