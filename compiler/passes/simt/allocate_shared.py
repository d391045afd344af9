"""Places every shared array in the block's one dynamic shared allocation.

1. An array that has an offset keeps it, and the others go after all such arrays.
2. Those others are aligned, and never share memory. They live for the whole kernel: the race proof takes
   two arrays to be disjoint, so reuse would need a barrier that the author did not write.
3. A local array gets no offset.
4. A kernel that needs more than its target has is rejected.
5. Arrays that are sized at launch come last.
"""

from xdsl.ir import Operation

from tilecc.compiler.analysis.footprint import shared_arrays
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.attributes import Int
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.passes.base import KernelPass
from tilecc.core.errors import reject


class AllocateShared(KernelPass):
    name = "allocate-shared"

    def run(self, kernel: tc.KernelOp) -> None:
        sizes = shared_arrays(kernel)
        end = max((op.offset.data + sizes[op] for op in sizes if op.offset is not None), default=0)
        for op in sorted(sizes, key=lambda op: (bool(op.sizes), -op.alignment.data)):
            if op.offset is None:
                op.offset = Int(end + -end % op.alignment.data)
                end = op.offset.data + sizes[op]
        if end > kernel.target.shared_bytes:
            raise _too_much(kernel, end, max(sizes, key=sizes.__getitem__))
        kernel.update(shared_bytes=end)


def _too_much(kernel: tc.KernelOp, needed: int, largest: Operation) -> Exception:
    target = kernel.target
    return reject(
        "E0801",
        f"the kernel needs {needed:,} bytes of shared memory, and {target.name} has {target.shared_bytes:,}",
        span_of(largest) or span_of(kernel),
        help="use smaller tiles or fewer stages" if kernel.settings.track == "tile" else "use smaller arrays",
    )
