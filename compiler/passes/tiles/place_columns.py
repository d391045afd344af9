"""Places what a kernel keeps in tensor memory by live range, and reserves no more columns than that takes.

1. Columns that live at once do not overlap.
2. A kernel that needs more than there are is refused.
"""

from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.analysis.live_ranges import first_fit, lives
from tilecc.compiler.dialects import tc, tensor_memory
from tilecc.compiler.dialects.attributes import Int
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.tensor_memory import COLUMNS, LEAST_RESERVED, columns_of
from tilecc.compiler.passes.base import TilePass
from tilecc.core.errors import reject
from tilecc.core.language.common import next_power_of_2


class PlaceColumns(TilePass):
    name = "place-columns"

    def run(self, kernel: tc.KernelOp) -> None:
        sizes = {op: columns_of(op.result) for op in find(kernel, tensor_memory.ColumnsOp)}
        if not sizes:
            return
        places = first_fit(sizes, lives(kernel, sizes), lambda _: LEAST_RESERVED)
        if (end := max(place.stop for place in places.values())) > COLUMNS:
            message = f"the kernel needs {end} columns of tensor memory, and there are {COLUMNS}"
            raise reject("E0801", message, span_of(kernel), help="use smaller tiles")
        for op, place in places.items():
            op.offset = Int(place.start)
        for each in kernel.walk():
            if isinstance(each, tensor_memory.ReserveOp | tensor_memory.FreeOp):
                each.columns = Int(max(next_power_of_2(end), LEAST_RESERVED))
