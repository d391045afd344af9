"""`tc.autotune`: times a kernel's configs once per class of arguments, and remembers the fastest."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tilecc.core.definition import ConstParameter, KernelDefinition, Lengths, walk
from tilecc.core.dependencies import fingerprint
from tilecc.core.errors import CompileError, ContractError, SafetyError
from tilecc.core.targets import DEFAULT_ARCH
from tilecc.jit import portable, tuning_records
from tilecc.jit.bound import Bound
from tilecc.jit.kernel import CompiledKernel, Kernel
from tilecc.jit.requests import Request, resolve_grid
from tilecc.jit.signature import Signature
from tilecc.jit.trials import Config, Trial, run_trials
from tilecc.jit.variants import rounded_up
from tilecc.runtime import staging
from tilecc.runtime.captures import CaptureError
from tilecc.runtime.devices import DeviceKind, Gpu, simulated_arch
from tilecc.runtime.facts import facts_of
from tilecc.runtime.locks import fork_safe_lock
from tilecc.runtime.streams import is_capturing_here
from tilecc.runtime.tracing import traced_by

Key = Sequence[str] | Callable[[dict[str, Any]], Hashable] | None
Scratch = Mapping[str, Callable[[dict[str, Any]], Any]]

_OPTIONS = ("tile", "warps", "stages", "max_registers", "order", "cluster")
_NEWER_OPTIONS = {"max_registers", "order", "cluster"}
"""A `Const` of such a name wins, as configs could set it before they had the option."""
_TUNED: Any = object()
"""The default of a `Const` that the configs set."""
_Outcome = TypeVar("_Outcome")
_tuning = fork_safe_lock()


class _Situation(NamedTuple):
    """A device and a class of arguments, for which one tuning serves."""

    device: str
    arch: str
    arrays: tuple[Any, ...]
    """The name, dtype and stride classes of each."""
    tiles: str
    sizes: Hashable
    constants: Hashable


def split_config(definition: KernelDefinition, config: Config) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its options, and its `Const` values."""
    constants: set[str] = set()
    with suppress(CompileError):  # A bad annotation is reported when the kernel's turn comes.
        constants = {each.name for each in definition.parameters if isinstance(each, ConstParameter)}
    options = {
        name: value
        for name, value in config.items()
        if name in _OPTIONS and name not in constants & _NEWER_OPTIONS
    }
    return options, {name: value for name, value in config.items() if name not in options}


def autotune(
    configs: Iterable[Config], key: Key = None, scratch: Scratch | None = None
) -> "Callable[[Kernel], TunedKernel]":
    """Runs a kernel with the fastest of `configs`, each a dict of options and `Const` values.

    It tunes once per device, dtypes, memory order, other `Const` values and shapes rounded up to powers
    of two. `key` replaces the shapes: it names the arguments or extent symbols that matter, or is a
    function of a dict of the arguments. Trials leave the arguments as they are.

    `scratch` maps array parameters that callers leave out to functions that make them. Each takes such a
    dict, which also has the config's `Const` values.
    """
    given = list(configs) if isinstance(configs, Iterable) else []
    if not given or not all(isinstance(config, Mapping) for config in given):
        raise ContractError("@tc.autotune takes a list of one or more dicts, as in [{'warps': 4}, ...]")
    if not (key is None or callable(key) or isinstance(key, Iterable)):
        raise ContractError(f"a tuning key is a list of names or a function, not {key!r}")
    if isinstance(key, Iterable):
        key = [key] if isinstance(key, str) else list(key)

    if not (scratch is None or (isinstance(scratch, Mapping) and all(map(callable, scratch.values())))):
        raise ContractError(
            f"`scratch` maps names of arrays to functions that make them, and is not {scratch!r}"
        )

    def decorate(kernel: Kernel) -> TunedKernel:
        if not isinstance(kernel, Kernel):
            raise ContractError("@tc.autotune goes above @tile.kernel or @simt.kernel")
        return TunedKernel(kernel, [dict(config) for config in given], key, dict(scratch or {}))

    return decorate


class TunedKernel(Kernel):
    """`best_config` is the config last chosen for new arguments, and `trials` tells of the last tuning."""

    def __init__(
        self, kernel: Kernel, configs: Sequence[Config], key: Key, scratch: Scratch | None = None
    ) -> None:
        super().__init__(kernel.definition, kernel._device, kernel._stream)
        self._kernel, self.configs, self._key = kernel, configs, key
        self._scratch = scratch or {}
        self._recipe = TunedKernel, (kernel, configs, key, scratch)
        self._choices: dict[_Situation, int] = {}
        self.best_config: Config | None = None
        self.trials: list[Trial] = []
        self._caller: TunedKernel | None = None
        """The kernel that takes tuples, where this one takes their items. It shows what tuning found."""

    def compile(self, /, arch: str = DEFAULT_ARCH, **bindings: Any) -> CompiledKernel:
        """Compiles the first config. `options` and `bindings` override what it sets."""
        options, constants = split_config(self.definition, self.configs[0])
        return self._kernel.options(**options).compile(arch, **constants | bindings)

    def _with(self, changes: dict[str, Any], device: str | None) -> Kernel:
        """An option that is set here is no longer tuned."""
        configs = [{name: v for name, v in config.items() if name not in changes} for config in self.configs]
        distinct = [config for index, config in enumerate(configs) if config not in configs[:index]]
        return TunedKernel(self._kernel._with(changes, device), distinct, self._key, self._scratch)

    def _read_signature(self) -> Signature:
        signature = self._kernel.signature
        tuned = {name for config in self.configs for name in split_config(self.definition, config)[1]}
        if unknown := tuned - {parameter.name for parameter in signature.constants}:
            raise ContractError(
                f"a config of `{signature.name}` sets `{min(unknown)}`, which is neither one of its Const "
                f"parameters nor {', '.join(_OPTIONS)}"
            )
        if unknown := self._scratch.keys() - {
            array.name for array in signature.arrays if not array.guarantee
        }:
            raise ContractError(
                f"`scratch` names `{min(unknown)}`, which is no plain array of `{signature.name}`"
            )
        defaults = dict.fromkeys(tuned, _TUNED) | dict.fromkeys(self._scratch)
        parameters = [replace(p, default=defaults.get(p.name, p.default)) for p in signature.parameters]
        return replace(signature, parameters=tuple(parameters))

    def _taking_items(self, lengths: Lengths) -> Kernel:
        tuned = TunedKernel(self._kernel._taking_items(lengths), self.configs, self._key, self._scratch)
        tuned._caller = self._home or self
        return tuned

    def _defaults(self) -> list[dict[str, Any]]:
        (untuned,) = self._kernel._defaults()
        return [untuned | split_config(self.definition, config)[1] for config in self.configs]

    def _resolve_grid(self, grid: Any, values: tuple[Any, ...]) -> Any:
        return grid

    def _configured_as(self, config: Config, values: Sequence[Any]) -> tuple[Kernel, tuple[Any, ...]]:
        """The kernel and the arguments that a config amounts to."""
        options, _ = split_config(self.definition, config)
        arguments = self.signature.named(self._filled(config, values))
        for name, make in self._scratch.items():
            if arguments[name] is None:
                arguments[name] = make(self.signature.as_given(arguments))
        return self._kernel.options(**options), tuple(arguments.values())

    def _filled(self, config: Config, values: Sequence[Any]) -> tuple[Any, ...]:
        pairs = zip(self._kernel.signature.parameters, values, strict=True)
        return tuple(
            [config.get(each.name, each.default) if value is _TUNED else value for each, value in pairs]
        )

    def _bind_as(self, config: Config, grid: Any, values: Sequence[Any]) -> Bound:
        kernel, filled = self._configured_as(config, values)
        return kernel.options(stream=self._stream)._bind(grid, filled)

    def _max_grid(self, values: tuple[Any, ...]) -> int:
        """One that suits every config."""
        configured = (self._configured_as(config, values) for config in self.configs)
        return min(kernel._max_grid(filled) for kernel, filled in configured)

    def _report(self, grid: Any, values: tuple[Any, ...], config: str = "") -> str:
        request = Request.of(self.signature, values, None)
        device, gpu = staging.place(self.signature.name, request.records, self._device, self._stream)
        situation = self._situation(request, device, gpu)
        choice = self._choices.get(situation, 0 if len(self.configs) == 1 else None)
        if choice is None:
            choice = tuning_records.load(self._problem(situation, request))
        remark = (
            "" if choice is not None else ", the first that fits: a launch on such arguments would tune first"
        )

        def report_as(chosen: Config) -> str:
            kernel, filled = self._configured_as(chosen, values)
            return kernel.options(stream=self._stream)._report(grid, filled, f"{chosen}{remark}")

        return self._first_that_fits(choice or 0, report_as)[1]

    def _bind(self, grid: Any, values: tuple[Any, ...]) -> Bound:
        request = Request.of(self.signature, values, None)
        device, gpu = staging.place(self.signature.name, request.records, self._device, self._stream)
        situation = self._situation(request, device, gpu)
        if (choice := self._choices.get(situation)) is None:
            with _tuning, traced_by(None):
                # Another thread may have tuned it meanwhile.
                if situation not in self._choices:
                    self._choices[situation] = self._choose(situation, request, grid, gpu)
            choice = self._choices[situation]
        config, bound = self._first_that_fits(choice, lambda each: self._bind_as(each, grid, values))
        (self._caller or self).best_config = self.best_config = config
        if any(request.arguments[name] is None for name in self._scratch):
            return bound._replace(is_repeatable=False)
        if not callable(grid) and not self._reads_scalars():
            return bound
        return bound._replace(
            suits=partial((self._home or self)._suits, config, situation.sizes, bound.request.grid)
        )

    def _suits(
        self, config: Config, sizes: Hashable, chosen: Any, grid: Any, values: tuple[Any, ...]
    ) -> bool:
        """Whether a call on arrays of the same metadata comes to the same config, and to the same grid."""
        if self._reads_scalars() and self._sizes(Request.of(self.signature, values, None)) != sizes:
            return False
        arguments = self.signature.named(self._filled(config, values))
        return bool(resolve_grid(self.signature, grid, arguments) == chosen)

    def _first_that_fits(self, choice: int, attempt: Callable[[Config], _Outcome]) -> tuple[Config, _Outcome]:
        """A `tc.require` may rule out, for these very shapes, the config that won for their class."""
        try:
            return self.configs[choice], attempt(self.configs[choice])
        except SafetyError:
            raise
        except (CompileError, ContractError):
            for config in self.configs:
                try:
                    return config, attempt(config)
                except SafetyError as unsafe:
                    raise unsafe from None
                except (CompileError, ContractError):
                    continue
            raise

    def _reads_scalars(self) -> bool:
        scalars = {scalar.name for scalar in self.signature.scalars}
        return bool(scalars if callable(self._key) else scalars.intersection(self._key or ()))

    def _situation(self, request: Request, device: DeviceKind, gpu: Gpu | None) -> _Situation:
        name, arch = (gpu.properties.name, gpu.arch) if gpu else (device, simulated_arch())
        arrays = tuple(
            (array, record.layout.dtype.name, facts_of(record.pointer, record.layout).strides)
            for array, record in request.records.items()
        )
        constants = tuple((const, fingerprint(value)) for const, value in _given_constants(request).items())
        return _Situation(name, arch, arrays, repr(request.tiles), self._sizes(request), constants)

    def _sizes(self, request: Request) -> Hashable:
        if callable(self._key):
            return repr(self._key(self.signature.as_given(request.arguments)))
        shapes = {name: tuple(map(rounded_up, r.layout.shape)) for name, r in request.records.items()}
        if self._key is None:
            return tuple(shapes.values())
        sizes: dict[Any, Any] = dict.fromkeys(self.signature.names)
        for array in self.signature.arrays:
            sizes |= dict.fromkeys(array.dims or ())
        for array in self.signature.arrays:
            sizes |= dict(zip(array.dims or (), shapes.get(array.name, ()), strict=False))
        for scalar, value in zip(self.signature.scalars, request.scalars, strict=True):
            sizes[scalar.name] = (
                rounded_up(int(value)) if isinstance(value, int | np.integer) else repr(value)
            )
        sizes |= shapes
        for each in walk(self.signature.expanded):
            sizes.setdefault(each.name, tuple(sizes.get(item.name) for item in walk([each])))
        if unknown := set(self._key) - sizes.keys():
            raise ContractError(
                f"the tuning key `{min(unknown)}` is no parameter or extent symbol of the kernel"
            )
        return tuple(sizes[name] for name in self._key)

    def _problem(self, situation: _Situation, request: Request) -> tuning_records.Problem:
        """Stored records are found by this, so it holds nothing that an upgrade or a move would change."""
        options = {name: value for name, value in vars(self.definition.options).items() if value is not None}
        parts = {
            "kernel": self.definition.name,
            "function": self.definition.function,
            "options": options,
            "configs": list(self.configs),
            "device": situation.device,
            "arch": situation.arch,
            "arrays": situation.arrays,
            "tiles": request.tiles,
            "sizes": situation.sizes,
            "constants": _given_constants(request),
        }
        return {name: portable.encode(part) for name, part in parts.items()}

    def _choose(self, situation: _Situation, request: Request, grid: Any, gpu: Gpu | None) -> int:
        if len(self.configs) == 1:
            return 0
        problem = self._problem(situation, request)
        if (choice := tuning_records.load(problem)) is None:
            if gpu is not None and is_capturing_here(gpu, self._stream):
                raise CaptureError(f"tune `{self.signature.name}`", "call it once before the capture")
            configure = partial(self._configured_as, values=tuple(request.arguments.values()))
            trials = run_trials(self.configs, configure, request, grid, gpu)
            (self._caller or self).trials = self.trials = trials
            seconds = [trial.seconds for trial in trials]
            choice = seconds.index(min(time for time in seconds if time is not None))
            dtypes = ", ".join(dtype for _, dtype, _ in situation.arrays)
            summary = (
                f"{self.signature.name}({dtypes}) at {situation.sizes} on {situation.device}: "
                f"config {choice}, {self.configs[choice]}"
            )
            tuning_records.store(problem, choice, seconds, summary)
        return choice


def _given_constants(request: Request) -> dict[str, Any]:
    return {name: value for name, value in request.constants.items() if value is not _TUNED}
