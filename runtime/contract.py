"""The one check of a launch against its manifest, on every device."""

from collections.abc import Mapping, Set
from math import prod
from typing import Any

from tilecc.core.definition import Dim
from tilecc.core.errors import ContractError
from tilecc.core.limits import COMPACT_LIMIT, MAX_ELEMENTS, MAX_TMA_EXTENT, VECTOR_BYTES
from tilecc.core.manifest import ArrayArgument, Manifest, ScalarArgument
from tilecc.runtime.facts import broken_fact, is_compact, reach
from tilecc.runtime.grids import Grid, launch_grid
from tilecc.runtime.overlap import AliasCheck
from tilecc.runtime.records import Layout
from tilecc.runtime.scalars import LaunchValues, convert_scalar, reads_scalars


class Extents:
    """Holds each shape to its declared dims: one symbol means one value."""

    def __init__(self, kernel: str) -> None:
        self._kernel = kernel
        self._seen: dict[str, tuple[int, str, int]] = {}

    def match(self, name: str, dims: tuple[Dim, ...], shape: tuple[int, ...]) -> None:
        if len(dims) != len(shape):
            raise ContractError(f"`{name}` of `{self._kernel}` must have rank {len(dims)}, not shape {shape}")
        for axis, (dim, extent) in enumerate(zip(dims, shape, strict=True)):
            if isinstance(dim, int) and dim != extent:
                raise ContractError(
                    f"axis {axis} of `{name}` of `{self._kernel}` must have extent {dim}, not {extent}"
                )
            if isinstance(dim, str):
                value, first, first_axis = self._seen.setdefault(dim, (extent, name, axis))
                if value != extent:
                    raise ContractError(
                        f"in this call of `{self._kernel}`, {dim} is {value} along axis {first_axis} of "
                        f"`{first}` but {extent} along axis {axis} of `{name}`"
                    )


def converted_scalars(manifest: Manifest, scalars: tuple[Any, ...]) -> dict[str, Any]:
    declared = [argument for argument in manifest.arguments if isinstance(argument, ScalarArgument)]
    return {
        scalar.name: convert_scalar(f"`{scalar.name}` of `{manifest.name}`", value, scalar.dtype)
        for scalar, value in zip(declared, scalars, strict=True)
    }


class Contract:
    """Checks shapes, strides and the grid when it is made. `admit` checks what varies from call to call."""

    def __init__(
        self,
        manifest: Manifest,
        layouts: Mapping[str, Layout],
        grid: Grid | None,
        folded: Set[str] = frozenset(),
    ) -> None:
        """The `folded` arrays are exempt from the rule against overlaps."""
        self.manifest = manifest
        self.arrays = [argument for argument in manifest.arguments if isinstance(argument, ArrayArgument)]
        self.layouts = {array.name: layouts[array.name] for array in self.arrays}
        self.writable = frozenset(array.name for array in self.arrays if array.ownership != "tensor")
        extents = Extents(manifest.name)
        for array in self.arrays:
            extents.match(array.name, array.dims, layouts[array.name].shape)
            self._check_layout(array, layouts[array.name])
        self.grid = launch_grid(manifest, self.layouts, grid)
        self._check_compact()
        self.counters = self._count_counters()
        """How many the launch borrows."""
        LaunchValues(self.layouts, self.grid, {}).check(manifest, over_scalars=False)
        self._check_aliases = AliasCheck(manifest.name, self.layouts, self.writable.difference(folded))
        self._limits_scalars = any(reads_scalars(rule.condition) for rule in manifest.requirements)
        self._alignments = [
            (index, VECTOR_BYTES if array.facts.aligned else array.facts.dtype.itemsize)
            for index, array in enumerate(self.arrays)
            if layouts[array.name].size
        ]

    def admit(self, pointers: tuple[int, ...], scalars: tuple[Any, ...]) -> dict[str, Any]:
        """Takes the arrays' addresses and the scalars, each in order. Gives the scalars in their dtypes."""
        kernel = self.manifest.name
        for index, alignment in self._alignments:
            if pointers[index] % alignment:
                name = self.arrays[index].name
                raise ContractError(f"`{kernel}` needs `{name}` to start on a {alignment}-byte boundary")
        converted = converted_scalars(self.manifest, scalars)
        if self._limits_scalars:
            LaunchValues(self.layouts, self.grid, converted).check(self.manifest, over_scalars=True)
        self._check_aliases(pointers)
        return converted

    def _check_layout(self, array: ArrayArgument, layout: Layout) -> None:
        subject = f"`{array.name}` of `{self.manifest.name}`"
        if layout.dtype is not array.facts.dtype:
            raise ContractError(f"{subject} must have dtype {array.facts.dtype}, not {layout.dtype}")
        if reach(layout) > MAX_ELEMENTS:
            raise ContractError(f"{subject} spans more than {MAX_ELEMENTS} elements")
        mapped = any(tensor_map.array == array.name for tensor_map in self.manifest.tensor_maps)
        if mapped and max(layout.shape) > MAX_TMA_EXTENT:
            raise ContractError(f"{subject} is copied by TMA, which allows extents up to {MAX_TMA_EXTENT}")
        if broken := broken_fact(array.facts, layout):
            raise ContractError(f"{subject} was compiled for {broken}")

    def _count_counters(self) -> int:
        grid, calls = (*self.grid, 1, 1, 1), self.manifest.counters
        count = len(calls) * max((prod(grid[axis] for axis in axes) for axes in calls), default=0)
        if count > COMPACT_LIMIT:
            raise ContractError(f"`{self.manifest.name}` has too many groups of blocks for `tc.last_block`")
        return self.manifest.cooperative + self.manifest.budgets + count

    def _check_compact(self) -> None:
        manifest = self.manifest
        grid = self.grid if manifest.track == "simt" else ()
        if manifest.compact and not is_compact(
            self.layouts.values(), grid, manifest.declared_block or manifest.block
        ):
            raise ContractError(
                f"`{manifest.name}` was compiled for arrays and grids of at most {COMPACT_LIMIT} elements"
            )
