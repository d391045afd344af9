"""A kernel's settings and argument types, from its declaration and its specialisation."""

from math import prod
from typing import Any

from xdsl.ir import Attribute

from tilecc.compiler.dialects import types
from tilecc.compiler.dialects.attributes import Settings
from tilecc.compiler.frontend import limits
from tilecc.compiler.frontend.values import Rejected
from tilecc.core.definition import INDEX_DTYPES, ArrayParameter, KernelDefinition, ScalarParameter
from tilecc.core.dtypes import DType
from tilecc.core.specialization import ArrayFacts, Specialization
from tilecc.core.targets import TARGETS


def _bad(message: str, help: str = "") -> Rejected:
    return Rejected("E0202", message, help)


def argument_types(definition: KernelDefinition, given: Specialization) -> dict[str, Attribute]:
    """By name, for each parameter that exists at run time."""
    found: dict[str, Attribute] = {}
    for parameter in definition.parameters:
        if isinstance(parameter, ScalarParameter):
            dtype = (
                given.symbols.get(parameter.dtype) if isinstance(parameter.dtype, str) else parameter.dtype
            )
            if not isinstance(dtype, DType):
                raise _bad(f"nothing gives symbol `{parameter.dtype}` a dtype")
            found[parameter.name] = types.scalar_type(dtype)
        elif isinstance(parameter, ArrayParameter) and (facts := given.arrays.get(parameter.name)):
            found[parameter.name] = types.ArrayType(_array(parameter, facts, given))
    return found


def _array(parameter: ArrayParameter, facts: ArrayFacts, given: Specialization) -> types.Array:
    declared = (None,) * len(facts.strides) if parameter.dims is None else parameter.dims
    fixed = {name: extent for name, extent in given.symbols.items() if isinstance(extent, int)}
    dims = tuple(fixed.get(dim, dim) if isinstance(dim, str) else dim for dim in declared)
    if parameter.guarantee and facts.dtype not in INDEX_DTYPES:
        kind = parameter.guarantee.title()
        raise _bad(f"`{parameter.name}` is declared `{kind}`, which holds i32 or i64, not {facts.dtype}")
    if parameter.ownership != "partition":
        return types.Array(parameter.ownership, dims, facts, guarantee=parameter.guarantee)
    piece = given.pieces.get(parameter.name)
    if piece is None or len(piece) != len(dims):
        raise _bad(f"partition `{parameter.name}` needs a piece shape of rank {len(dims)}", "set `tile=`")
    if any(size is not None and size < 1 for size in piece):
        raise _bad(f"every size of a piece must be positive or None, and `{parameter.name}` has {piece}")
    sized = tuple(size or given.whole_axes.get((parameter.name, axis)) for axis, size in enumerate(piece))
    whole = tuple(axis for axis, size in enumerate(sized) if size != piece[axis])
    return types.Array("partition", dims, facts, sized, whole)


def settings_of(
    definition: KernelDefinition, given: Specialization, arguments: dict[str, Attribute]
) -> Settings:
    options = definition.options
    _check_arch(options.min_arch, given.arch)
    is_simt = definition.track == "simt"
    block = block_of(definition, given) if is_simt else (1,)
    arrays = [found.data for found in arguments.values() if isinstance(found, types.ArrayType)]
    ranks = [max(array.rank, 1) for array in arrays if array.ownership == "partition"]
    if options.grid_rank not in (None, 1, 2, 3):
        raise _bad(f"`grid_rank` must be 1, 2 or 3, not {options.grid_rank!r}")
    if options.domain is not None and not isinstance(arguments.get(options.domain), types.ArrayType):
        raise _bad(f"`domain` must name an array parameter, and `{options.domain}` is not one")
    x, y, z = (*block, 1, 1)[:3]
    return Settings(
        definition.track,
        tuple(arguments),
        given.arch,
        grid_rank=max(ranks) if ranks else options.grid_rank or len(block),
        block=(x, y, z),
        compact=given.compact,
        warps=given.warps or options.warps,
        stages=given.stages or options.stages,
        max_registers=options.max_registers,
        order=options.order,
        span=None if is_simt else options.cluster,
        cluster=_cluster_size(options.cluster, given.arch) if is_simt else 1,
    )


def _cluster_size(blocks: Any, arch: str) -> int:
    if blocks is None:
        return 1
    if type(blocks) is not int or not 1 <= blocks <= limits.MAX_CLUSTER:
        raise _bad(f"`cluster` must be from 1 to {limits.MAX_CLUSTER} blocks, not {blocks!r}")
    if blocks > 1 and not TARGETS[arch].has_clusters:
        raise Rejected("E0105", f"a cluster needs sm_90 or later, and the target is {arch}")
    return blocks


def _check_arch(least: str | None, arch: str) -> None:
    if least is None:
        return
    digits = str(least).removeprefix("sm_").rstrip("af")
    if not digits.isdecimal():
        raise _bad(f'`min_arch` must be a name such as "sm_90", not {least!r}')
    if TARGETS[arch].capability < int(digits):
        raise Rejected("E0105", f"this kernel needs {least} or later, and the target is {arch}")


def block_of(definition: KernelDefinition, given: Specialization) -> tuple[int, ...]:
    """With as many axes as it was declared with."""
    block: Any = 256 if definition.options.block is None else definition.options.block
    if isinstance(block, str):
        if block not in given.constants:
            raise _bad(f"`block` must name a Const parameter, and `{block}` is not one")
        block = given.constants[block]
    sizes = block if isinstance(block, tuple) else (block,)
    if not 1 <= len(sizes) <= 3 or any(type(size) is not int or size < 1 for size in sizes):
        raise _bad(f"`block` must be a positive int or a tuple of up to three, not {block!r}")
    if prod(sizes) > limits.MAX_THREADS or any(a > b for a, b in zip(sizes, limits.MAX_BLOCK, strict=False)):
        raise Rejected(
            "E0801",
            f"block={block} is over {limits.MAX_THREADS} threads, or {limits.MAX_BLOCK[2]} along z",
        )
    return sizes
