"""Whether a user's function is being recorded on placeholders, to be run many times over."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from frontend.graph.node import next_serial


class Stage(NamedTuple):
    op: str
    start: int  # cells with lower serials belong to the program outside


current: ContextVar[Stage | None] = ContextVar("frontend stage", default=None)


@contextmanager
def staged(op: str) -> Iterator[None]:
    token = current.set(Stage(op, next_serial()))
    try:
        yield
    finally:
        current.reset(token)


def refuse(what: str, remedy: str) -> None:
    """Raise, while a function is being recorded, for what would happen once and not at every step."""
    stage = current.get()
    if stage is not None:
        raise RuntimeError(f"{stage.op}: the function is recorded only once, so it cannot {what}; {remedy}")
