"""How the slots of TMA rings pass between the producer and their readers."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import hardware, simt, staging, tensor_memory
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.passes.lower_tiles.mbarriers import Cursor, Mbarrier, Mbarriers
from tilecc.compiler.passes.lower_tiles.threads import Counter, ThreadBuilder
from tilecc.core.dtypes import bool_


class Traffic:
    """Each slot has a full barrier, which TMA completes, and an empty one, where its readers arrive.

    Joined rings are its members. The first waits for a slot on behalf of all, and the last moves on from it.
    """

    def __init__(self, builder: ThreadBuilder, op: staging.RingOp) -> None:
        self._builder, self._role = builder, op.role
        self._slots, self.sharers = op.slots.data, op.sharers.data
        self._copies, is_consumers = builder.strips if op.per_strip else 1, op.role == "consumer"
        readers = builder.roles.consumers // self._copies * self.sharers if is_consumers else 1
        self.barriers = Mbarriers(builder, self._copies * self._slots, readers)
        first = builder.apply("mul", builder.strip, self._slots) if op.per_strip else None
        self._filled, self._acquired, self._released = (
            Cursor(builder, name, self._slots, first) for name in ("filled", "acquired", "released")
        )
        self._held, self._is_next_full = Counter(builder, "held"), Counter(builder, "is_next_full", bool_)
        self._runs_ahead, self._is_test_due = self._slots > 1 and is_consumers, False
        self._sizes: list[int] = []

    def enrol(self, slot_bytes: int) -> int:
        """Gives the new member's number."""
        self._sizes.append(slot_bytes)
        return len(self._sizes) - 1

    def as_producer(self, act: Callable[[], None]) -> None:
        """Of the strips' producers, the first serves the rings that they share."""
        builder = self._builder
        if self._copies < builder.strips:
            builder.branch(builder.apply("eq", builder.strip, 0), act)
        else:
            act()

    def _is_last(self, member: int) -> bool:
        return member == len(self._sizes) - 1

    def _next_slot(self, cursor: Cursor, member: int) -> tuple[SSAValue, SSAValue]:
        return cursor.take() if self._is_last(member) else cursor.peek()

    def claim(self, member: int) -> tuple[SSAValue, Mbarrier]:
        """The slot to fill, and the barrier that counts its bytes."""
        slot, phase = self._next_slot(self._filled, member)
        full = self.barriers.full(slot)
        if not member:
            self.barriers.await_empty(slot, phase)
            self._builder.insert(
                hardware.MbarrierOp("arrive_expect", full, self._builder.word(sum(self._sizes)))
            )
        return slot, full

    def acquire(self, member: int) -> SSAValue:
        builder, (slot, phase) = self._builder, self._next_slot(self._acquired, member)
        if not member:
            must_wait = builder.apply("not", self._is_next_full.get()) if self._runs_ahead else None
            builder.insert(hardware.MbarrierOp("wait", self.barriers.full(slot), phase, must_wait))
            self._is_next_full.set(builder.constant(False, bool_))
            self._held.set(builder.apply("add", self._held.get(), 1))
        self._is_test_due = self._runs_ahead and self._is_last(member)
        return slot

    def await_releases(self) -> None:
        """A block may not end while the other's arrivals are in flight, as they may be past a barrier."""
        for _ in range(self._slots):
            self.barriers.await_empty(*self._filled.take())

    def test_next_slot(self) -> None:
        """For a warp with time to spare. Even a wait that passes takes a trip to shared memory, which is slow
        while products read it."""
        if self._is_test_due:
            slot, phase = self._acquired.peek()
            self._is_next_full.set(
                self._builder.value(hardware.MbarrierTestOp(self.barriers.full(slot), phase))
            )
        self._is_test_due = False

    def release(self, keep: int) -> None:
        builder, held = self._builder, self._held.get()

        def arrive() -> None:
            self._held.set(builder.apply("sub", held, 1))
            empty = self.barriers.empty(self._released.take()[0])
            if self._role == "multiplier":
                builder.insert(tensor_memory.CommitOp(empty))
                return
            if self._role == "scaler":
                builder.instruction("fence_async_shared")
            builder.insert(simt.WarpBarrierOp())
            # Each lane tells the block of its number.
            lane = builder.apply("and", builder.thread, WARP_SIZE - 1)
            kind = "arrive_remote" if self.sharers > 1 else "arrive"
            builder.insert(hardware.MbarrierOp(kind, empty, lane, builder.apply("lt", lane, self.sharers)))

        builder.branch(builder.apply("gt", held, keep), arrive)
