"""What the runtime asks of a device."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from frontend._compiler.linear import Symbol
from frontend._compiler.plan import Number, Plan, Step, Strided
from frontend._core.buffers import Verdict
from frontend._core.executor import Executable, Run
from frontend._core.types import Type


class BoundStep(NamedTuple):
    # Takes the data in each slot and the dynamic values. It fills the slots that the step produces,
    # allocating those that are still None, and returns the verdicts of its launches, if any.
    run: Callable[[list[Any], list[Any]], Sequence[Verdict] | None]
    source: str | None = None
    kernels: Sequence[Any] = ()  # for its backend to make ready before the first run
    # For a loop: what its steps allocate, and if they can be recorded, their launches and bytes moved.
    extra_bytes: int = 0
    cost: tuple[int, int] | None = None


class Replayer(Protocol):
    """A quicker way to repeat a plan."""

    def graph_for(self, slots: list[Any], dynamic: list[Any]) -> Any:
        """What can stand in for the steps on these inputs, by its `replay(run, scalars)`, or else None."""

    def has_run(self, run: Run) -> None:
        """Called when the steps have run one by one."""


class Recording(Protocol):
    """Launches that can be repeated."""

    def replay(self) -> None: ...

    def has_faults(self) -> bool:
        """Whether a replay has met bad input. It may wait for the device."""

    def verdicts(self) -> Sequence[Verdict]:
        """For all replays so far."""


class Stacks(Protocol):
    """What a loop asks of a device. Rows are two-dimensional."""

    def fetcher(self, operand: Strided | Number) -> Callable[[list[Any], list[Any]], Any]:
        """A function from the slots and the dynamic values to the operand, in its shape."""

    def empty(self, count: int, type: Type) -> Any: ...

    def of(self, values: Any) -> Any:
        """The rows along the first axis, copied only if they must be."""

    def are_buffers(self, rows: Any) -> bool:
        """Whether each can serve as one. Many bytes are not copied to make them so."""

    def address(self, buffer: Any) -> int: ...

    def dense(self, rows: Any) -> Any:
        """All the rows as one buffer."""

    def joined(self, buffers: Iterable[Any]) -> Any:
        """A new buffer with these one after another, shaped as rows."""

    def fill(self, row: Any, buffer: Any) -> None: ...

    def copy(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        """To the first rows of each pair, from the second."""

    def can_record(self) -> bool: ...

    def recorded(self, work: Callable[[], None]) -> Recording:
        """The launches of `work`, which do not run now."""


class Backend(Protocol):
    """Data is dense and row-major. Its shape means nothing: a type says how to read it."""

    model: str  # devices that get the same plans have the same

    @property
    def stacks(self) -> Stacks: ...

    def follow_stream(self, data: Iterable[Any]) -> None:
        """Order the work that comes next, on `data`, after all the device's earlier work.

        The methods that take or give data do so themselves. A plan and `stacks` leave it to their caller.
        """

    def upload(self, values: np.ndarray) -> Any: ...

    def download(self, data: Any, type: Type) -> np.ndarray:
        """A copy on the host."""

    def duplicate(self, memory: Any) -> Any:
        """A dense copy of an array or tensor with any strides."""

    def nonzero(self, data: Any, type: Type) -> Sequence[Any]:
        """For each axis, the int64 indices of the true elements."""

    def window(self, data: Any, start: int, size: int) -> Any:
        """Some elements in a row, as data that will only be read. A copy only if it must be."""

    def replayer(self, executable: Executable, plan: Plan, pools_results: bool) -> Replayer | None:
        """A quicker way to repeat the plan, if there is one.

        With `pools_results`, large results share an allocation, so that one of them keeps all alive.
        """

    def generate(self, step: Step, types: Sequence[Type]) -> Any:
        """The code for a step that needs some, as plain data. Only such a step may have symbols in it."""

    def bind(self, step: Step, types: Sequence[Type], code: Any) -> BoundStep: ...

    def make_ready(self, kernels: Sequence[Any]) -> None:
        """Load the kernels of some bound steps, compiling side by side those that are new."""

    def timed(self, work: Callable[[], Any]) -> tuple[Any, float]:
        """Its result, and the seconds that the device spent on it. Waits for the device."""

    def synchronize(self) -> None: ...


def hand_back(step: Step, slots: list[Any]) -> None:
    """The step has failed before it wrote, so the buffers that it took over still have their old values."""
    for new, old in step.overwrites.items():
        slots[old], slots[new] = slots[new], None


def mark_unwritten(error: Exception) -> None:
    """It stopped a user's plugin before that had started."""
    vars(error)["_is_unwritten"] = True


def is_unwritten(error: BaseException) -> bool:
    return "_is_unwritten" in vars(error)


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """A function that takes these items of a sequence, with no call of Python."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1 or None) if places else slice(0))


def value_of(number: Number) -> Callable[[list[Any]], Any]:
    """A function from the dynamic values to the NumPy scalar that `number` stands for."""
    if isinstance(number.value, Symbol):
        slot, rounded = number.value.slot, number.dtype.type
        return lambda dynamic: rounded(dynamic[slot])
    constant = np.frombuffer(number.value, number.dtype)[0]
    return lambda dynamic: constant
