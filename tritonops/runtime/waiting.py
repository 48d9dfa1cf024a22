"""Print a notice on a terminal when compiling keeps the program waiting."""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Iterator

_PATIENCE_SECONDS = 2.0
_SHORTEST_COMPILE_SECONDS = 0.03  # a shorter wait found its kernel ready


class Waits:
    """A cold start is many short waits, so those that follow one another closely count as one.

    It is not thread-safe: callers hold a lock.
    """

    def __init__(self) -> None:
        self._seconds, self._last_end, self._has_told = 0.0, -math.inf, False

    @contextlib.contextmanager
    def compiling(self, what: str) -> Iterator[None]:
        start = time.monotonic()
        if start - self._last_end > _PATIENCE_SECONDS:
            self._seconds, self._has_told = 0.0, False
        timer = None
        try:
            if not self._has_told and _is_terminal():
                timer = threading.Timer(_PATIENCE_SECONDS - self._seconds, self._tell, [what])
                timer.daemon = True
                with contextlib.suppress(RuntimeError):  # no thread starts while Python exits
                    timer.start()
            yield
        finally:
            if timer:
                timer.cancel()
            end = time.monotonic()
            if end - start > _SHORTEST_COMPILE_SECONDS:
                self._seconds, self._last_end = self._seconds + end - start, end

    def _tell(self, what: str) -> None:
        self._has_told = True
        with contextlib.suppress(OSError, ValueError):
            print(
                f"tritonops: compiling {what} for the GPU; later runs find kernels on disk", file=sys.stderr
            )


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # it is None, or closed
        return False
