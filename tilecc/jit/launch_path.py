"""The one way in for every call of a kernel or a planned function.

It finds the script that was made for arguments of the same metadata, and the parameters that were packed for
the same addresses. Whatever is new or unusual goes back to its caller, which alone refuses an argument.
"""

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol, TypeVar

from tilecc.core.dependencies import MISSING, mutable_part
from tilecc.core.limits import VECTOR_BYTES
from tilecc.core.recency import recent_entries
from tilecc.jit import environment
from tilecc.jit.launch_source import Source
from tilecc.jit.readers import TENSOR
from tilecc.jit.requests import token
from tilecc.jit.scripts import Packed, Script
from tilecc.jit.signature import Partitioned
from tilecc.jit.sites import Site, entered_queues
from tilecc.runtime.faults import host_errors
from tilecc.runtime.interop import describe
from tilecc.runtime.pytorch import pytorch
from tilecc.runtime.streams import entered_streams
from tilecc.runtime.tracing import tracing
from tilecc.runtime.work import recording

_MAX_ADDRESSES = 4096
_MAX_PER_KEY = 8
_MAX_TYPE_LISTS = 64
_Item = TypeVar("_Item")


class Caller(Protocol):
    _stream: Any
    _queue: Any
    """The `queue_of` that."""

    def _run(self, grid: Any, values: tuple[Any, ...]) -> tuple[Any, Script | None]:
        """Makes the call with every check. It gives the result, and a script if the call can be repeated."""


Enter = Callable[[Caller, Any, tuple[Any, ...]], Any]


def shared_names(script: Script) -> dict[str, Any]:
    names: dict[str, Any] = {
        "describe": describe,
        "entered": entered_streams.get,
        "entered_queues": entered_queues,
        **environment.NAMES,
        "host_errors": host_errors,
        "is_grad_enabled": getattr(sys.modules.get("torch"), "is_grad_enabled", bool),
        "recording": recording.get,
        "token": token,
        "tracing": tracing.get,
    }
    if TENSOR in script.readers.values():
        torch = pytorch().module
        names.update(
            address_of=torch.Tensor.data_ptr,
            start_of=torch.UntypedStorage.data_ptr,
            bump=pytorch().bump_versions,
        )
    return names


def _constant_token(value: Any) -> Any:
    """A key would keep the arrays in a tuple alive."""
    if mutable_part(value) is not MISSING:
        raise LookupError(value)
    return token(value)


class _Entry:
    """For the arguments of one list of types."""

    def __init__(self, script: Script, values: tuple[Any, ...], switch: Enter, allocates: bool) -> None:
        self._scripts_for: Callable[..., list[Script]] = recent_entries(_MAX_ADDRESSES, list)
        self._sites_at: Callable[..., list[Site]] = recent_entries(_MAX_ADDRESSES, list)
        self._source = Source(script, values, allocates)
        self._namespace: dict[str, Any] = shared_names(script) | {
            "switch": switch,
            "recall": self._recall,
            "learn": self._learn,
        }
        self._namespace |= {"sites_at": self._sites_at, "packings": recent_entries(_MAX_ADDRESSES, Packed)}
        if allocates:
            self._namespace["token"] = _constant_token
        self._source.define_key(self._namespace)
        self._key_of = self._namespace["key_of"]

    @cached_property
    def enter(self) -> Enter:
        """Written only once a call comes again."""
        self._source.define_entry(self._namespace)
        return self._namespace["enter"]  # type: ignore[no-any-return]

    def _scripts_like(self, metadata: tuple[Any, ...], addresses: tuple[int, ...]) -> list[Script]:
        """The latest for arrays that are aligned alike."""
        return self._scripts_for(*metadata, *[address % VECTOR_BYTES for address in addresses])

    def _recall(self, caller: Caller, grid: Any, values: tuple[Any, ...]) -> Site:
        metadata, addresses, tensors = self._key_of(grid, values)
        for script in (scripts := self._scripts_like(metadata, addresses)):
            if (
                script.guard(*tensors)
                and script.unchanged()
                and (not script.suits or script.suits(grid, values))
            ):
                script.spell_out()
                site = Site(script, caller._stream)
                _put_first(script, scripts)
                _put_first(site, self._sites_at(*metadata, *addresses, caller._queue, entered_queues()))
                return site
        raise LookupError("no script suits these arguments")

    def _learn(self, caller: Caller, grid: Any, values: tuple[Any, ...]) -> Any:
        result, script = caller._run(grid, values)
        if script is not None:
            self.remember(script, grid, values)
        return result

    def remember(self, script: Script, grid: Any, values: tuple[Any, ...]) -> None:
        _put_first(script, self._scripts_like(*self._key_of(grid, values)[:2]))


def _put_first(item: _Item, latest: list[_Item]) -> None:
    latest[:] = [item, *[each for each in latest if each is not item]][:_MAX_PER_KEY]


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
