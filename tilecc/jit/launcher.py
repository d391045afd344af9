"""What JIT-compiled, tuned and bundled kernels share: being called."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Any, Self
from weakref import WeakValueDictionary

from tilecc.core.definition import REQUIRED, Lengths
from tilecc.core.errors import ContractError
from tilecc.core.recency import recent_entries
from tilecc.jit.artifacts import Artifact
from tilecc.jit.bound import Bound
from tilecc.jit.checked import unchecked, with_checks
from tilecc.jit.launch_path import LaunchPath
from tilecc.jit.pinning import pinned
from tilecc.jit.readers import unpartitioned
from tilecc.jit.requests import Request, resolve_grid
from tilecc.jit.scripts import Script
from tilecc.jit.signature import Signature
from tilecc.jit.tuples import Unpacked
from tilecc.jit.variants import checks_claims
from tilecc.runtime import staging
from tilecc.runtime.contract import Contract, converted_scalars
from tilecc.runtime.devices import DeviceKind, Gpu, choose_device, simulated_arch
from tilecc.runtime.gradients import warn_if_cut
from tilecc.runtime.grids import read_grid
from tilecc.runtime.programs import Plan
from tilecc.runtime.pytorch import is_in_dynamo, is_traced
from tilecc.runtime.streams import Launch, Stream, costs_nothing_to_keep, queue_of

Grid = int | tuple[int, ...] | Callable[[dict[str, Any]], int | tuple[int, ...]]

_MAX_PLANS = 512
_by_name: "WeakValueDictionary[str, Launcher]" = WeakValueDictionary()
_numbers = count()


def launcher_named(name_in_graphs: str) -> "Launcher":
    return _by_name[name_in_graphs]


class Launcher(ABC):
    # A copy on a stream has these for itself, and shares the `__dict__`.
    __slots__ = ("__dict__", "__weakref__", "_home", "_queue", "_stream", "name_in_graphs")
    _scratch: Mapping[str, Callable[[dict[str, Any]], Any]] = {}
    """What makes each array that callers leave out."""

    def __init__(self, device: str | None = None, stream: Any = None) -> None:
        if device is not None:
            choose_device(device)
        self._device, self._stream = device, stream
        self._queue = queue_of(stream)
        self._plans: Callable[..., list[tuple[Plan, Callable[[], bool]]]] = recent_entries(_MAX_PLANS, list)
        self._path = LaunchPath()
        self._arity = -1
        """So many arguments by position are the parameters' values as they stand. `signature` sets it."""
        self._home: Self | None = None
        """If it is a copy on a stream: the kernel that it copies."""
        self._last_on_stream: Self | None = None
        self._by_lengths: dict[Hashable, Launcher] = {}
        self.name_in_graphs = f"kernel {next(_numbers)}" if stream is None else ""
        """`torch.compile` can hand a string, but no kernel, to code that it does not trace."""
        if stream is None:
            _by_name[self.name_in_graphs] = self

    @cached_property
    def signature(self) -> Signature:
        signature = self._read_signature()
        self._arity = -1 if signature.keyword_only else len(signature.parameters)
        return signature

    @abstractmethod
    def _read_signature(self) -> Signature: ...

    @abstractmethod
    def _artifact_for(
        self, request: Request, device: DeviceKind, gpu: Gpu | None, arch: str
    ) -> tuple[Artifact, Callable[[], bool]]:
        """What to run, and a test of whether it is still the right thing to run."""

    @abstractmethod
    def _taking_items(self, lengths: Lengths) -> "Launcher":
        """This kernel with its items in place of each tuple, on no stream of its own."""

    @abstractmethod
    def options(self, *, stream: Any = None) -> "Launcher": ...

    def _on_stream(self, stream: Any) -> Self:
        """Shares all that has been checked, so that choosing a stream for each call costs little."""
        if (kernel := self._last_on_stream) is not None and kernel._stream is stream:
            return kernel
        kernel = object.__new__(type(self))
        kernel.__dict__, kernel._home, kernel.name_in_graphs = self.__dict__, self._home or self, ""
        kernel._stream, kernel._queue = stream, queue_of(stream)
        if type(stream) is not Stream and costs_nothing_to_keep(stream):
            self._last_on_stream = kernel
        return kernel

    def _traced(self) -> Any:
        from tilecc.torch.launches import TracedKernel

        return TracedKernel(self, {})

    def _defaults(self) -> list[dict[str, Any]]:
        """For each config, the values of the parameters that need not be given."""
        return [
            {each.name: each.default for each in self.signature.parameters if each.default is not REQUIRED}
        ]

    def _for_lengths(self, lengths: Lengths) -> "Launcher":
        if (kernel := self._by_lengths.get(key := (self._device, *lengths.items()))) is None:
            kernel = self._by_lengths[key] = self._taking_items(lengths)
        return kernel

    def _unpacked(self, values: tuple[Any, ...]) -> "tuple[Launcher, tuple[Any, ...]]":
        """The kernel that takes these arguments with no tuple among them, and what it is to be given."""
        signature = self.signature
        if not signature.has_tuples:
            return self, values
        found = Unpacked(signature.name, signature.parameters, signature.named(values).values())
        kernel = self._for_lengths(found.lengths)
        return kernel if self._stream is None else kernel.options(stream=self._stream), tuple(found.values)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Launch:
        """Checks the arguments and enqueues the kernel. Its partitions, or its domain, give the grid."""
        if is_in_dynamo():
            return self._traced()(*args, **kwargs)  # type: ignore[no-any-return]
        if kwargs or len(args) != self._arity:
            args = self.signature.bind(args, kwargs)
        enter = self._path.enter  # Python is slower to call an attribute that is no method.
        return enter(self, None, args)  # type: ignore[no-any-return]

    def __getitem__(self, grid: Grid) -> "GridLauncher":
        """The kernel with a grid: an int, a tuple, or a function of a dict of the arguments."""
        if is_in_dynamo() or (type(grid) is not int and is_traced()):
            return self._traced()[grid]  # type: ignore[no-any-return]
        return GridLauncher(self, grid)

    __iter__ = None

    def __copy__(self) -> Self:
        """As a function is, a kernel is its own copy."""
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def prepare(self, /, *args: Any, **kwargs: Any) -> Callable[[], Launch]:
        """Checks the arguments once, and gives a function that launches on them and keeps them alive.

        If a tensor is resized or re-pointed later, the next launch is checked afresh.
        """
        return self._prepare(None, self.signature.bind(args, kwargs))

    def max_grid(self, /, *args: Any, **kwargs: Any) -> int:
        """The most blocks that the device holds at once for this call: the limit of a grid with a barrier."""
        kernel, values = self._unpacked(self.signature.bind(args, kwargs))
        return kernel._max_grid(kernel._checked(None, values)[1])

    def _max_grid(self, values: tuple[Any, ...]) -> int:
        request, name = Request.of(self.signature, values, None), self.signature.name
        device, gpu = staging.place(name, request.records, self._device, self._stream)
        records = request.records | staging.make_twins(name, request.records, request.writable, gpu)
        arch = simulated_arch() if gpu is None else gpu.arch
        program = self._artifact_for(replace(request, records=records), device, gpu, arch)[0].program(gpu)
        layouts = {name: record.layout for name, record in records.items()}
        scalars = converted_scalars(program.manifest, request.scalars)
        return program.resident_blocks(program.shared_bytes(layouts, scalars))

    def _report(self, grid: Any, values: tuple[Any, ...]) -> str:
        raise ContractError(
            f"`{self.signature.name}` has no source to report on; ask the kernel it was built from"
        )

    def _prepare(self, grid: Any, given: tuple[Any, ...]) -> Callable[[], Launch]:
        kernel, values = self._unpacked(given)

        def afresh() -> Launch:
            if not callable(grid):
                return kernel._path.enter(kernel, grid, values)  # type: ignore[no-any-return]
            arguments = kernel.signature.as_python.named(values)
            return (kernel if grid is None else kernel[grid])(**arguments)

        kernel._mind_gradients(values)
        script = kernel._bind(*kernel._checked(grid, values)).script()
        if script is None or unchecked(kernel.signature, values):
            return afresh
        return pinned(script, values, kernel._stream, afresh)

    def _run(self, grid: Any, values: tuple[Any, ...]) -> tuple[Launch, Script | None]:
        if is_traced():
            return self._traced()[grid](**self._given(values)), None
        if self.signature.has_tuples:
            kernel, values = self._unpacked(values)
            return (kernel if grid is None else kernel[grid])(*values), None
        if unchecked(self.signature, values):
            return self._path.enter(self, *self._checked(grid, values)), None
        self._mind_gradients(values)
        bound = self._bind(grid, values)
        return bound.work.submit(), bound.script()

    def _given(self, values: tuple[Any, ...]) -> dict[str, Any]:
        pairs = zip(self.signature.parameters, values, strict=True)
        return {each.name: value for each, value in pairs if value is not each.default}

    def _mind_gradients(self, values: tuple[Any, ...]) -> None:
        if "torch" in sys.modules:
            arrays = [*map(unpartitioned, values)]
            warn_if_cut(self.signature.name, arrays, map(arrays.__getitem__, self.signature.written))

    def _checked(self, grid: Any, values: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
        """Checks each plain array that is given for an `Offsets` or a `Distinct`, and passes its copy."""
        if not (plain := unchecked(self.signature, values)):
            return grid, values
        records = Request.of(self.signature, values, None).records
        originals = {parameter.name: values[at] for at, parameter in plain.items()}
        on_originals = (lambda arguments: grid(arguments | originals)) if callable(grid) else grid
        return on_originals, with_checks(self.signature, values, records, self._device, self._stream)

    def _resolve_grid(self, grid: Any, values: tuple[Any, ...]) -> Any:
        """A grid that is given as a function, as sizes if they can be known before the launch is bound."""
        return (
            grid
            if self.signature.has_tuples
            else resolve_grid(self.signature, grid, self.signature.named(values))
        )

    def _bind(self, grid: Any, values: tuple[Any, ...]) -> Bound:
        assert not unchecked(self.signature, values)
        request = Request.of(self.signature, values, grid)
        name, originals = self.signature.name, request.records
        device, gpu = staging.place(name, originals, self._device, self._stream)
        if twins := staging.make_twins(name, originals, request.writable, gpu):
            request = replace(request, records=originals | twins)
        plan, unchanged = self._plan(request, device, gpu)
        work = plan.work(list(request.records.values()), request.scalars, self._stream, unchanged)
        if twins:
            work = staging.waiting(work, originals, twins, request.writable)
        return Bound(request, plan, work)

    def _plan(self, request: Request, device: DeviceKind, gpu: Gpu | None) -> tuple[Plan, Callable[[], bool]]:
        arch = simulated_arch() if gpu is None else gpu.arch
        known = self._plans(device, gpu, arch, checks_claims(device), *request.key())
        for plan, unchanged in known:
            if unchanged():
                return plan, unchanged
        artifact, unchanged = self._artifact_for(request, device, gpu, arch)
        layouts = {name: record.layout for name, record in request.records.items()}
        contract = Contract(artifact.manifest, layouts, request.launch_grid(), request.folded)
        known[:] = [found := (artifact.program(gpu).plan(contract), unchanged)]
        return found


class GridLauncher:
    """`kernel[grid]`."""

    __slots__ = ("_grid", "_kernel")

    def __init__(self, kernel: Launcher, grid: Any) -> None:
        # Launches are remembered by their grid, so it may not stay a list or a tensor, which could change.
        is_fixed = type(grid) is int or callable(grid)
        self._kernel, self._grid = kernel, grid if is_fixed else read_grid(kernel.signature.name, grid)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Launch:
        """Checks the arguments and the grid, and enqueues the kernel."""
        kernel, grid = self._kernel, self._grid
        if is_in_dynamo():
            return kernel._traced()[grid](*args, **kwargs)  # type: ignore[no-any-return]
        if kwargs or len(args) != kernel._arity:
            args = kernel.signature.bind(args, kwargs)
        if callable(grid):
            grid = kernel._resolve_grid(grid, args)
        return kernel._path.enter(kernel, grid, args)  # type: ignore[no-any-return]

    def prepare(self, /, *args: Any, **kwargs: Any) -> Callable[[], Launch]:
        """As `kernel.prepare`, with this grid."""
        return self._kernel._prepare(self._grid, self._kernel.signature.bind(args, kwargs))

    def report(self, /, *args: Any, **kwargs: Any) -> str:
        """As `kernel.report`, with this grid."""
        kernel, values = self._kernel._unpacked(self._kernel.signature.bind(args, kwargs))
        return kernel._report(self._grid, values)
