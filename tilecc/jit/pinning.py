"""A prepared launch: a kernel's script, pinned to its arguments so that nothing is looked up."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tilecc.jit.inlining import call_of, condition_of, name_for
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
    chosen, current, packed = chosen_stream(stream, script.gpu), script.current_stream(), Packed()
    script.pack(packed, arrays, [each.pointer for each in records], scalars, current, chosen)
    tensors = {n: arrays[n] for n, reader in enumerate(readers) if reader is TENSOR}
    if BORROWED in readers or not all(map(partial(script.adopt, packed), tensors, tensors.values())):
        return afresh
    namespace = shared_names(script)
    namespace.update(script=script, packed=packed, on=packed.stream, afresh=afresh, fault=script.fault)
    namespace.update(written=script.written_tensors((*arrays,)), chosen=chosen)
    namespace |= {f"record{n}": records[n] for n, reader in enumerate(readers) if reader is OWN}
    spell, name = partial(call_of, namespace=namespace), partial(name_for, namespace=namespace)
    conditions = [
        f"{spell(script.current_stream)} == {name(current)}",
        condition_of(script.unchanged, namespace),
    ]
    conditions += [spell(partial(script.guard, *tensors.values()))] * bool(tensors)
    for n, tensor in tensors.items():
        # The tensor still points into its storage, which has not moved or shrunk.
        (storage, start, needed), address = packed.adopted[n], records[n].pointer
        conditions += [
            f"{spell(tensor.data_ptr)} == {name(address)}",
            f"{spell(storage().data_ptr)} == {name(start)}",
            f"len({name(storage())}) >= {name(needed)}",
        ]
    handle = packed.handle if chosen is None else Launch(chosen)
    if script.has_own_arrays or chosen is not None:
        conditions.append(f"not {spell(handle.stream.is_captured)}")
    result = name(handle) if packed.retention is None else "packed.launched_on(chosen)"
    Source(script, values).define_repeat(namespace, conditions, spell(packed.enqueue), result)
    repeat: Repeat = namespace.pop("repeat")
    return repeat
