"""Discard the inputs that a plugin wrongly wrote to, so that nothing reads them."""

from collections.abc import Callable, Iterable
from typing import Any

from frontend._core.buffers import Buffer


class InputSpoilt(RuntimeError):
    def __init__(self, message: str, is_spoilt: Callable[[Any], bool] = lambda data: False) -> None:
        super().__init__(message)
        self.is_spoilt = is_spoilt


def discard_spoilt(error: BaseException, slots: list[Any], inputs: Iterable[Buffer]) -> None:
    """After a plan has failed: what can be computed again is dropped, and a stored input is lost."""
    if isinstance(error, InputSpoilt):
        slots[:] = [None if error.is_spoilt(data) else data for data in slots]
        for buffer in inputs:
            if error.is_spoilt(buffer.data):
                buffer.give_up()
