"""The prover's claims about one kernel, as plain data that its IR carries."""

import json
from typing import Literal, NamedTuple

from xdsl.dialects.builtin import StringAttr

from tilecc.compiler.dialects import tc

_ATTRIBUTE = "claims"

Moment = Literal[
    "begin", "launch", "value", "event", "barrier",
    "enter", "iterate", "exit", "break", "finish",
]  # fmt: skip
"""A thread `begin`s with its block's coordinates. It `enter`s a loop, may `iterate`, and then either takes an
`exit` (a `break` leads to just after the loop) or `finish`es. An `event` without claims is claimed dead."""


class Site(NamedTuple):
    """A `tc.observe` op, inside `depth` loops. Its last `rank` operands are the coordinates in a tile."""

    moment: Moment
    depth: int
    rank: int
    scope: int = 0
    """A barrier's."""


class Node(NamedTuple):
    """An unbounded integer or a formula, over earlier nodes. It is claimed to lie from `low` to `high`.

    It is an operation, an unknown function (`app`, by its `name`), or something measured of a thread.
    `numbers` are a sum's coefficients and offset, or say which axis, loop or kind of barrier is measured.
    """

    kind: str
    args: list[int]
    low: int
    high: int
    numbers: list[int]
    name: str


class Claim(NamedTuple):
    """The formula holds at the site, while each loop around it is from a first to a last iteration."""

    site: int
    iterations: list[tuple[int, int | None]]
    formula: int
    text: str


class Account(NamedTuple):
    """The claims of one model. Its `lemmas` hold for any threads and iterations at all."""

    nodes: list[Node]
    claims: list[Claim]
    lemmas: list[int]


class Ledger(NamedTuple):
    sites: list[Site]
    accounts: list[Account]

    def attach(self, kernel: tc.KernelOp) -> None:
        kernel.attributes[_ATTRIBUTE] = StringAttr(json.dumps(self))


def ledger_of(kernel: tc.KernelOp) -> Ledger | None:
    if not isinstance(text := kernel.attributes.get(_ATTRIBUTE), StringAttr):
        return None
    sites, accounts = json.loads(text.data)
    return Ledger(
        [Site(*site) for site in sites],
        [
            Account([Node(*node) for node in nodes], [Claim(*claim) for claim in claims], lemmas)
            for nodes, claims, lemmas in accounts
        ],
    )
