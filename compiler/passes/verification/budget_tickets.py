"""Turns each `take` into an add that is made only while a budget lasts, so that its counter cannot wrap.

1. All takes from one array draw on one count, of 64 bits, in an array that the runtime lends to the launch.
2. A take that the budget does not cover gives back what it drew, adds nothing and reports a fault.
3. An amount that is negative or huge draws nothing, so the count itself neither falls nor wraps.
"""

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.accesses import array_name
from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.effects import budget_of, refused_ticket
from tilecc.compiler.dialects.types import dtype_of, with_dtype
from tilecc.compiler.passes.base import KernelPass
from tilecc.compiler.passes.verification.lent_counters import lent_counters
from tilecc.core.dtypes import i64, u64

_GREATEST_AMOUNT = 1 << 31


class BudgetTickets(KernelPass):
    name = "budget-tickets"

    def run(self, kernel: tc.KernelOp) -> None:
        takes = [op for op in find(kernel, tc.AtomicOp) if op.kind.data == "take"]
        arrays = list(dict.fromkeys(op.array for op in takes))
        for op in takes:
            number = kernel.settings.cooperative + arrays.index(op.array)
            Rewriter.replace_op(op, [], [_within_budget(op, lent_counters(kernel), number)])
        if takes:
            kernel.update(budgets=len(arrays))


def _within_budget(op: tc.AtomicOp, counters: SSAValue, number: int) -> SSAValue:
    builder, dtype = Builder.before(op), dtype_of(op.result)
    index, amount = builder.constant(number, with_dtype(op.result, i64)), builder.cast(op.values[0], i64)
    is_modest = builder.apply("le", builder.cast(amount, u64), _GREATEST_AMOUNT)
    draws = builder.apply("and", op.mask, is_modest) if op.mask else is_modest
    spent = builder.value(tc.AtomicOp("add", counters, [index], [amount], draws))
    is_covered = builder.apply("le", builder.apply("add", spent, amount), budget_of(dtype))
    gives_back = builder.apply("and", draws, builder.apply("not", is_covered))
    builder.insert(tc.AtomicOp("add", counters, [index], [builder.apply("neg", amount)], gives_back))
    is_granted = builder.apply("and", draws, is_covered)
    is_fine = builder.apply("or", is_granted, builder.apply("not", op.mask)) if op.mask else is_granted
    builder.insert(tc.CheckOp("tickets", is_fine, f"`{array_name(op.array)}`"))
    waiver = op.waiver.data if op.waiver else None
    old = builder.value(
        tc.AtomicOp("add", op.array, op.indices, op.values, is_granted, op.order.data, waiver)
    )
    return builder.apply("select", is_fine, old, refused_ticket(dtype))
