"""Checks a kernel's allocation of tensor memory, in which a mistake would spoil another block's sums, or hang
the next kernel.

1. The kernel reserves once and frees once, as many columns, and neither in a loop.
2. It does not return before it frees them, and uses none after.
3. All the columns that it uses lie among those.
4. Those that live at once do not overlap.
"""

from itertools import combinations

from xdsl.ir import Operation

from tilecc.compiler.analysis.dataflow import all_ops, find, in_loop
from tilecc.compiler.analysis.live_ranges import lives, overlap
from tilecc.compiler.dialects import tc, tensor_memory
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import TensorMemoryType
from tilecc.compiler.passes.base import KernelPass
from tilecc.core.errors import reject


class VerifyColumns(KernelPass):
    name = "verify-columns"

    def run(self, kernel: tc.KernelOp) -> None:
        used, reserved = find(kernel, tensor_memory.ColumnsOp), find(kernel, tensor_memory.ReserveOp)
        if not used and not reserved:
            return
        freed = find(kernel, tensor_memory.FreeOp)
        is_paired = len(reserved) == len(freed) == 1 and reserved[0].columns == freed[0].columns
        _expect(
            is_paired and not any(map(in_loop, (*reserved, *freed))), "is not reserved and freed once", kernel
        )
        ops = all_ops(kernel)
        for op in ops[ops.index(reserved[0]) : ops.index(freed[0])]:
            _expect(not isinstance(op, tc.ReturnOp), "is not freed before this return", op)
        for op in ops[ops.index(freed[0]) :]:
            is_use = any(isinstance(type, TensorMemoryType) for type in op.operand_types)
            _expect(not is_use, "is used after it is freed", op)
        places, times = {op: _place(op) for op in used}, lives(kernel, used)
        for op, place in places.items():
            _expect(
                place.start >= 0 and place.stop <= reserved[0].columns.data,
                "is used past its reservation",
                op,
            )
        for first, second in combinations(used, 2):
            clash = overlap(times[first], times[second]) and overlap(places[first], places[second])
            _expect(not clash, "is used for two things at once", second)


def _place(op: tensor_memory.ColumnsOp) -> range:
    start = op.offset.data if op.offset else -1
    return range(start, start + tensor_memory.columns_of(op.result))


def _expect(condition: bool, fault: str, op: Operation) -> None:
    if not condition:
        raise reject("E0101", f"tensor memory {fault}", span_of(op))
