"""What the runtime asks of a device."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from frontend.compiler.plan import Number, Plan, Step, Strided
from frontend.compiler.program import Symbol
from frontend.graph.types import Type


@dataclass(slots=True)
class Counts:
    launches: int = 0
    compiles: int = 0
    plans: int = 0
    syncs: int = 0
    copies: int = 0
    live_bytes: int = 0
    peak_bytes: int = 0


counts = Counts()


class Verdict(Protocol):
    """Whether a launch met bad input. `error` is final once `settled`."""

    settled: bool
    error: Exception | None

    def wait(self) -> None: ...


class BoundStep(NamedTuple):
    # Takes the data in each slot and the dynamic values. It fills the slots that the step produces,
    # allocating those that are still None, and returns the verdicts of its launches, if any.
    run: Callable[[list[Any], list[Any]], Sequence[Verdict] | None]
    source: str | None = None


class BoundPlan(NamedTuple):
    plan: Plan
    steps: list[BoundStep]
    on_host: bool  # some step is NumPy's


class Stacks(Protocol):
    """What a loop asks of a device. Rows are two-dimensional, and each row can serve as a buffer."""

    def fetcher(self, operand: Strided | Number) -> Callable[[list[Any], list[Any]], Any]:
        """A function from the slots and the dynamic values to the operand, in its shape."""

    def empty(self, count: int, type: Type) -> Any: ...

    def of(self, values: Any) -> Any:
        """The rows along the first axis, copied only if they must be."""

    def dense(self, rows: Any) -> Any:
        """All the rows as one buffer."""

    def joined(self, buffers: Iterable[Any]) -> Any:
        """A new buffer with these one after another, shaped as rows."""

    def settle(self, row: Any, buffer: Any) -> None:
        """Copy `buffer` to `row`, unless that is where it was computed."""

    def copy(self, targets: Sequence[Any], sources: Sequence[Any]) -> None: ...

    def can_record(self) -> bool: ...

    def recorded(self, work: Callable[[], None]) -> Callable[[], Any]:
        """A function that repeats the launches of `work`, which do not run now."""


class Backend(Protocol):
    """Data is dense and row-major. Its shape means nothing: a type says how to read it."""

    @property
    def stacks(self) -> Stacks: ...

    def upload(self, values: np.ndarray) -> Any: ...

    def download(self, data: Any, type: Type) -> np.ndarray:
        """A copy on the host."""

    def nonzero(self, data: Any, type: Type) -> Sequence[Any]:
        """For each axis, the int64 indices of the true elements."""

    def bind(self, step: Step, types: Sequence[Type]) -> BoundStep: ...

    def synchronize(self) -> None: ...


def value_of(number: Number) -> Callable[[list[Any]], Any]:
    """A function from the dynamic values to the NumPy scalar that `number` stands for."""
    if isinstance(number.value, Symbol):
        slot = number.value.slot
        return lambda dynamic: dynamic[slot]
    constant = np.frombuffer(number.value, number.dtype)[0]
    return lambda dynamic: constant


def plugin_results(
    op: str, returned: Any, declared: Sequence[tuple[int | None, Type]], several: bool
) -> Mapping[int, Any]:
    """What a plugin returned, by slot."""
    values = returned if several else [returned]
    if not isinstance(values, tuple | list) or len(values) != len(declared):
        raise TypeError(
            f"{op}: the type rule declares {len(declared)} outputs, but the implementation returned otherwise"
        )
    return {slot: value for (slot, _), value in zip(declared, values) if slot is not None}


def wrong_result(op: str, value: Any, type: Type) -> TypeError:
    got = f"{value.dtype}{list(value.shape)}" if hasattr(value, "dtype") else repr(value)
    where = f" on {value.device}" if hasattr(value, "device") else ""
    return TypeError(
        f"{op}: the type rule declares {type} on {type.device}, but the implementation returned {got}{where}"
    )
