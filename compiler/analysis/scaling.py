"""What a scaler warp would have to compute to give a loop's products their scales, and whether it can."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.banks import is_rename, is_shuffle
from tilecc.compiler.analysis.dataflow import Slice
from tilecc.compiler.analysis.layouts import Generator, result_layout
from tilecc.compiler.analysis.lookahead import is_repeatable, is_tensor_load
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.types import layout_of


class Scaling:
    def __init__(self, kernel: tc.KernelOp, products: Sequence[tile.MmaOp]) -> None:
        self._products = [op for op in products if op.scales]
        self._needed = Slice(kernel)
        for op in self._products:
            self._needed.add([*op.scales, *filter(None, [op.parent_op()])], reaching=op)
        self.fetches = [op for op in self._needed.ops if isinstance(op, staging.FetchOp)]

    @property
    def obstacle(self) -> str | None:
        if any(map(staging.is_copied, self.fetches)):
            return "`cp.async` fetches their scales"
        if not all(map(_may_run_ahead, self._needed.ops)):
            return "their scales depend on a reduction, a product, threads or writable memory"
        # Every warp holds the scales whole. With no exchange, it holds all that they come from too.
        if any(map(_exchanges, self._needed.ops)):
            return "their scales pass between warps, as they are gathered, masked or sliced"
        if not all(self._only_scales(op.result) for op in self.fetches):
            return "what TMA fetches for their scales has other uses"
        return None

    def _only_scales(self, value: SSAValue) -> bool:
        """Whether the other warps can do without it. A load might run ahead, and carry it round the loop."""
        return all(
            user in self._products
            or (
                user in self._needed.ops
                and not (user.regions or isinstance(user, tc.AccessOp | tc.LabelledExit))
                and all(map(self._only_scales, user.results))
            )
            for user in {use.operation for use in value.uses}
        )


def _may_run_ahead(op: Operation) -> bool:
    is_fetching = isinstance(op, staging.RingOp | staging.FetchOp | staging.ReadOp)
    computes = isinstance(op, Generator | tile.CatOp | tile.SliceOp | staging.ConvertOp)
    return is_fetching or computes or is_tensor_load(op) or is_repeatable(op)


def _exchanges(op: Operation) -> bool:
    """Through shared memory, at a barrier of all the other warps."""
    if isinstance(op, staging.ConvertOp):
        layouts = layout_of(op.input), layout_of(op.result)
        return not (is_rename(*layouts) or is_shuffle(*layouts))
    return isinstance(op, tile.SliceOp) and result_layout(op, layout_of(op.input)) is None
