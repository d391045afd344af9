"""The functions of tiles that NumPy lacks, or spells otherwise."""

import ml_dtypes
import numpy as np


def argsort(values, axis, descending=False):
    """Equal values, NaNs among them, get one rank."""
    ranks = np.unique(values, return_inverse=True)[1].reshape(values.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def sort(values, axis, descending=False):
    return np.take_along_axis(values, argsort(values, axis, descending), axis)


def topk(values, k, axis):
    indices = argsort(values, axis, descending=True).take(range(k), axis)
    return np.take_along_axis(values, indices, axis), indices


def unpack(words, kind, dtype, axis):
    rows = np.ascontiguousarray(np.moveaxis(words, axis, -1)).view(np.uint8)
    fields = np.stack([rows & 15, rows >> 4], -1).reshape(*rows.shape[:-1], -1).astype(np.int32)
    if kind.name == "f4e2m1":
        return dtype(np.moveaxis(fields.astype(np.uint8).view(ml_dtypes.float4_e2m1fn), -1, axis))
    return dtype(np.moveaxis(np.where(fields > kind.limits[1], fields - 16, fields), -1, axis))


def pack(values, kind, axis):
    low, high = (values.take(range(first, values.shape[axis], 2), axis).astype(np.uint8) for first in (0, 1))
    return low & 15 | high << 4


def philox(key, counters):
    keys, words = [key % 2**32, key >> 32], [counters % 2**32, counters >> 32, 0 * counters, 0 * counters]
    for _ in range(10):
        (a, b), (c, d) = divmod(0xCD9E8D57 * words[2], 2**32), divmod(0xD2511F53 * words[0], 2**32)
        words = [a ^ words[1] ^ keys[0], b, c ^ words[3] ^ keys[1], d]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


def rand_bits(seed, offset, shape):
    places = np.arange(np.prod(shape), dtype=np.uint64).reshape(shape) + int(offset) % 2**64
    return np.choose((places % 4).astype(int), philox(int(seed), places // 4)).astype(np.uint32)


def reversible(scan):
    def either_way(values, axis, *rest, reverse=False):
        axes = axis if reverse else ()
        return np.flip(scan(np.flip(values, axes), axis, *rest), axes)

    return either_way
