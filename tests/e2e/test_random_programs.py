"""Seeded random nests of branches, loops, exits and helpers, held against Python itself.

TILECC_TEST_PROGRAMS sets how many are tried.
"""

import os
import random
import runpy

import numpy as np

import tilecc as tc
from tilecc import Const, DisjointSlice, i64, simt

VARIABLES = "abcd"


@simt.kernel(block=16, domain="out")
def tabulate(out: DisjointSlice[i64, 16], f: Const):
    i = simt.index()
    if i < 16:
        out[i] = f(i, 3)


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.loops = 0

    def value(self, depth=2):
        if depth == 0:
            return self.pick([*VARIABLES, "i", "n", str(self.random.randrange(7))])
        x, y = self.value(depth - 1), self.value(self.random.randrange(depth))
        forms = [f"({x} + {y})", f"({x} - {y})", f"({x} * {y} % 11)", f"({x} or {y})", f"min({x}, {y})", y, y]
        return self.pick([*forms, f"({x} if {self.test()} else {y})", f"helper({x}, {y})", "peek()"])

    def test(self):
        x, y, z = (self.value(0) for _ in range(3))
        return self.pick([f"{x} < {y}", f"({x} + i) % 3", f"{x} <= {y} < {z}", f"{x} > 2 and not {y} == {z}"])

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop)]
        if depth < 3 and self.random.random() < 0.3:
            lines.append(self.pick([f"return {self.value()}", *["break", "continue"] * 2 * in_loop]))
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        x, y = self.random.sample(VARIABLES, 2)
        kind = self.pick(["set", "set", "if", "if", "for", "while"] if depth else ["set"])
        if kind == "set":
            return [self.pick([f"{x} = {self.value()}", f"{x} += 1", f"{x} = 2", f"{x}, {y} = {y}, {x}"])]
        body = self.block(depth - 1, in_loop or kind != "if")
        tail = ["else:", *self.block(depth - 1, in_loop)] if self.random.random() < 0.35 else []
        if kind == "if":
            return [f"if {self.test()}:", *body, *tail]
        if kind == "for":
            items = self.pick([f"range({y} % 4)", "range(3)", "range(4, i % 5, -2)", f"(1, {y})", "range(0)"])
            return [f"for {x} in {items}:", *body, *tail]
        self.loops += 1
        fuel = f"fuel{self.loops}"
        return [f"{fuel} = 3", f"while {fuel} and ({self.test()}):", f"    {fuel} -= 1", *body, *tail]

    def program(self):
        start = ", ".join(self.pick(["0", "1", "i"]) for _ in VARIABLES)
        result = " + ".join(f"{7**k} * {name}" for k, name in enumerate(self.random.sample(VARIABLES, 2)))
        return "\n".join([
            "def helper(x, y):",
            "    if x > y:",
            "        return x % 5",
            "    return 1 if y == 3 else y",
            "def f(i, n):",
            f"    a, b, c, d = {start}",
            f"    peek = lambda: {self.pick('aiii')}",
            *self.block(3, False),
            f"    return {result}\n",
        ])  # fmt: skip


def test_random_programs_match_python(tmp_path, monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "cpu")
    for seed in range(int(os.environ.get("TILECC_TEST_PROGRAMS", "20"))):
        path = tmp_path / f"program{seed}.py"
        path.write_text(Writer(seed).program())
        f = runpy.run_path(str(path))["f"]
        out = np.zeros(16, np.int64)
        try:
            tabulate(out, f).sync()
        except tc.Error as error:
            error.add_note(path.read_text())
            raise
        assert out.tolist() == [f(i, 3) for i in range(16)], path.read_text()
