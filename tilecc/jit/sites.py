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
    __slots__ = ("_follows_current", "_kept", "current", "is_plain", "packed", "script")

    def __init__(self, script: Script, asked: Any) -> None:
        self.script, self.current = script, script.current_stream()
        chosen = chosen_stream(asked, script.gpu)
        current = queue_of(BorrowedStream(script.gpu, self.current))
        self._follows_current = queue_of(chosen) in (None, current)
        self._kept = chosen if isinstance(chosen, BorrowedStream) and costs_nothing_to_keep(asked) else None
        self.is_plain = self._follows_current and not (script.has_own_arrays and self.current)
        """No stream is chosen, and a capture would have no array of tilecc's to keep."""
        self.packed = Packed()
        """If no scalar and no new array varies from call to call."""

    def stream_for(self, asked: Any) -> tuple[Stream | None, bool]:
        """The chosen stream, if any, and whether the one that the call runs on is being captured."""
        script = self.script
        if self._follows_current:
            return None, script.is_capturing(self.current)
        if (kept := self._kept) is not None and kept.owner is asked:
            return kept, script.is_capturing(kept.handle)
        chosen = chosen_stream(asked, script.gpu)
        return chosen, chosen is not None and chosen.is_captured()
