"""The functions that the frontend implements itself, by the Python object that names them."""

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tilecc.compiler.frontend.context import Handler
from tilecc.core.definition import Track
from tilecc.core.language.stubs import is_stub


@dataclass(frozen=True)
class Intrinsic:
    target: Any
    handler: Callable[..., Any]
    """Takes the context and then the arguments, with the defaults that the target declares."""
    track: Track | None
    own_signature: bool
    takes_syntax: bool
    """The handler takes the call's syntax, and evaluates the arguments itself."""

    @cached_property
    def signature(self) -> inspect.Signature:
        if is_stub(self.target) and not self.own_signature:
            return inspect.signature(self.target)
        return inspect.Signature(list(inspect.signature(self.handler).parameters.values())[1:])

    @property
    def name(self) -> str:
        name = getattr(self.target, "__name__", str(self.target))
        module = (getattr(self.target, "__module__", None) or "").rpartition(".")[2]
        prefixes = {"common": "tc.", "tile": "tile.", "simt": "simt.", "math": "math."}
        return prefixes.get(module, "") + name


INTRINSICS: dict[Any, Intrinsic] = {}


def intrinsic_for(callee: Any) -> Intrinsic | None:
    return INTRINSICS.get(callee) if isinstance(callee, Hashable) else None


def intrinsic(
    *targets: Any, track: Track | None = None, own_signature: bool = False, takes_syntax: bool = False
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        for target in targets:
            INTRINSICS[target] = Intrinsic(target, handler, track, own_signature, takes_syntax)
        return handler

    return register
