"""Where a call runs: its script at some addresses, on the stream that is current or on a chosen one."""

from typing import Any

from tilecc.jit.scripts import Packed, Script
from tilecc.runtime.streams import (
    BorrowedStream,
    Stream,
    chosen_stream,
    costs_nothing_to_keep,
    entered_streams,
    queue_of,
)


def entered_queues() -> tuple[Any, ...]:
    return tuple(map(queue_of, entered_streams.get()))


class Site:
    __slots__ = ("_follows_current", "current", "is_plain", "kept", "packed", "script")

    def __init__(self, script: Script, asked: Any) -> None:
        self.script, self.current = script, script.current_stream()
        chosen = chosen_stream(asked, script.gpu)
        self._follows_current = chosen is None or (
            isinstance(chosen, BorrowedStream) and chosen.handle == self.current
        )
        is_kept = not self._follows_current and costs_nothing_to_keep(asked) and script.has_tensors_alone
        self.kept = chosen if is_kept else None
        self.is_plain = is_kept or (self._follows_current and not (script.has_own_arrays and self.current))
        """A call need not look at its stream: a capture would have no array of tilecc's to keep."""
        self.packed = Packed()
        """If no scalar and no new array varies from call to call."""

    def stream_for(self, asked: Any) -> tuple[Stream | None, bool]:
        """The chosen stream, if any, and whether the one that the call runs on is being captured."""
        if self._follows_current:
            return None, self.script.is_capturing(self.current)
        chosen: Any = asked if type(asked) is Stream else chosen_stream(asked, self.script.gpu)
        return chosen, chosen.is_foreign and chosen.is_captured()
