"""The results of atomic adds as tickets, and how one thread's ticket reaches the rest of its warp or block.

A ticket's axiom is void until `questions/tickets.py` has shown that its counter only rises.
"""

from collections import Counter
from dataclasses import replace
from math import prod

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.accesses import effect_of
from tilecc.compiler.analysis.prover.logic.arithmetic import Substitution, choose, floordiv, mod
from tilecc.compiler.analysis.prover.logic.data_axioms import TICKET, Ticket, atoms_named
from tilecc.compiler.analysis.prover.logic.launch import SymbolicLaunch, lanes
from tilecc.compiler.analysis.prover.logic.terms import TRUE, ZERO, Term, all_of, constant, eq, le, unknown
from tilecc.compiler.analysis.prover.model.counters import may_meet
from tilecc.compiler.analysis.prover.model.events import Access
from tilecc.compiler.analysis.prover.model.paths import Path
from tilecc.compiler.analysis.prover.model.values import Environment
from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.effects import refused_ticket
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import dtype_of, shape_of


def validity(number: int) -> Term:
    """Of the tickets from the add with this place in `Counters.adds`."""
    return unknown(f"validity of add {number}", (), 0, 1)


class Tickets:
    """Follows the events of one execution, in order, and refines the values that they give."""

    def __init__(self, values: Environment) -> None:
        self._values, self._launch, self._relevance = values, values.launch, values.relevance
        self._counters = values.relevance.counters
        self._numbers: dict[Operation, int] = {add: n for n, add in enumerate(self._counters.adds)}
        self._stores: Counter[SSAValue] = Counter()
        self._mail: dict[SSAValue, tuple[Access, Term]] = {}
        """The latest write to a shared array, if it stored a ticket."""

    def follow(self, access: Access) -> Access:
        op, values, wanted = access.op, self._values, self._relevance.values
        if "write" in effect_of(op):
            self._mail.pop(op.array, None)
        if effect_of(op) == "write":
            self._stores[op.array] += 1
            if isinstance(op, tc.StoreOp) and op in self._counters.mailings and op.value in wanted:
                self._mail[op.array] = access, values[op.value]
        elif isinstance(op, tc.AtomicOp) and op in self._numbers and op.values[0] in wanted:
            access = replace(access, amount=values[op.values[0]])
            if op.result in wanted and (op.waiver is None or op.waiver.data != "bounds"):
                values[op.result] = choose(access.happens(self._launch), self._ticket(op, access), ZERO)
        elif isinstance(op, tc.LoadOp) and op.array in self._mail and op.result in wanted:
            values[op.result] = self._delivered(access, values[op.result])
        return access

    def follow_shuffle(self, op: simt.ShuffleOp) -> None:
        values = self._values
        is_wanted = op.mode.data == "index" and op.result in self._relevance.values
        is_one_lane = is_wanted and self._launch.uniformity(values[op.selector]) <= op.participants
        if is_one_lane and atoms_named(TICKET, [values[op.value]]):
            width = op.width.data
            source = self._launch.group(op.participants) * width + mod(values[op.selector], width)
            values[op.result] = _as_thread(self._launch, source)(values[op.value])

    def _ticket(self, op: tc.AtomicOp, access: Access) -> Term:
        """A plain store starts the counter afresh. The race proof keeps it in program order with the adds."""
        launch, values = self._launch, self._values
        assert access.amount is not None
        stores = [w for w in self._counters.writes if not isinstance(w, tc.AtomicOp) and may_meet(w, op)]
        loops = [each for each in access.iterations if each.number.variables]
        rounds = [each.number for each in loops if any(map(each.loop.is_ancestor, stores))]
        copy, holders = launch.identity(launch.home_of(op.array)), values.holders(op)
        threads = launch.threads if holders is Scope.THREAD else (ZERO,) * len(launch.threads)
        places = [*launch.blocks, *threads, *values.iterations, *lanes(shape_of(op.result))]
        taker = [constant(values.fresh()), *places]
        is_granted = le(1, values.opaque(op.result, holders, (0, 1))) if op.kind.data == "take" else TRUE
        ticket = Ticket(
            validity(self._numbers[op]),
            choose(all_of(*access.guards, access.happens(launch), is_granted), access.amount, ZERO),
            [*copy, *rounds, *access.element],
            taker,
            [constant(place.high) for place in taker],
        )
        first_add = next(n for n, add in enumerate(self._counters.adds) if add.array is op.array)
        name = f"array {first_add} after {self._stores[op.array]} stores, in {rounds}"
        dtype = dtype_of(op.result)
        return choose(is_granted, ticket.atom(name, dtype.limits), constant(refused_ticket(dtype)))

    def _delivered(self, load: Access, otherwise: Term) -> Term:
        """What one thread stored last. Were no barrier between the two, that would be a race."""
        launch, (store, value) = self._launch, self._mail[load.op.array]
        here, there = ([each.number for each in a.iterations if each.number.variables] for a in (load, store))
        senders = launch.every_thread(launch.thread)[launch.every_thread.where(store.guards)]
        is_unsafe = load.op.waiver or load.op.array in self._relevance.written_unsafely
        if here != there or len(senders) != 1 or is_unsafe:
            return otherwise
        sender = _as_thread(launch, constant(int(senders[0])))
        was_sent = sender(all_of(store.path.tests_since(Path()), store.happens(launch)))
        is_same = all_of(*map(eq, load.element, map(sender, store.element)), load.mask)
        return choose(all_of(was_sent, is_same), sender(value), otherwise)


def _as_thread(launch: SymbolicLaunch, number: Term) -> Substitution:
    """Gives the version of a term for the thread of the block that has this number."""
    shape = launch.block_shape
    places = (mod(floordiv(number, prod(shape[:axis])), size) for axis, size in enumerate(shape))
    return Substitution(dict(zip(launch.threads, places, strict=True)))
