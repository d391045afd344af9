"""The symbols of one launch, what its contract says of them, and how uniform a term over them is."""

from collections.abc import Mapping
from functools import cached_property
from math import prod

from xdsl.ir import BlockArgument, SSAValue

from tilecc.compiler.analysis.accesses import array_name
from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.analysis.prover.logic.arithmetic import floordiv, mod
from tilecc.compiler.analysis.prover.logic.evaluation import Grid, is_enumerable
from tilecc.compiler.analysis.prover.logic.terms import (
    ONE,
    ZERO,
    Term,
    combine,
    constant,
    eq,
    le,
    lt,
    product,
    unknown,
    variable,
    within,
)
from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.choices import choice_of
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import ArrayType, array_of, dtype_of
from tilecc.core.dtypes import DType
from tilecc.core.limits import MAX_ELEMENTS, MAX_GRID

Limits = Mapping[str, tuple[int, int]]
Origin = tuple[SSAValue | None, int | None]
"""Of a symbol: (array, axis), (scalar, None) or (None, grid axis)."""


def limits_of(dtype: DType) -> tuple[int, int]:
    """A float is modelled as an integer that identifies it, and takes part in no arithmetic."""
    return (0, 1 << 64) if dtype.is_float else dtype.limits


def _is_named(term: Term, start: str) -> bool:
    return term.kind == "var" and term.name.startswith(start)


def is_symbol(term: Term) -> bool:
    """An extent, a scalar parameter or a grid size: the host knows it, and all threads share it."""
    return _is_named(term, "$")


def is_fixed(term: Term) -> bool:
    """Whether it has one value throughout a launch."""
    return all(map(is_symbol, term.variables))


def is_iteration(term: Term) -> bool:
    """The variable that counts a loop's iterations."""
    return _is_named(term, "iteration")


def is_lane(term: Term) -> bool:
    return _is_named(term, "lane")


def is_thread(term: Term) -> bool:
    return _is_named(term, "thread")


def symbol_name(symbol: Term) -> str:
    return symbol.name.removeprefix("$").partition("#")[0]


def lanes(shape: tuple[int, ...]) -> tuple[Term, ...]:
    """A tile is modelled as one term over these coordinates."""
    return tuple(variable(f"lane{axis}", 0, size - 1) for axis, size in enumerate(shape))


class SymbolicLaunch:
    """`limits` narrows symbols by name, as the kernel's requirements allow."""

    def __init__(self, kernel: tc.KernelOp, limits: Limits) -> None:
        self.kernel, self._limits = kernel, limits
        self._choices: dict[tuple[SSAValue, ...], int] = {}
        self.origins: dict[Term, Origin] = {}
        self.sizes_of: dict[SSAValue, list[Term]] = {}
        """The extents of each shared array that is sized at launch, once its allocation has run."""
        settings = kernel.settings
        is_simt = settings.track == "simt"
        self.block_shape = settings.block if is_simt else (1, 1, 1)
        self.threads = tuple(variable(f"thread{a}", 0, n - 1) for a, n in enumerate(self.block_shape))
        self.thread = combine((t, prod(self.block_shape[:axis])) for axis, t in enumerate(self.threads))
        joint = {op.participants for op in find(kernel, simt.JointOp)}
        self._lane_groups = sorted({Scope.WARP, *(scope for scope in joint if scope > Scope.BLOCK)})
        self.partitions = [
            argument
            for argument in kernel.body.block.args
            if isinstance(argument.type, ArrayType) and argument.type.data.piece is not None
        ]
        most = MAX_GRID[: settings.grid_rank] if is_simt else MAX_GRID[:1] * settings.grid_rank
        self.grid = tuple(self._grid_size(axis, size) for axis, size in enumerate(most))
        self.cluster_size = settings.cluster if is_simt else 1
        self.counts = (*(floordiv(size, self.cluster_size) for size in self.grid[:1]), *self.grid[1:])
        """Of clusters, along each axis. Without them, each block is one."""
        self.clusters = tuple(variable(f"block{a}", 0, max(n.high - 1, 0)) for a, n in enumerate(self.counts))
        self.rank = variable("rank", 0, self.cluster_size - 1)
        self.blocks = (*self.clusters, *self.rank.variables)
        """The variables that tell blocks apart."""
        self.coordinates = (
            *(x * self.cluster_size + self.rank for x in self.clusters[:1]),
            *self.clusters[1:],
        )
        self._uniformities: dict[Term, Scope] = {}

    def _symbol(self, name: str, limits: tuple[int, int], origin: Origin) -> Term:
        term = variable(f"${name}", *self._limits.get(f"${name}", limits))
        self.origins.setdefault(term, origin)
        return term

    def _grid_size(self, axis: int, most: int) -> Term:
        for partition in self.partitions:
            piece = array_of(partition).piece or ()
            size = piece[axis] if axis < len(piece) else None
            most = min(most, -(-self.extent(partition, axis).high // size) if size else 1)
        return self._symbol(f"grid[{axis}]", (1, max(most, 1)), (None, axis))

    def name_of(self, parameter: SSAValue) -> str:
        if choice := choice_of(parameter):
            number = self._choices.setdefault(tuple(choice.candidates), len(self._choices))
            return f"{array_name(parameter)}#{number}"
        assert isinstance(parameter, BlockArgument)
        return self.kernel.settings.parameters[parameter.index]

    def scalar(self, parameter: BlockArgument) -> Term:
        # The index keeps it apart from a dimension of the same name.
        name = f"{self.name_of(parameter)}#{parameter.index}"
        return self._symbol(name, limits_of(dtype_of(parameter)), (parameter, None))

    def is_scalar(self, term: Term) -> bool:
        return term in self.origins and self.origins[term][1] is None

    def is_extent(self, term: Term) -> bool:
        return term in self.origins and None not in self.origins[term]

    def extent(self, array: SSAValue, axis: int, *position: Term) -> Term:
        """A chosen array's depends on its position among the candidates."""
        dim = array_of(array).dims[axis]
        if isinstance(dim, int):
            return constant(dim)
        if array in self.sizes_of:
            return self.sizes_of[array][axis]
        if choice := choice_of(array):
            assert position
            name = f"extent {axis} of {self.name_of(array)}"
            return (
                self.extent(choice.candidates[0], axis) if dim else unknown(name, position, 0, MAX_ELEMENTS)
            )
        assert isinstance(array, BlockArgument)
        name = dim or f"{self.name_of(array)}.shape[{axis}]#{array.index}"
        if dim and not dim.isidentifier():  # It could pass for another kind of symbol.
            name += "#extent"
        return self._symbol(name, (0, MAX_ELEMENTS), (array, axis))

    def position(self, kind: str, axis: int) -> Term:
        values = {"thread": self.threads, "block": self.coordinates, "blocks": self.grid}[kind]
        return values[axis] if axis < len(values) else ONE if kind == "blocks" else ZERO

    @cached_property
    def facts(self) -> list[Term]:
        """What holds for every block that runs."""
        inside = [lt(cluster, count) for cluster, count in zip(self.clusters, self.counts, strict=True)]
        return [*inside, *(eq(mod(size, self.cluster_size), 0) for size in self.grid[:1])]

    @cached_property
    def coverage(self) -> list[Term]:
        """The grid covers each partition."""
        facts = []
        for partition in self.partitions:
            array = array_of(partition)
            for axis, size in enumerate(array.piece or ()):
                extent, count = self.extent(partition, axis), self.position("blocks", axis)
                if size is not None and axis in array.whole_axes:
                    # It has its one piece even if it is empty.
                    facts += [le(extent, size), eq(count, 1)]
                elif size is not None:
                    facts.append(within(extent, count * size - size + 1, count * size))
        return facts

    @cached_property
    def sizes(self) -> list[Term]:
        """No array has more than `MAX_ELEMENTS`. Kept from the solvers, which products slow down."""
        arrays = [a for a in self.kernel.body.block.args if isinstance(a.type, ArrayType)]
        counts = (product(self.extent(a, axis) for axis in range(array_of(a).rank)) for a in arrays)
        return [le(count, MAX_ELEMENTS) for count in counts]

    def identity(self, scope: Scope) -> tuple[Term, ...]:
        """What tells two such sets of threads apart."""
        if scope > Scope.BLOCK:
            return *self.blocks, self.group(scope)
        return {Scope.GRID: (), Scope.CLUSTER: self.clusters, Scope.BLOCK: self.blocks}[scope]

    def group(self, scope: Scope) -> Term:
        """The number in its block of the thread's warp or group of lanes, or its own."""
        return floordiv(self.thread, scope.width)

    def home_of(self, array: SSAValue) -> Scope:
        """The threads that share one copy of the array."""
        if array_of(array).is_global:
            return Scope.GRID
        return Scope.CLUSTER if array_of(array).ownership == "distributed" else Scope.BLOCK

    @cached_property
    def every_thread(self) -> Grid:
        return Grid({thread: (0, thread.high) for thread in self.threads if thread.variables})

    def uniformity(self, term: Term) -> Scope:
        """The widest scope whose threads agree on it, in the same iteration of every loop around it."""
        if (known := self._uniformities.get(term)) is None:
            known = self._uniformities[term] = self._classify(term)
        return known

    def _classify(self, term: Term) -> Scope:
        if term.variables.isdisjoint(self.threads):
            if term.variables.isdisjoint(self.blocks):
                return Scope.GRID
            return Scope.CLUSTER if self.cluster_size > 1 and self.rank not in term.variables else Scope.BLOCK
        if not is_enumerable(term, self.every_thread.variables):
            return max(map(self.uniformity, term.args))
        values = self.every_thread(term)
        if (values == values[0]).all():
            return Scope.GRID
        for scope in self._lane_groups:
            if (values == values[self.every_thread(self.group(scope)) * scope.width]).all():
                return scope
        return Scope.THREAD
