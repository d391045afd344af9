"""Launches on PyTorch tensors in a few microseconds.

Each kernel gets one generated function. It reads the tensors' metadata, and finds under it a launch that
has been checked and packed before. Whatever is new or unusual goes the general way.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from tilecc.core.definition import ArrayParameter, ConstParameter, ScalarParameter
from tilecc.core.dependencies import Dependencies
from tilecc.jit.bound import Bound
from tilecc.jit.recent import SETTINGS, read_setting
from tilecc.jit.requests import token
from tilecc.jit.signature import Signature, may_be_absent
from tilecc.runtime.parameters import Parameters
from tilecc.runtime.programs import GpuPlan
from tilecc.runtime.pytorch import missing_memory, pytorch
from tilecc.runtime.streams import BorrowedStream, Launch, entered_streams
from tilecc.runtime.work import recording

MAX_PLANS = 512
_MAX_CALLS = 256

General = Callable[[Any, tuple[Any, ...]], Launch]
"""Launches a grid and the parameters' values the general way."""
Binding = Callable[[Any, tuple[Any, ...]], tuple[Launch, Bound]]
"""The same, and gives what it bound."""


def is_eligible(bound: Bound) -> bool:
    records, arguments = bound.request.records, bound.request.arguments
    return bool(bound.is_direct and records) and all(
        record.framework == "torch" and type(arguments[name]) in pytorch().plain_types
        for name, record in records.items()
    )


class _Call(NamedTuple):
    launch: Callable[[], tuple[Any]]
    handle: Launch
    known: list[Callable[[], Any]]
    """Weak references to the tensors that PyTorch's allocator has been told are used on this stream."""
    parameters: Parameters


def _nothing() -> None:
    return None


class _TorchPlan:
    def __init__(self, bound: Bound) -> None:
        assert isinstance(bound.plan, GpuPlan)
        self.plan, gpu = bound.plan, bound.plan.gpu
        self.ordinal, self.fault, self.unchanged = gpu.ordinal, gpu.faults.state, bound.unchanged
        self.calls: dict[Hashable, _Call] = {}
        self._layouts = [record.layout for record in bound.request.records.values()]
        self._streams: dict[int, tuple[Any, Launch]] = {}

    def pack(
        self, key: Hashable, stream: int, tensors: Sequence[Any], scalars: tuple[Any, ...]
    ) -> _Call | None:
        present = [tensor for tensor in tensors if tensor is not None]
        pointers = tuple([tensor.data_ptr() for tensor in present])
        if 0 in pointers or any(map(missing_memory, present, pointers, self._layouts)):
            return None
        gpu, parameters = self.plan.gpu, self.plan.pack(pointers, scalars)
        launch = self.plan.launcher(parameters, stream)
        if stream not in self._streams:
            theirs = pytorch().current_stream(self.ordinal, stream)
            self._streams[stream] = theirs, Launch(BorrowedStream(gpu, stream))
        if len(self.calls) >= _MAX_CALLS:
            self.calls.clear()
        guarded = launch if gpu.driver.gpu_count == 1 else lambda: self._in_context(launch)
        call = self.calls[key] = _Call(
            guarded, self._streams[stream][1], [_nothing] * len(tensors), parameters
        )
        return call

    def _in_context(self, launch: Callable[[], tuple[Any]]) -> tuple[Any]:
        with self.plan.gpu:
            return launch()

    def adopt(self, call: _Call, stream: int, tensors: Sequence[Any]) -> bool:
        """Has PyTorch's allocator keep the tensors' memory until the stream is done with it, if it can."""
        known, owns_memory = call.known, pytorch().owns_memory
        for position, tensor in enumerate(tensors):
            if known[position]() is not tensor:
                if not owns_memory(tensor):
                    return False
                tensor.record_stream(self._streams[stream][0])
                known[position] = weakref.ref(tensor)
        return True


def _shared_names() -> dict[str, Any]:
    torch = pytorch()
    return {
        "_tc_stream": torch.raw_stream,
        "_tc_bump": torch.bump_versions,
        "_tc_recording": recording.get,
        "_tc_entered": entered_streams.get,
        "_tc_failure": Exception,
    }


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(item + ', ' for item in items)})"


def _metadata(parameter: ArrayParameter) -> str:
    name = parameter.name
    reads = (
        f"{name}.shape, {name}.stride(), {name}.dtype, {name}.get_device(), {name}.is_neg(), "
        f"(_tc_at_{name} := {name}.data_ptr()) & 15"
    )
    return f"(_tc_at_{name} := None) if {name} is None else ({reads})" if may_be_absent(parameter) else reads


def _token(parameter: ScalarParameter | ConstParameter) -> str:
    """Integers, and floats but for the two zeros, stand for themselves."""
    name = parameter.name
    plain = f"_tc_type({name}) is _tc_int"
    if isinstance(parameter, ScalarParameter):  # Its type is part of the plan's key.
        plain += f" or _tc_type({name}) is _tc_float and {name}"
    return f"{name} if {plain} else _tc_token({name})"


def generate_launch(signature: Signature, general: General, binding: Binding) -> Callable[..., Launch]:
    """A function of the grid and then the kernel's arguments."""
    plans: dict[Hashable, _TorchPlan] = {}

    def learn(key: Hashable, grid: Any, values: tuple[Any, ...]) -> Launch:
        launch, bound = binding(grid, values)
        if key is not None and is_eligible(bound):
            if len(plans) >= MAX_PLANS:
                plans.clear()
            plans[key] = _TorchPlan(bound)
        return launch

    namespace = _shared_names() | {
        "_tc_general": general,
        "_tc_learn": learn,
        "_tc_plan_for": plans.get,
        "_tc_tensors": pytorch().plain_types,
        "_tc_type": type,
        "_tc_int": int,
        "_tc_float": float,
        "_tc_token": token,
        "_tc_setting": read_setting,
    }
    return signature.generate(["_tc_grid"], _launch_body(signature), namespace)


def _launch_body(signature: Signature) -> list[str]:
    arrays, scalars = signature.arrays, signature.scalars
    values, tensors = _tuple(signature.names), _tuple([array.name for array in arrays])
    are_tensors = " and ".join(
        f"(_tc_type({each.name}) in _tc_tensors{f' or {each.name} is None' * may_be_absent(each)})"
        for each in arrays
    )
    settings = [f"_tc_setting({name!r})" for name in SETTINGS]
    plan_key = ["_tc_grid", *settings, *map(_metadata, arrays), *map(_token, signature.constants)]
    plan_key += [f"_tc_type({scalar.name})" for scalar in scalars]
    call_key = ["_tc_on", *(f"_tc_at_{array.name}" for array in arrays), *map(_token, scalars)]
    are_known = " and ".join(f"_tc_known[{index}]() is {array.name}" for index, array in enumerate(arrays))
    written = [array for array in arrays if array.ownership != "tensor"]
    general = f"return _tc_general(_tc_grid, {values})"
    return [
        f"if not ({are_tensors}) or _tc_recording() is not None or _tc_entered(): {general}",
        "try:",
        f"    _tc_plan = _tc_plan_for(_tc_key := {_tuple(plan_key)})",
        "except _tc_failure:",
        "    _tc_plan = _tc_key = None",
        "if _tc_plan is None or _tc_plan.fault.value or not _tc_plan.unchanged():",
        f"    return _tc_learn(_tc_key, _tc_grid, {values})",
        "_tc_on = _tc_stream(_tc_plan.ordinal)",
        f"_tc_call = _tc_plan.calls.get(_tc_key := {_tuple(call_key)})",
        "if _tc_call is None:",
        f"    _tc_call = _tc_plan.pack(_tc_key, _tc_on, {tensors}, {_tuple([s.name for s in scalars])})",
        f"    if _tc_call is None: {general}",
        "_tc_launch, _tc_handle, _tc_known, _tc_parameters = _tc_call",
        f"if not ({are_known} or _tc_plan.adopt(_tc_call, _tc_on, {tensors})): {general}",
        # A launch fails here on a thread that has no context yet. The general way sets one, or says why not.
        f"if _tc_launch()[0]: {general}",
        *(f"if {array.name} is not None: _tc_bump(({array.name},))" for array in written),
        "return _tc_handle",
    ]


def _unchanged_guard(unchanged: Callable[[], bool], namespace: dict[str, Any]) -> str:
    """Spells out the usual case of `unchanged()`, which saves a frame and a loop."""
    if not isinstance(dependencies := getattr(unchanged, "__self__", None), Dependencies):
        return "unchanged()"
    same = []
    for index, (read, value) in enumerate(dependencies.watched):
        namespace |= {f"read{index}": read, f"value{index}": value}
        same.append(f"read{index}() is value{index}")
    return f"({' and '.join(same) or True} or unchanged())"


def generate_repeat(bound: Bound, otherwise: Callable[[], Launch]) -> Callable[[], Launch] | None:
    """Repeats an eligible launch while its tensors and stream stay as they are now."""
    plan, request = _TorchPlan(bound), bound.request
    tensors = [request.arguments[name] for name in request.records]
    stream = pytorch().raw_stream(plan.ordinal)
    call = plan.pack(None, stream, tensors, request.scalars)
    if call is None or not plan.adopt(call, stream, tensors):
        return None
    namespace: dict[str, Any] = _shared_names()
    namespace |= {"call": call, "launch": call.launch, "handle": call.handle}
    namespace |= {"fault": plan.fault, "unchanged": plan.unchanged, "otherwise": otherwise}
    namespace["written"] = tuple(request.arguments[name] for name in request.writable)
    guards = [f"_tc_stream({plan.ordinal}) == {stream}", "not fault.value"]
    guards.append(_unchanged_guard(plan.unchanged, namespace))
    guards += ["_tc_recording() is None", "not _tc_entered()"]
    for index, (tensor, record) in enumerate(zip(tensors, request.records.values(), strict=True)):
        name = f"tensor{index}"
        namespace |= {name: tensor, f"{name}_at": tensor.data_ptr, f"{name}_is_dense": tensor.is_contiguous}
        namespace[f"{name}_dtype"] = tensor.dtype
        guards += [f"{name}_at() == {record.pointer}", f"{name}.shape == {record.layout.shape}"]
        guards.append(f"{name}.dtype is {name}_dtype")
        # Where every extent is above 1, being contiguous fixes the strides, and is cheaper to ask.
        is_dense = tensor.is_contiguous() and all(extent > 1 for extent in record.layout.shape)
        guards.append(f"{name}_is_dense()" if is_dense else f"{name}.stride() == {record.layout.strides}")
    lines = [
        "def repeat():",
        f"    if {' and '.join(guards)} and not launch()[0]:",
        "        _tc_bump(written)",
        "        return handle",
        "    return otherwise()",
    ]
    exec(compile("\n".join(lines), f"<prepared {request.signature.name}>", "exec"), namespace)
    repeat: Callable[[], Launch] = namespace.pop("repeat")
    return repeat
