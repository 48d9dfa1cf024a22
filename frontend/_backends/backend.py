"""The protocols that a device implements for the runtime, and helpers that the backends share."""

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
    # For a loop: the bytes that its body allocates, and, if a graph can hold it, its launches and traffic.
    extra_bytes: int = 0
    cost: tuple[int, int] | None = None


class Replayer(Protocol):
    """A quicker way to repeat a plan."""

    def graph_for(self, slots: list[Any], dynamic: list[Any]) -> Any:
        """A graph whose `replay(run, scalars)` replaces the steps on these inputs, or None."""

    def has_run(self, run: Run) -> None:
        """Called when the steps have run one by one."""


class Recording(Protocol):
    """Launches that can be repeated."""

    def replay(self) -> None: ...

    def has_faults(self) -> bool:
        """Whether a replay has met bad input. It may wait for the device."""

    def verdicts(self) -> Sequence[Verdict]:
        """The fault reports of all replays so far."""


class Stacks(Protocol):
    """What a loop asks of a device. A sequence or a stack is a 2-D array of `rows`, one for each step."""

    def fetcher(self, operand: Strided | Number) -> Callable[[list[Any], list[Any]], Any]:
        """A function from the slots and the dynamic values to the operand, in its shape."""

    def empty(self, count: int, type: Type) -> Any: ...

    def of(self, values: Any) -> Any:
        """`values` as rows along its first axis, copied only if necessary."""

    def are_buffers(self, rows: Any) -> bool:
        """Whether each row is aligned to serve as a buffer. Large stacks are not padded to make it so."""

    def address(self, buffer: Any) -> int: ...

    def dense(self, rows: Any) -> Any:
        """All the rows as one buffer."""

    def joined(self, buffers: Iterable[Any]) -> Any:
        """A new buffer that has these buffers as its rows."""

    def fill(self, row: Any, buffer: Any) -> None: ...

    def copy(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        """Copy each (target, source) pair of rows."""

    def can_record(self) -> bool: ...

    def recorded(self, work: Callable[[], None]) -> Recording:
        """Capture the launches of `work` without running them."""


class Backend(Protocol):
    """Data is dense and row-major. Its shape means nothing: a type says how to read it."""

    model: str  # equal for devices that can share plans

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
        """`size` consecutive elements, as read-only data. They are copied only if necessary."""

    def replayer(self, executable: Executable, plan: Plan, pools_results: bool) -> Replayer | None:
        """A quicker way to repeat the plan, if there is one.

        With `pools_results`, large results share an allocation, so that one of them keeps all alive.
        """

    def generate(self, step: Step, types: Sequence[Type]) -> Any:
        """A step's generated code as plain data, or None. Only a step with code may contain symbols."""

    def bind(self, step: Step, types: Sequence[Type], code: Any) -> BoundStep: ...

    def make_ready(self, kernels: Sequence[Any]) -> None:
        """Load the kernels of some bound steps, compiling side by side those that are new."""

    def timed(self, work: Callable[[], Any]) -> tuple[Any, float]:
        """The result of `work`, and the seconds that the device spent on it. Waits for the device."""

    def synchronize(self) -> None: ...


def hand_back(step: Step, slots: list[Any]) -> None:
    """Return the buffers that a step took over to their old slots, as it failed before it wrote them."""
    for new, old in step.overwrites.items():
        slots[old], slots[new] = slots[new], None


def mark_unwritten(error: Exception) -> None:
    """Note on an error that it came before its step had written anything."""
    vars(error)["_is_unwritten"] = True


def is_unwritten(error: BaseException) -> bool:
    return "_is_unwritten" in vars(error)


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """As `operator.itemgetter(*places)`, but it gives a sequence for any number of places."""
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
