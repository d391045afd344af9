"""Writes the functions that repeat a call, for arguments of given types. A launch takes a few microseconds,
in which there is no room for a loop over the arguments or a call for each."""

from collections.abc import Sequence
from textwrap import indent
from typing import Any

from tilecc.jit import environment
from tilecc.jit.inlining import compiled, name_for
from tilecc.jit.readers import BORROWED, OWN, TENSOR, Reader, token_of
from tilecc.jit.scripts import Script
from tilecc.jit.signature import Partitioned

_KEY_OF = """
def key_of(grid, values):
    {names} = values
    addresses = {addresses}
    return {metadata}, addresses, {tensors}
"""
_ENTER = """
def enter(caller, grid, values):
    if len(values) != {count}:
        return switch(caller, grid, values)
    {names} = values
    if not ({have_types}):
        return switch(caller, grid, values)
    try:
        {read}
        for site in sites_at({key}, caller._queue, entered() and entered_queues()):
            script = site.script
            guard, current_stream, unchanged = script.guard, script.current_stream, script.unchanged
            if (
                {is_alike}
                and current_stream() == site.current
                and unchanged()
                and (script.suits is None or script.suits(grid, values))
            ):
                break
        else:
            script = (site := recall(caller, grid, values)).script
        if site.is_plain:
            chosen = is_captured = None
        else:
            chosen, is_captured = site.stream_for(caller._stream)
        is_clear = not (is_captured or {is_diverted})
{pack}
    except Exception:
        script = None
    if script is None:
        return learn(caller, grid, values)
{finish}
"""
_PACK = """\
packed = {packed}
if packed.stream is None:
    script.pack(packed, {arrays}, {all_addresses}, {scalars}, site.current, chosen or site.kept)"""
_ALLOCATE = """\
if is_clear := is_clear and {} and not (script.has_gradients and is_grad_enabled()):
    made, addresses = script.allocate(site.current, chosen)
"""
_ENQUEUE = """\
on, enqueue, {adopted} = packed.stream, packed.enqueue, packed.adopted
if is_clear and {are_ready}:
{attempt}"""
_KERNEL = """\
if script.has_gradients and is_grad_enabled():
    caller._mind_gradients(values)
{}
return script.submit(packed, {}, {}, caller._stream)"""
_REPEAT = """
def repeat():
    try:
        is_pinned = {is_pinned}
    except Exception:
        is_pinned = False
    if is_pinned:
{attempt}
    return afresh()
"""
_ATTEMPT = """\
if not {enqueue}:
    {mark}
    return {result}"""
_ATTEMPT_WITH_OWN_ARRAYS = """\
with script.gpu.lock:
    is_done = not script.gpu.retention and {are_ready} and not {enqueue}
if is_done:
    {mark}
    return {result}"""
_HANDLE = "packed.handle if chosen is None else packed.launched_on(chosen)"
_IS_DIVERTED = "{}.value or host_errors or recording() is not None or tracing() is not None"


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(item + ', ' for item in items)})"


def _all(conditions: Sequence[str]) -> str:
    return " and ".join(conditions) or "True"


class Source:
    """For calls whose arguments have the types of `values`. Argument 2 is called `value2`."""

    def __init__(self, script: Script, values: tuple[Any, ...], allocates: bool = False) -> None:
        self._script, self._allocates = script, allocates
        self._names = [f"value{at}" for at in range(len(values))]
        self._types = dict(zip(self._names, map(type, values), strict=True))
        partitioned = {
            self._names[at]: values[at] for at in script.readers if type(values[at]) is Partitioned
        }
        self._types |= {f"{name}.array": type(value.array) for name, value in partitioned.items()}
        self._partitioned = list(partitioned)
        self._arrays = [
            (f"value{at}.array" if type(values[at]) is Partitioned else f"value{at}", reader)
            for at, reader in script.readers.items()
        ]
        self._tensors = self._each("{x}", TENSOR)

    def _each(self, snippet: str, only: Reader | None = None) -> list[str]:
        """`snippet` is a field of `Reader`, or else a text like one."""
        return [
            getattr(reader, snippet, snippet).format(x=name, n=n)
            for n, (name, reader) in enumerate(self._arrays)
            if only in (None, reader)
        ]

    def _tokens(self, positions: Sequence[int]) -> list[str]:
        kinds = [(self._names[at], self._types[self._names[at]]) for at in positions]
        return [token_of(kind).format(x=name) for name, kind in kinds if kind is not type(None)]

    def _metadata(self) -> list[str]:
        script = self._script
        fixed = [
            at for at in range(len(self._names)) if at not in script.readers and at not in script.scalars
        ]
        return [
            "... if callable(grid) else grid",
            f"{environment.CURRENT}.settings",
            *self._tokens(fixed),
            *(f"repr({name}.tile)" for name in self._partitioned),
            *(text.format(n=n) for n, (_, reader) in enumerate(self._arrays) for text in reader.metadata),
        ]

    def _attempt(self, enqueue: str, written: str, result: str) -> str:
        """Returns if it enqueues. tilecc's own arrays are ordered under the GPU's lock."""
        own, mark = self._each("is_ready", OWN), f"bump({written})" if self._tensors else ""
        template = _ATTEMPT_WITH_OWN_ARRAYS if own else _ATTEMPT
        return template.format(are_ready=_all(own), enqueue=enqueue, mark=mark, result=result)

    def _enqueue(self, result: str) -> str:
        arrays = self._each("{x}")
        # Which of its arguments a function writes may depend on the others.
        written = f"script.written_tensors({_tuple(arrays)})"
        if not self._allocates:
            written = _tuple(self._script.written_tensors((*arrays,)))
        return _ENQUEUE.format(
            adopted=_tuple(self._each("(storage{n}, start{n}, needed{n})")),
            are_ready=_all(self._each("is_ready", BORROWED) + self._each("is_ready", TENSOR)),
            attempt=indent(self._attempt("enqueue()", written, result), " " * 4),
        )

    def define_key(self, namespace: dict[str, Any]) -> None:
        """Adds `key_of`, which gives what `enter` looks a script up by."""
        source = _KEY_OF.format(
            names=_tuple(self._names),
            addresses=_tuple(self._each("address")),
            metadata=_tuple(self._metadata()),
            tensors=_tuple(self._tensors),
        )
        exec(compiled(source), namespace)

    def define_entry(self, namespace: dict[str, Any]) -> None:
        """Adds `enter`."""
        namespace |= {f"type{n}": kind for n, kind in enumerate(self._types.values())}
        addresses, arrays = self._each("address{n}"), _tuple(self._each("{x}"))
        scalars = _tuple([self._names[at] for at in self._script.scalars])
        made = ["*addresses"] * self._allocates
        varying = [*made, *self._tokens(self._script.scalars)]
        pack = _PACK.format(
            packed=f"packings(site, {', '.join(varying)})" if varying else "site.packed",
            arrays=arrays,
            all_addresses=_tuple([*addresses, *made]),
            scalars=scalars,
        )
        if self._allocates:
            # Tensors are allocated, and kept, for PyTorch's current stream alone.
            pack = _ALLOCATE.format("chosen is None" if self._tensors else "True") + indent(pack, " " * 4)
            enqueue = indent(self._enqueue(f"script.result((*values, *made, {_HANDLE}))"), " " * 4)
            finish = f"if is_clear:\n{enqueue}\nreturn caller._run(grid, values)[0]"
        else:
            enqueue = self._enqueue(_HANDLE)
            finish = _KERNEL.format(enqueue, arrays, scalars)
        source = _ENTER.format(
            names=_tuple(self._names),
            count=len(self._names),
            have_types=_all([f"type({name}) is type{n}" for n, name in enumerate(self._types)]),
            read="; ".join(map("{} = {}".format, addresses, self._each("address"))),
            key=", ".join([*self._metadata(), *addresses]),
            is_alike=f"guard{_tuple(self._tensors)}" if self._tensors else "True",
            is_diverted=_IS_DIVERTED.format("script.fault"),
            pack=indent(pack, " " * 8),
            finish=indent(finish, " " * 4),
        )
        exec(compiled(source), namespace)

    def define_repeat(
        self, namespace: dict[str, Any], conditions: Sequence[str], enqueue: str, result: str
    ) -> None:
        """Adds `repeat`, which enqueues while the settings stay as they are and the conditions hold."""
        same = []
        for text in (f"{environment.CURRENT}.device", "entered()"):
            value = eval(text, dict(namespace))
            same.append(f"{text} == {name_for(value, namespace)}" if value else f"not {text}")
        source = _REPEAT.format(
            is_pinned=_all([*same, f"not ({_IS_DIVERTED.format('fault')})", *conditions]),
            attempt=indent(self._attempt(enqueue, "written", result), " " * 8),
        )
        exec(compiled(source), namespace)
