"""The global lock. A flush holds it, and so does an op from reading its operands to writing its result."""

import os
import threading
from typing import Any

import cython

if not cython.compiled:
    from threading import get_ident


class Lock:
    """A quick reentrant lock. It is used only when compiled, as the GIL must guard its fields.

    `_gate`, a real lock, is touched only when threads contend.
    """

    def __init__(self) -> None:
        self.depth = self._owner = 0
        self._open_the_gate()

    def _open_the_gate(self) -> None:
        self._gate, self._is_shut, self._waiting = threading.Lock(), False, 0

    def acquire(self) -> None:
        thread = get_ident()
        if (self.depth and self._owner != thread) or (not self.depth and self._waiting):
            if not (self._is_shut or self._waiting):
                self._is_shut = self._gate.acquire()  # on behalf of the owner, who will release it
            self._waiting += 1
            try:
                self._gate.acquire()
            finally:
                self._waiting -= 1
            self._is_shut = True
        self._owner = thread
        self.depth += 1

    def release(self) -> None:
        self.depth -= 1
        if not self.depth and self._is_shut:
            self._is_shut = False
            self._gate.release()

    def _is_owned(self) -> bool:
        return self.depth > 0 and self._owner == get_ident()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self.release()


lock: Any = Lock() if cython.compiled else threading.RLock()
_lock = lock


def _release_in_child() -> None:
    if cython.compiled:
        _lock._open_the_gate()  # the threads that waited are gone
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_release_in_child)


def is_idle() -> bool:
    """Whether no thread holds the lock. Compiled code that calls no Python then need not take it."""
    return cython.compiled and _lock.depth == 0
