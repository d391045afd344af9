"""Arrays whose values have been checked, as a launch sees them. `guarantees` makes them."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from tilecc.core.definition import ArrayParameter, Guarantee
from tilecc.core.dtypes import DType
from tilecc.jit.signature import Signature, may_be_absent
from tilecc.runtime import staging
from tilecc.runtime.arrays import Array
from tilecc.runtime.interop import describe
from tilecc.runtime.records import ArrayRecord, HostArray
from tilecc.runtime.staging import Place

KINDS: dict[Guarantee, type["Checked"]] = {}
PREBUILT: dict[tuple[str, DType, int, str], Any] = {}
"""By name, dtype, rank and target: the checks in the bundles loaded so far, which need no compiler."""


class Checked:
    """A private copy of an array, which only its check writes."""

    guarantee: ClassVar[Guarantee]
    _tilecc_record: ArrayRecord

    def __init_subclass__(cls) -> None:
        KINDS.setdefault(cls.guarantee, cls)

    @classmethod
    def _at(cls, source: ArrayRecord, place: Place, subject: str) -> Self:
        """Checks an array for a launch there. `subject` names it in an error."""
        checked = object.__new__(cls)
        checked._check(source, place, subject, is_implicit=True)
        return checked

    def _check(self, source: ArrayRecord, place: Place, subject: str, is_implicit: bool) -> None:
        raise NotImplementedError

    def _with_record(self, record: ArrayRecord) -> Self:
        twin = object.__new__(type(self))
        twin._tilecc_record = record
        return twin

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tilecc_record.layout.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._tilecc_record.layout.size

    @property
    def dtype(self) -> DType:
        return self._tilecc_record.layout.dtype

    @property
    def device(self) -> str:
        return Array(self._tilecc_record).device

    def __len__(self) -> int:
        return len(Array(self._tilecc_record))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype}, device={self.device})"

    def __reduce__(self) -> Any:
        raise TypeError(f"a tc.{type(self).__name__} cannot be pickled or copied; make one from its array")

    def numpy(self) -> HostArray:
        """The checked values, on the host. It waits for the check."""
        return Array(self._tilecc_record).numpy()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return Array(self._tilecc_record).__array__(dtype, copy)


def needs_check(parameter: ArrayParameter, value: Any) -> bool:
    if parameter.guarantee is None or (value is None and may_be_absent(parameter)):
        return False
    return not (isinstance(value, Checked) and value.guarantee == parameter.guarantee)


def unchecked(signature: Signature, values: Sequence[Any]) -> dict[int, ArrayParameter]:
    """By position, the parameters with a guarantee that were given a plain array."""
    return {at: each for at, each in signature.guaranteed if needs_check(each, values[at])}


def with_checks(
    signature: Signature,
    values: Sequence[Any],
    records: dict[str, ArrayRecord],
    device: str | None,
    stream: Any,
) -> tuple[Any, ...]:
    """Enqueues a check of each such array where the launch will run, and puts its copy in its place."""
    place, replaced = staging.place_with_stream(signature.name, records, device, stream), list(values)
    copies: dict[tuple[int, Guarantee], Checked] = {}
    for at, parameter in unchecked(signature, values).items():
        assert parameter.guarantee is not None
        subject = f"`{parameter.name}` of `{signature.name}`"
        if (key := (id(values[at]), parameter.guarantee)) not in copies:
            copies[key] = KINDS[parameter.guarantee]._at(describe(values[at], subject), place, subject)
        replaced[at] = copies[key]
    return tuple(replaced)
