"""The emitter's integer arithmetic, run on this CPU by LLVM and held against the elementwise table."""

import ctypes
import random
import re

import numpy as np
import pytest
from llvmlite import binding

from tilecc.compiler.backend import casts, functions
from tilecc.compiler.backend.llvm import I64, Code, Value, integer
from tilecc.compiler.backend.packing import llvm_type
from tilecc.core import dtypes
from tilecc.core.elementwise import FUNCTIONS
from tilecc.core.targets import TARGETS

TARGET = TARGETS["sm_80"]
NAMES = ["add", "sub", "mul", "and", "or", "xor", "shl", "shr"] * 3 + ["floordiv", "mod", "min", "neg", "not"]
NAMES += ["lt", "le", "gt", "ge"]
INTEGERS = [dtype for dtype in dtypes.DTYPES.values() if dtype.is_integer]
CONSTANTS = [0, 1, 2, 3, 5, 7, 8, 16, 31, 32, 48, 64, 0x70, 255, 1024, -1, -2, -16, 2**31, 2**63]
INPUTS = np.array([*CONSTANTS, 2**31 - 1, 2**63 - 1, 0x123456789ABCDEF, -77], object) % 2**64


def random_step(rng, code, pool):
    """A new emitted value, with its dtype and its numbers for each input."""
    value, dtype, numbers = rng.choice(pool[-4:] if rng.random() < 0.7 else pool)
    if rng.random() < 0.15:
        to = rng.choice(INTEGERS)
        return casts.cast(code, TARGET, [value], dtype, to)[0], to, dtypes.cast(numbers, to)
    function, constant = FUNCTIONS[rng.choice(NAMES)], rng.choice(CONSTANTS)
    other = integer(llvm_type(dtype), constant), dtype, np.uint64([constant % 2**64]).astype(dtype.numpy)
    if rng.random() < 0.4:
        other = rng.choice([entry for entry in pool if entry[1] is dtype])
    operands = (
        rng.sample([(value, dtype, numbers), other], 2)
        if rng.random() < 0.2
        else [(value, dtype, numbers), other]
    )
    operands = operands[: function.arity]
    (result,) = functions.apply(code, TARGET, function, dtype, [[entry[0]] for entry in operands])
    numbers = np.resize(function.evaluate(dtype, *(entry[2] for entry in operands)), len(numbers))
    return (
        casts.cast(code, TARGET, [result], function.result_dtype(dtype), dtype)[0],
        dtype,
        numbers.astype(dtype.numpy),
    )


def with_ptx_shifts(text):
    """Stands in for PTX's 64-bit shifts, which give 0 for a 32-bit count of 64 or more."""
    for name, opcode in (("shl.b64", "shl"), ("shr.u64", "lshr")):
        text = re.sub(f'asm "{name} [^"]*", "[^"]*"', f"@{name}", text)
        text += f"""
        define i64 @{name}(i64 %a, i32 %count) {{
          %wide = zext i32 %count to i64
          %fits = icmp ult i32 %count, 64
          %shifted = {opcode} i64 %a, %wide
          %result = select i1 %fits, i64 %shifted, i64 0
          ret i64 %result
        }}"""
    return text


def run_on_host(code, count):
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    text = "\n".join(
        [*code.globals.values(), "define void @run(i64 %x, ptr %out) {", code.render(), "ret void }"]
    )
    machine = binding.Target.from_default_triple().create_target_machine(opt=0)
    results = np.zeros((len(INPUTS), count), np.uint64)
    with binding.create_mcjit_compiler(binding.parse_assembly(with_ptx_shifts(text)), machine) as engine:
        engine.finalize_object()
        run = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_void_p)(engine.get_function_address("run"))
        for x, row in zip(INPUTS, results, strict=True):
            run(x, row.ctypes.data)
    return results.T


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions(seed):
    rng, code, made = random.Random(seed), Code(), []
    for _ in range(100):
        pool = [(Value(I64, "%x"), dtypes.i64, INPUTS.astype(np.uint64).view(np.int64))]
        for _ in range(25):
            pool.append(random_step(rng, code, pool))
        made += pool
    for position, (value, _, _) in enumerate(made):
        place = code.pure("ptr", f"getelementptr i64, ptr %out, i32 {position}")
        code.statement(f"store {code.convert('zext', value, I64)}, {place}")
    for (value, dtype, numbers), actual in zip(made, run_on_host(code, len(made)), strict=True):
        assert actual.tolist() == numbers.view(f"u{dtype.itemsize}").tolist(), value
        assert not np.bitwise_or.reduce(actual) & np.uint64(~value.ones % 2**64), value
