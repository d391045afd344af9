"""Source spans as xDSL locations, in a form that prints and parses back."""

import os
from functools import lru_cache
from urllib.parse import quote, unquote_to_bytes

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Operation

from tilecc.core.diagnostics import Span


@lru_cache(maxsize=4096)
def location_of(span: Span | None) -> LocationAttr:
    """A span is the fusion of its two ends."""
    if span is None:
        return UnknownLoc()
    # xDSL cannot parse a file name that is not ASCII.
    file = quote(os.fsencode(span.file), safe="/ <>:")
    ends = [
        FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))
        for line, column in ((span.line, span.column), (span.end_line, span.end_column))
    ]
    here = FusedLoc(ArrayAttr(ends), NoneAttr())
    return CallSiteLoc(here, location_of(span.caller)) if span.caller else here


def span_of(op: Operation) -> Span | None:
    return _span(op.location)


def _span(location: Attribute, caller: Span | None = None) -> Span | None:
    if isinstance(location, CallSiteLoc):
        return _span(location.callee, _span(location.caller))
    ends = location.locations if isinstance(location, FusedLoc) else ArrayAttr([location])
    places = [end for end in ends if isinstance(end, FileLineColLoc)] if isinstance(ends, ArrayAttr) else []
    if not places:
        return None
    start, end = places[0], places[-1]
    return Span(
        os.fsdecode(unquote_to_bytes(start.filename.data)),
        start.line.data,
        start.column.data,
        end.line.data,
        end.column.data,
        caller,
    )
