"""A prepared launch: a kernel's script, pinned to its arguments so that nothing is looked up."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tilecc.core.dependencies import Dependencies
from tilecc.jit.launch_path import shared_names
from tilecc.jit.launch_source import Source
from tilecc.jit.readers import BORROWED, OWN, TENSOR, unpartitioned
from tilecc.jit.scripts import Packed, Script
from tilecc.runtime.interop import describe
from tilecc.runtime.streams import Launch, chosen_stream

Repeat = Callable[[], Launch]


def pinned(script: Script, values: tuple[Any, ...], stream: Any, afresh: Repeat) -> Repeat:
    """It calls `afresh` whenever anything has changed."""
    readers, arrays = list(script.readers.values()), [unpartitioned(values[at]) for at in script.readers]
    records, scalars = list(map(describe, arrays)), tuple(values[at] for at in script.scalars)
    chosen = chosen_stream(stream, script.gpu)
    packed = Packed()
    script.pack(packed, arrays, [each.pointer for each in records], scalars, script.current_stream(), chosen)
    tensors = {n: arrays[n] for n, reader in enumerate(readers) if reader is TENSOR}
    if BORROWED in readers or not all(map(partial(script.adopt, packed), tensors, tensors.values())):
        return afresh
    namespace = shared_names(script)
    namespace.update(script=script, packed=packed, enqueue=packed.enqueue, on=packed.stream, afresh=afresh)
    namespace.update(fault=script.fault, current_stream=script.current_stream)
    namespace.update(
        guard=partial(script.guard, *tensors.values()), written=script.written_tensors((*arrays,))
    )
    namespace["handle"] = packed.handle if chosen is None else Launch(chosen)
    namespace |= {f"record{n}": records[n] for n, reader in enumerate(readers) if reader is OWN}
    conditions = [_spelt_out(script.unchanged, namespace), *["guard()"] * bool(tensors)]
    for n, tensor in tensors.items():
        # The storage has not moved or shrunk, and the tensor still points there.
        _, pointer, storage, needed_bytes = records[n].owner
        namespace |= {f"at{n}": tensor.data_ptr, f"start{n}": storage.data_ptr, f"storage{n}": storage}
        namespace |= {f"address{n}": pointer, f"base{n}": storage.data_ptr(), f"needed{n}": needed_bytes}
        conditions += [
            f"at{n}() == address{n}",
            f"start{n}() == base{n}",
            f"storage{n}.nbytes() >= needed{n}",
        ]
    if script.has_own_arrays or chosen is not None:
        conditions.append("not handle.stream.is_captured()")
    Source(script, values).define_repeat(namespace, conditions)
    repeat: Repeat = namespace.pop("repeat")
    return repeat


def _spelt_out(unchanged: Callable[[], bool], namespace: dict[str, Any]) -> str:
    """The usual case of `unchanged()`, with no frame and no loop."""
    if not isinstance(dependencies := getattr(unchanged, "__self__", None), Dependencies):
        return "script.unchanged()"
    same = []
    for n, (read, value) in enumerate(dependencies.watched):
        namespace |= {f"read{n}": read, f"captured{n}": value}
        same.append(f"read{n}() is captured{n}")
    return f"({' and '.join(same) or True} or script.unchanged())"
