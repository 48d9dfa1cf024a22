"""Whether a user's function is being recorded on placeholders, to be run many times over."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from frontend.graph.node import Hold, next_serial


class Mirror(NamedTuple):
    """A copy that stands for a view whose place is not known until the function runs."""

    base: Hold
    copy: Hold
    pull: Callable[[], None]  # take the copy from the base again
    push: Callable[[], None]  # write it to the base


class Stage(NamedTuple):
    op: str
    start: int  # cells and tapes with lower serials belong to the program outside
    mirrors: list[Mirror]

    def propagate(self, written: Hold) -> None:
        for mirror in self.mirrors:
            if mirror.copy is written:
                mirror.push()
        self._refresh(written)

    def _refresh(self, changed: Hold) -> None:
        for mirror in self.mirrors:
            if mirror.base is changed:
                mirror.pull()
                self._refresh(mirror.copy)


current: ContextVar[Stage | None] = ContextVar("frontend stage", default=None)


@contextmanager
def staged(op: str) -> Iterator[None]:
    token = current.set(Stage(op, next_serial(), []))
    try:
        yield
    finally:
        current.reset(token)


def is_outside(serial: int) -> bool:
    stage = current.get()
    return stage is not None and serial < stage.start


def refuse(what: str, remedy: str) -> None:
    """Raise, while a function is being recorded, for what would happen once and not at every step."""
    stage = current.get()
    if stage is not None:
        raise RuntimeError(f"{stage.op}: the function is recorded only once, so it cannot {what}; {remedy}")
