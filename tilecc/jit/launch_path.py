"""The one way in for every call of a kernel or a planned function.

It finds the script that was made for arguments of the same metadata, and the parameters that were packed for
the same addresses. Whatever is new or unusual goes back to its caller, which alone refuses an argument.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any, Protocol

from tilecc.core.dependencies import MISSING, mutable_part
from tilecc.core.limits import VECTOR_BYTES
from tilecc.core.recency import recent_entries
from tilecc.jit.launch_source import Source
from tilecc.jit.readers import TENSOR
from tilecc.jit.requests import token
from tilecc.jit.scripts import Packed, Script
from tilecc.jit.signature import Partitioned
from tilecc.runtime.faults import host_errors
from tilecc.runtime.interop import describe
from tilecc.runtime.pytorch import pytorch
from tilecc.runtime.streams import Launch, as_stream, entered_stream, entered_streams
from tilecc.runtime.tracing import tracing
from tilecc.runtime.work import recording

_MAX_ADDRESSES = 4096
_MAX_SCRIPTS_PER_KEY = 8
_MAX_TYPE_LISTS = 64

# It sees every change to `os.environ`, in a tenth of the time.
_getenv = ctypes.PyDLL("ucrtbase" if os.name == "nt" else None).getenv
_getenv.restype = ctypes.c_char_p


class Caller(Protocol):
    _stream: Any
    _foreign_handle: int | None
    """Of `_stream`, if that is another library's."""

    def _run(self, grid: Any, values: tuple[Any, ...]) -> tuple[Any, Script | None]:
        """Makes the call with every check. It gives the result, and a script if the call can be repeated."""


Enter = Callable[[Caller, Any, tuple[Any, ...]], Any]


def shared_names(script: Script) -> dict[str, Any]:
    names: dict[str, Any] = {
        "Launch": Launch,
        "as_stream": as_stream,
        "describe": describe,
        "entered": entered_streams.get,
        "entered_stream": entered_stream,
        "getenv": _getenv,
        "host_errors": host_errors,
        "is_grad_enabled": getattr(sys.modules.get("torch"), "is_grad_enabled", bool),
        "recording": recording.get,
        "token": token,
        "tracing": tracing.get,
    }
    return names | ({"bump": pytorch().bump_versions} if TENSOR in script.readers.values() else {})


def _constant_token(value: Any) -> Any:
    """A key would keep the arrays in a tuple alive."""
    if mutable_part(value) is not MISSING:
        raise LookupError(value)
    return token(value)


class _Entry:
    """For the arguments of one list of types."""

    def __init__(self, script: Script, values: tuple[Any, ...], switch: Enter, allocates: bool) -> None:
        self._scripts_at: Callable[..., list[Script]] = recent_entries(_MAX_ADDRESSES, list)
        namespace: dict[str, Any] = shared_names(script) | {
            "switch": switch,
            "recall": self._recall,
            "learn": self._learn,
        }
        namespace |= {"scripts_at": self._scripts_at, "packings": recent_entries(_MAX_ADDRESSES, Packed)}
        if allocates:
            namespace["token"] = _constant_token
        Source(script, values).define_entry(namespace, allocates)
        self.enter: Enter = namespace["enter"]
        self._key_of = namespace["key_of"]

    def _lists(self, grid: Any, values: tuple[Any, ...]) -> tuple[list[Script], list[Script], Any]:
        """The latest scripts at these addresses, and those at any that are aligned alike; and the tensors."""
        metadata, addresses, tensors = self._key_of(grid, values)
        alignments = [address % VECTOR_BYTES for address in addresses]
        return self._scripts_at(*metadata, *addresses), self._scripts_at(*metadata, *alignments), tensors

    def _recall(self, grid: Any, values: tuple[Any, ...]) -> Script | None:
        here, anywhere, tensors = self._lists(grid, values)
        for script in anywhere:
            if (
                script.guard(*tensors)
                and script.unchanged()
                and (not script.suits or script.suits(grid, values))
            ):
                _put_first(script, here, anywhere)
                return script
        return None

    def _learn(self, caller: Caller, grid: Any, values: tuple[Any, ...]) -> Any:
        result, script = caller._run(grid, values)
        if script is not None:
            self.remember(script, grid, values)
        return result

    def remember(self, script: Script, grid: Any, values: tuple[Any, ...]) -> None:
        _put_first(script, *self._lists(grid, values)[:2])


def _put_first(script: Script, *lists: list[Script]) -> None:
    for scripts in lists:
        scripts[:] = [script, *[each for each in scripts if each is not script]][:_MAX_SCRIPTS_PER_KEY]


class LaunchPath:
    def __init__(self, allocates: bool = False) -> None:
        self._allocates = allocates
        self._entries: Callable[..., list[_Entry]] = recent_entries(_MAX_TYPE_LISTS, list)
        self.enter: Enter = self._switch
        """That for the types of the latest call."""

    def _switch(self, caller: Caller, grid: Any, values: tuple[Any, ...]) -> Any:
        kinds = [(type(each.array),) if type(each) is Partitioned else type(each) for each in values]
        if known := self._entries(*kinds):
            self.enter = enter = known[0].enter
            return enter(caller, grid, values)
        result, script = caller._run(grid, values)
        if script is not None:
            known.append(_Entry(script, values, self._switch, self._allocates))
            known[0].remember(script, grid, values)
        return result
