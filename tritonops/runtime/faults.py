"""Bad input that only a kernel can see, reported without waiting for the device.

The kernel keeps its accesses in bounds and writes one word, `value << 8 | kind`, to pinned host
memory. The host looks at the word later and raises.
"""

import functools
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import torch

from tritonops.runtime.devices import current_stream
from tritonops.runtime.graphs import capturing

# For each kind of fault: the exception, and a message that may mention {value}.
Messages = Mapping[int, tuple[type[Exception], str]]

_Result = TypeVar("_Result")
_WORDS_A_PAGE = 256
_lock = threading.RLock()


def fault_error(op: str, messages: Messages, kind: int, value: int, bound: str = "") -> Exception:
    """The exception for a fault of this `kind`. A check on the host can add the `bound` that was broken."""
    exception, message = messages[kind]
    text = f"{op}: {message.format(value=value)}"
    return exception(f"{text} ({bound})" if bound else text)


class _Word:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        self.host = tensor.numpy().data

    def error(self, op: str, messages: Messages) -> Exception | None:
        word = self.host[0]
        if not word:
            return None
        return fault_error(op, messages, word & 255, word >> 8)

    def clear(self) -> None:
        self.host[0] = 0


_free_words: list[_Word] = []


def _new_word() -> _Word:
    with _lock:
        if not _free_words:
            # Two elements a word keep every address 16-byte aligned, so one kernel serves all.
            pinned = torch.cuda.is_available()
            page = torch.zeros(_WORDS_A_PAGE, 2, dtype=torch.int64, device="cpu", pin_memory=pinned)
            _free_words.extend(map(_Word, page))
        return _free_words.pop()


class Verdict:
    """Whether one launch met bad input. `error` is final once `settled` is true."""

    def __init__(self, op: str, messages: Messages, device: torch.device) -> None:
        self.settled = False
        self.error: Exception | None = None
        self.word = _new_word()
        self._op, self._messages, self._device = op, messages, device
        self._finished: torch.cuda.Event | None = None

    def wait(self) -> None:
        if not self.settled and self._finished is not None:
            self._finished.synchronize()
        self._settle()

    def _launched(self) -> None:
        if self._device.type != "cuda":
            self._settle()
            return
        self._finished = torch.cuda.Event()
        self._finished.record(current_stream(self._device))
        with _lock:
            while _in_flight and _in_flight[0]._has_finished():
                _in_flight.popleft()._settle()
            _in_flight.append(self)

    def _has_finished(self) -> bool:
        return self.settled or self._finished is None or self._finished.query()

    def _settle(self) -> None:
        with _lock:
            if not self.settled:
                self.error = self.word.error(self._op, self._messages)
                self.settled = True
                self.word.clear()  # only now, or an interrupt could lose the error
                _free_words.append(self.word)


_in_flight: deque[Verdict] = deque()
_collector: ContextVar[list[Verdict] | None] = ContextVar("fault collector", default=None)
# One word for each op, never freed: a CUDA graph may hold its address.
_standing: dict[str, tuple[_Word, Messages]] = {}
_standing_values: list[memoryview] = []  # their host memory, in a list, as every call polls them all
_devices_used: set[torch.device] = set()
_captured_page: ContextVar[list[torch.Tensor] | None] = ContextVar("captured fault words", default=None)


class CapturedWord(NamedTuple):
    """Replaces a `Verdict` during graph capture. After a replay, copy `tensor` to a new verdict's word."""

    op: str
    messages: Messages
    tensor: torch.Tensor

    def _launched(self) -> None:
        """Nothing has run."""


class SharedWords:
    """Fault words for a loop that runs as a CUDA graph: one in device memory for each op, never cleared."""

    def __init__(self, device: torch.device) -> None:
        self._page = torch.zeros(_WORDS_A_PAGE, 2, dtype=torch.int64, device=device)
        self._kinds: dict[tuple[Any, ...], int] = {}

    def around(self, work: Callable[[], None]) -> None:
        outer = _shared_words.get()
        try:
            _shared_words.set(self)
            work()
        finally:
            _shared_words.set(outer)

    def word(self, op: str, messages: Messages) -> torch.Tensor:
        return self._page[self._kinds.setdefault((op, *messages.items()), len(self._kinds))]

    def are_set(self) -> bool:
        return bool(self._kinds) and bool(self._page.any())

    def verdicts(self) -> list[Verdict]:
        def copy() -> None:
            for (op, *messages), word in zip(self._kinds, self._page):
                fault_word(op, dict(messages), self._page.device).copy_(word, non_blocking=True)

        return collected(copy)[1]


_shared_words: ContextVar[SharedWords | None] = ContextVar("shared fault words", default=None)


# Not context managers: an interrupt at the start of `__exit__` would leave the context variable set.
def with_captured_words(count: int, device: torch.device, work: Callable[[], None]) -> None:
    """Within a capture: give `work` `count` words in device memory, which the graph clears each time."""
    page = list(torch.zeros(count, 2, dtype=torch.int64, device=device)) if count else []
    outer = _captured_page.get()
    try:
        _captured_page.set(page)
        work()
    finally:
        _captured_page.set(outer)


def collected(function: Callable[..., _Result], *args: Any) -> tuple[_Result, list[Verdict]]:
    """The call's result, and a verdict for each of its launches, for the caller to raise when it sees fit."""
    verdicts: list[Verdict] = []
    outer = _collector.get()
    try:
        _collector.set(verdicts)
        return function(*args), verdicts
    finally:
        _collector.set(outer)
        for verdict in verdicts:
            verdict._launched()


def fault_word(op: str, messages: Messages, device: torch.device) -> torch.Tensor:
    """The word that the next launch of `op` reports to."""
    if (shared := _shared_words.get()) is not None:
        return shared.word(op, messages)
    verdicts: list[Any] | None = _collector.get()
    if verdicts is not None and (page := _captured_page.get()) is not None:
        verdicts.append(CapturedWord(op, messages, page.pop()))
        return verdicts[-1].tensor
    if verdicts is not None:
        verdicts.append(Verdict(op, messages, device))
        return verdicts[-1].word.tensor
    _devices_used.add(device)
    if op not in _standing:
        with _lock:
            word, _ = _standing.setdefault(op, (_new_word(), messages))
            _standing_values.append(word.host)
    return _standing[op][0].tensor


@functools.cache
def unread_word() -> torch.Tensor:
    """A fault word for launches whose input is already checked. None would need another specialisation."""
    return _new_word().tensor


def raise_reported() -> None:
    """Raise a fault that an earlier launch has reported by now."""
    for host in _standing_values:
        if host[0] and _collector.get() is None:
            _raise_standing()


def _raise_standing() -> None:
    for op, (word, messages) in tuple(_standing.items()):
        if error := word.error(op, messages):
            word.clear()
            error.add_note("A kernel found this in its input, which may belong to an earlier call.")
            raise error


def check_errors() -> None:
    """Wait for the GPU, then raise if a kernel has met a bad index, label or length since the last report."""
    for device in tuple(_devices_used):
        if device.type == "cuda":
            with capturing:
                torch.cuda.synchronize(device)
    raise_reported()
