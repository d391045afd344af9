"""Runs a generated kernel as ordinary Python on NumPy values, with no part of the compiler.

Every float is an f64 here, which is exact for what the programs compute. Inexact programs take their
arithmetic from `float_reference`.
"""

import ast
import re
from contextlib import nullcontext
from functools import lru_cache, partial
from itertools import accumulate
from types import SimpleNamespace

import numpy as np
from fuzz import float_reference, tile_reference
from fuzz.programs import EXACT, INTEGERS

from tilecc.core.dtypes import DTYPES, f4e2m1, i4, u4


class Cast:
    def __init__(self, dtype):
        self.dtype = np.dtype(dtype)

    def __call__(self, value):
        return np.asarray(value).astype(self.dtype)[()]


def _widened(values):
    values = np.asarray(values)
    return values.astype(np.int32) if values.itemsize < 4 else values


def _sum(function, values, *arguments, **options):
    values = _widened(values)
    return function(values, *arguments, dtype=values.dtype, **options)


def _mma(a, b, accumulator=0, precision=None, scale_a=None, scale_b=None, kind_a=None, kind_b=None):
    def numbers(values, scales, kind, axis):
        values = values if kind is None else tile_reference.unpack(values, kind, np.float32, axis)
        if scales is None:
            return _widened(values)
        return np.float32(values) * np.float32(scales).repeat(values.shape[axis] // scales.shape[axis], axis)

    return numbers(a, scale_a, kind_a, -1) @ numbers(b, scale_b, kind_b, -2) + accumulator


def _scan(values, axis, function):
    return np.stack(list(accumulate(np.moveaxis(values, axis, 0), function)), axis)


def _reduce(values, function, identity, axis, keepdims):
    return _scan(values, axis, function).take([-1], axis)


class Memory:
    """An array as a kernel sees it. A partition also has a piece, from which its indices count."""

    is_void = False

    def __init__(self, values, faults, is_inexact):
        self.values, self.faults, self.is_inexact = values, faults, is_inexact
        self.shape = tuple(map(np.int64, values.shape))
        self.index, self.piece = (0,) * values.ndim, (0,) * values.ndim

    def __len__(self):
        return len(self.values)

    def _loaded(self, values):
        return values if values.dtype.kind in "iu" or self.is_inexact else values.astype(np.float64)

    def _inside(self, indices, mask):
        *indices, inside = np.broadcast_arrays(*indices, True if mask is None else mask)
        for index, extent in zip(indices, self.shape, strict=True):
            inside = inside & (index >= 0) & (index < extent) & (not self.is_void)
        return tuple(index[inside] for index in indices), inside

    def _box(self, offsets, shape):
        origins = np.multiply(self.index, self.piece)
        return [
            o + start + steps for o, start, steps in zip(origins, offsets, np.indices(shape), strict=True)
        ]

    def gather(self, indices, pad=0, mask=None):
        where, inside = self._inside(indices, mask)
        found = self._loaded(self.values[where])
        result = np.full(
            inside.shape, float_reference.padding(pad, found.dtype) if self.is_inexact else pad, found.dtype
        )
        result[inside] = found
        return result

    def load_at(self, offsets, shape, **options):
        return self.gather(self._box(offsets, shape), **options)

    def load_tile(self, index, shape, **options):
        return self.load_at(np.multiply(index, shape), shape, **options)

    def load(self, indices=None, mask=None):
        """Of a piece or, with indices, of an `Atomic`."""
        if indices is not None:
            return self.gather(indices, mask=mask)
        return self.load_at([0] * len(self.piece), self.piece)

    def scatter(self, indices, value, mask=None):
        origins = np.multiply(self.index, self.piece)
        where, inside = self._inside([o + index for o, index in zip(origins, indices, strict=True)], mask)
        self.values[where] = np.broadcast_to(value, inside.shape)[inside]

    def store_at(self, offsets, value, mask=None):
        steps = np.indices(value.shape)
        Memory.scatter(self, [start + step for start, step in zip(offsets, steps, strict=True)], value, mask)

    def store_tile(self, index, value, mask=None):
        self.store_at(np.multiply(index, value.shape), value, mask)

    def store(self, value, *update, mask=None):
        if not self.piece[0]:  # An atomic store, which takes indices first.
            return self.scatter(value, *update, mask)
        self.store_tile([0] * len(self.piece), value, mask)

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        if len(index) < len(self.shape) or any(isinstance(item, slice) or item is ... for item in index):
            return self._view(index)
        if not self.is_void and all(0 <= at < extent for at, extent in zip(index, self.shape, strict=True)):
            return self._loaded(self.values[index])
        self.faults.append(index)
        return self._loaded(self.values.dtype.type(0))

    def _view(self, index):
        """One whose dropped axis is out of bounds keeps its shape, and has no elements."""
        values, is_void = self.values, self.is_void
        if self.piece[0]:
            values = values[
                tuple(slice(i * n, i * n + n) for i, n in zip(self.index, self.piece, strict=True))
            ]
        if index[0] is ...:
            index = (*[slice(None)] * (values.ndim - len(index) + 1), *index[1:])
        for axis, item in reversed(list(enumerate(index))):
            if isinstance(item, slice):
                if min(item.start or 0, item.stop or 0) < 0:
                    self.faults.append(item)
                    item = slice(0)
            elif not 0 <= item < values.shape[axis]:
                values, is_void = np.empty_like(values, shape=np.delete(values.shape, axis)), True
                continue
            values = values[(*[slice(None)] * axis, item)]
        view = View(values, self.faults, self.is_inexact)
        view.is_void = is_void
        return view

    def __setitem__(self, index, value):
        self.values[index] = value

    def add(self, indices, value, mask=None, order=None):
        indices = indices if isinstance(indices, tuple) else (indices,)
        old = self.gather(indices, mask=mask)
        *indices, value = np.broadcast_arrays(*indices, value)
        where, inside = self._inside(indices, mask)
        if (inside != (True if mask is None else mask)).any():
            self.faults.append(indices)
        np.add.at(self.values, where, value[inside])
        return old[()]

    def add_at(self, offsets, value, mask=None):
        where, inside = self._inside(self._box(offsets, value.shape), mask)
        np.add.at(self.values, where, value[inside])

    def add_tile(self, index, value, mask=None):
        self.add_at(np.multiply(index, value.shape), value, mask)

    def __getattr__(self, atomic):
        functions = {"max": np.maximum, "min": np.minimum}
        functions |= {"xor": np.bitwise_xor, "or_": np.bitwise_or, "and_": np.bitwise_and}
        return partial(functions[atomic].at, self.values)


class View(Memory):
    def scatter(self, indices, value, mask=None):
        if (self._inside(indices, mask)[1] != (True if mask is None else mask)).any():
            self.faults.append(indices)
        super().scatter(indices, value, mask)


TC = SimpleNamespace(
    maximum=np.maximum,
    minimum=np.minimum,
    where=np.where,
    exp2=np.exp2,
    cdiv=lambda a, b: -(-a // b),
    unroll=iter,
    fence=lambda: None,
    unsafe=nullcontext,
    require=bool,
    f4e2m1=f4e2m1,
    i4=i4,
    u4=u4,
)
TILE = SimpleNamespace(
    **{
        name: getattr(np, name)
        for name in ("max", "min", "argmax", "argmin", "any", "arange", "zeros", "flip", "take_along_axis")
    },
    **{
        name: getattr(tile_reference, name)
        for name in ("sort", "argsort", "topk", "unpack", "pack", "rand_bits")
    },
    broadcast_to=np.broadcast_to,
    cat=np.concatenate,
    sum=partial(_sum, np.sum),
    cumsum=tile_reference.reversible(partial(_sum, np.cumsum)),
    mma=_mma,
    scan=tile_reference.reversible(_scan),
    reduce=_reduce,
)


def _warp(values, t):
    return values[t // 32 * 32 :][:32]


def _neighbour(values, t, lane):
    return _warp(values, t)[lane] if 0 <= lane < 32 else values[t]


# What thread `t` gets, from all threads' values.
_COLLECTIVES = {
    "barrier": lambda values, t: None,
    "warp_barrier": lambda values, t: None,
    "block_max": lambda values, t: values.max(),
    "block_min": lambda values, t: values.min(),
    "block_sum": lambda values, t: _sum(np.sum, values),
    "block_scan": lambda values, t, exclusive: _sum(np.sum, values[: t + (not exclusive)]),
    "warp_sum": lambda values, t: _sum(np.sum, _warp(values, t)),
    "warp_max": lambda values, t: _warp(values, t).max(),
    "shuffle": _neighbour,
    "shuffle_xor": lambda values, t, mask: _neighbour(values, t, t % 32 ^ mask),
    "shuffle_up": lambda values, t, delta: _neighbour(values, t, t % 32 - delta),
    "shuffle_down": lambda values, t, delta: _neighbour(values, t, t % 32 + delta),
    "ballot": lambda values, t: np.uint32(sum(int(bit) << lane for lane, bit in enumerate(_warp(values, t)))),
}


@lru_cache(maxsize=4)
def _folded(name, dtype, data):
    return float_reference.COLLECTIVES[name](np.frombuffer(data, dtype))


def _inexact_collective(scope, name, values, t):
    return _folded(name, values.dtype, (_warp(values, t) if scope == "warp" else values).tobytes())


_INEXACT_COLLECTIVES = _COLLECTIVES | {
    f"{scope}_{name}": partial(_inexact_collective, scope, name)
    for scope in ("block", "warp")
    for name in float_reference.COLLECTIVES
}


class Thread:
    """Stands for `simt`. A thread is a generator, which yields at each collective."""

    def __init__(self, program, block, thread, shared):
        sizes = np.atleast_1d(program.options["block"])
        self.block_idx = SimpleNamespace(x=np.int64(block))
        self.thread_idx = SimpleNamespace(
            **dict(zip("xyz", np.unravel_index(thread, sizes, "F"), strict=False))
        )
        self.index = lambda: np.int64(block * sizes[0] + thread)
        self._shared, self._made = shared, 0
        self._collectives = _INEXACT_COLLECTIVES if program.is_inexact else _COLLECTIVES

    def shared(self, size, dtype):
        self._made += 1
        return self._shared.setdefault(self._made, np.zeros(size, dtype))

    def local(self, size, dtype):
        return np.zeros(size, dtype)

    def __getattr__(self, name):
        return lambda value=0, *rest, **options: (
            value,
            lambda every, t: self._collectives[name](every, t, *rest, **options),
        )


def _run_block(threads):
    answers = [None] * len(threads)
    while True:
        requests = []
        for thread, answer in zip(threads, answers, strict=True):
            try:
                requests.append(thread.send(answer))
            except StopIteration:
                continue
        if not requests:
            return
        assert len(requests) == len(threads), "the generated kernel diverges"
        values = np.array([value for value, _ in requests])
        answers = [answer(values, t) for t, (_, answer) in enumerate(requests)]


def _function(program):
    body = program.body.replace(".permute(", ".transpose(")
    if program.track == "simt":
        body = (
            re.sub(rf"simt\.({'|'.join(_INEXACT_COLLECTIVES)})\(", r"yield \g<0>", body)
            + "    return\n    yield\n"
        )
    names = {"tc": TC, "tile": TILE, "range": lambda *bounds: map(np.int64, range(*bounds))}
    names |= {name: Cast(np.float64) for name in (*EXACT, "f8e8m0")}
    names |= {name: Cast(f"{name[0]}{int(name[1:]) // 8}") for name in INTEGERS}
    parameters = [*(array.name for array in program.arrays), "n", *(name for name, _, _ in program.scalars)]
    tree = ast.parse(f"def kernel(simt, {', '.join(parameters)}):\n{body}")
    if program.is_inexact:
        names |= float_reference.NAMES
        tree = ast.fix_missing_locations(float_reference.Operators().visit(tree))
    exec(compile(tree, "<reference>", "exec"), names)
    return names["kernel"]


def run(program, arrays):
    """Changes the arrays as the kernel should. Gives whether an index was out of bounds."""
    kernel, faults = _function(program), []
    scalars = [np.int64(program.scalar), *(DTYPES[dtype].numpy.type(x) for _, dtype, x in program.scalars)]
    memories = [Memory(array, faults, program.is_inexact) for array in arrays]
    with np.errstate(all="ignore"):
        for block in np.ndindex(program.grid):
            if program.track == "tile":
                memories[0].index, memories[0].piece = tuple(map(np.int64, block)), program.piece
                kernel(None, *memories, *scalars)
            else:
                size, shared = np.prod(program.options["block"]), {}
                _run_block(
                    [kernel(Thread(program, block[0], t, shared), *memories, *scalars) for t in range(size)]
                )
    return bool(faults)
