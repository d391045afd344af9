"""Finds the entries of an array that share a key."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tilecc.core.elementwise import Values


def runs(keys: Values) -> tuple[Values, Values, Values]:
    """The stable order that sorts the keys, and the start and length in it of each run of equal ones."""
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=keys[order[0]] - 1))
    return order, starts, np.diff(starts, append=len(order))


def grouped(keys: Values) -> Iterator[tuple[int, Any]]:
    """Each distinct key, and an index for the entries that have it."""
    if len(keys) and (keys == keys[0]).all():
        yield int(keys[0]), slice(None)
    elif len(keys):
        order, starts, _ = runs(keys)
        for part in np.split(order, starts[1:]):
            yield int(keys[part[0]]), part
