"""What passes from the compiler to the runtime: how to call a kernel, and all that it assumes."""

from dataclasses import dataclass, field
from typing import Any, Literal

from tilecc.core.definition import Dim, Guarantee, Ownership, Piece, Track
from tilecc.core.dtypes import DType
from tilecc.core.specialization import ArrayFacts

MANIFEST_VERSION = 1
OMIT_DEFAULT = "omit_default"
"""Marks a field that is written only where it is used, so that older releases can read all others."""
COUNTERS = "_tc_counters"
"""Names the kernel's last parameter if it is `cooperative`, or has `budgets` or `counters`: i64s for this
launch alone, in that order. They are zeroed, but for bit 31 of a grid barrier's, which may be either."""
SHOWN_VALUES = 3
"""How many integers a failed assertion can report."""


@dataclass(frozen=True)
class ArrayArgument:
    name: str
    ownership: Ownership
    facts: ArrayFacts
    dims: tuple[Dim, ...]
    piece: Piece | None = None
    """For a partition. A None axis has one piece, of any extent."""
    whole_axes: tuple[int, ...] = ()
    """Axes declared None whose size in `piece` is a rounded-up extent: the extent may not exceed it."""
    guarantee: Guarantee | None = field(default=None, metadata={OMIT_DEFAULT: True})
    """The launch must pass an array whose values have been checked for this, and that nothing can write."""


@dataclass(frozen=True)
class ScalarArgument:
    name: str
    dtype: DType


Expression = tuple[Any, ...]
"""`("extent", array, axis)`, `("scalar", name)`, `("grid", axis)`, `("constant", value, dtype name)`,
`("cast", dtype name, operand)` or `("apply", elementwise function, *operands)`."""


@dataclass(frozen=True)
class Requirement:
    condition: Expression
    text: str
    line: int


@dataclass(frozen=True)
class SizedArray:
    """A shared array that takes `unit_bytes` times the product of its sizes, none of them negative."""

    name: str
    unit_bytes: int
    sizes: tuple[Expression, ...]


@dataclass(frozen=True)
class CheckSite:
    """A check made on the device. Its position in `Manifest.checks` is the site that a fault reports."""

    kind: Literal["bounds", "assert", "division", "step", "tickets"]
    message: str
    """For a bounds check, what was indexed, as in "axis 0 of `table`"."""
    file: str
    line: int
    shows_values: bool = field(default=False, metadata={OMIT_DEFAULT: True})
    """The message is a format for the three numbers of the `Fault`."""


@dataclass(frozen=True)
class Fault:
    """The first failed check of a launch.

    The device reports it in 32 zeroed bytes: i32 state (0 free, 1 claimed, 2 complete), i32 token,
    i32 site, i32 padding, i64 index, i64 extent. A site that `shows_values` needs 8 more, for `third`.
    """

    site: int
    index: int
    extent: int
    third: int = 0


@dataclass(frozen=True)
class TensorMap:
    """A tiled TMA descriptor over a whole array. It reads what lies outside the array as zero."""

    array: str
    axes: tuple[int, ...]
    """The array's axes, the one of unit stride first."""
    box: tuple[int, ...]
    """Elements a copy moves along each of `axes`."""
    swizzle: int
    """0, 32, 64 or 128 bytes."""
    rounds_to_tf32: bool = field(default=False, metadata={OMIT_DEFAULT: True})
    """A load rounds each f32 to tf32."""
    ragged: tuple[int, ...] = field(default=(), metadata={OMIT_DEFAULT: True})
    """The axes that end where the kernel says: see `tensor_maps`. One that a copy does not span need not be
    among `axes`."""


@dataclass(frozen=True)
class Slot:
    """One parameter of the PTX entry.

    | kind         | holds                                              | PTX type             |
    |--------------|----------------------------------------------------|----------------------|
    | pointer      | the address of the first element of array `name`   | u64                  |
    | extent       | the extent of `name` along axis `index`            | s64                  |
    | stride       | its stride along that axis, in elements            | s64                  |
    | scalar       | scalar `name`, cast to `dtype` (a bool is a byte)  | of `dtype`           |
    | grid         | a tile kernel's number of blocks along `index`     | s64                  |
    | tensor_map   | `Manifest.tensor_maps[index]`, encoded             | 128 bytes, 64-aligned|
    | fault_record | where to report a `Fault`                          | u64                  |
    | fault_token  | any number, which the report repeats               | s32                  |
    """

    kind: Literal[
        "pointer", "extent", "stride", "scalar", "grid", "tensor_map", "fault_record", "fault_token"
    ]
    name: str = ""
    index: int = 0
    dtype: DType | None = None
    joined: bool = field(default=False, compare=False, metadata={OMIT_DEFAULT: True})
    """It is no parameter of its own, but the next 8 bytes of the one before, which is a table of words."""


Schedule = Literal["direct", "linear", "spanning", "persistent"]
"""How the kernel's grid becomes the hardware's.

direct: as it is (SIMT kernels). linear: its total, along x. spanning: likewise, with a `cluster` for each
block. persistent: along x, any positive multiple of `cluster`; best, as many as the device holds at once,
or the grid's total rounded up to a multiple of `cluster` if that is less. An empty grid is not launched.
"""


@dataclass(frozen=True)
class Manifest:
    name: str
    track: Track
    arguments: tuple[ArrayArgument | ScalarArgument, ...]
    """The run-time parameters, in order: no `Const` and no absent optional array."""
    grid_rank: int
    block: tuple[int, int, int]
    compact: bool
    requirements: tuple[Requirement, ...]
    checks: tuple[CheckSite, ...]
    budgets: int = field(default=0, metadata={OMIT_DEFAULT: True})
    """So many of `COUNTERS` count tickets. The kernel leaves only the others zeroed."""
    counters: tuple[tuple[int, ...], ...] = field(default=(), metadata={OMIT_DEFAULT: True})
    """For each `tc.last_block`, the grid axes that tell its groups of blocks apart. Each has as many of
    `COUNTERS` as any has groups."""
    cooperative: bool = field(default=False, metadata={OMIT_DEFAULT: True})
    """It has a grid barrier, so all its blocks must be resident at once."""
    sized_arrays: tuple[SizedArray, ...] = field(default=(), metadata={OMIT_DEFAULT: True})
    """They follow `shared_bytes`, each on a 16-byte boundary."""
    cluster: int = 1
    """Blocks along x. A tile kernel's, like the rest, is final only once the kernel is lowered."""
    declared_block: tuple[int, int, int] | None = field(default=None, metadata={OMIT_DEFAULT: True})
    """A SIMT kernel's own, if it is launched with another."""
    arch: str = ""
    entry: str = ""
    slots: tuple[Slot, ...] = ()
    tensor_maps: tuple[TensorMap, ...] = ()
    shared_bytes: int = 0
    """Dynamic shared memory. Before lowering, that of the kernel's own arrays."""
    schedule: Schedule = "direct"
    overlaps_previous: bool = False
    """The kernel waits for the one before it by itself, so it may be a programmatic dependent launch."""
