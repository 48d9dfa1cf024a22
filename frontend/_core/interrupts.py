"""Put off signals while an array is between its old value and its new one.

Python runs a signal's handler in the main thread, between any two calls, and the handler may raise. From
`hold` to `release`, our handler stands in for the user's, and `signals.mode` says when theirs is called.
"""

import _signal  # type: ignore[import-not-found]  # the wrappers in `signal` take microseconds each
import os
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

_Result = TypeVar("_Result")

LATER = 0  # at the next `deliver`
IF_REPEATED = 1  # the same, unless the signal comes again: the work may hang
AT_ONCE = 2

_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_WATCHED = tuple([getattr(_signal, name) for name in _NAMES if hasattr(_signal, name)])
_get_handler, _set_handler, _this_thread = _signal.getsignal, _signal.signal, threading.get_ident


class Signals:
    __slots__ = ("handlers", "main_thread", "mode", "noted", "swapped")

    def __init__(self) -> None:
        self.main_thread = threading.main_thread().ident
        self.mode = AT_ONCE
        self.handlers: dict[int, Any] = {}  # the user's
        self.swapped: list[int] = []  # signals whose handler is to be put back
        self.noted: list[int] = []  # signals that have come, and whose handler is still to be called


signals = _signals = Signals()


def hold() -> bool:
    """Put signals off until `release`. After False, nothing was put off and `release` must not be called."""
    if _signals.swapped or _this_thread() != _signals.main_thread:
        return False
    try:
        _signals.mode = LATER
        _swap()
    except BaseException:  # from a handler that was not swapped yet
        release()
        raise
    return len(_signals.swapped) > 0


def release() -> None:
    """Put the user's handlers back, and call them for the signals that have come."""
    swapped = _signals.swapped
    try:
        while swapped:
            _set_handler(swapped[-1], _signals.handlers[swapped[-1]])
            del swapped[-1]
        if _signals.noted:
            deliver()
    except BaseException:  # from one handler, which must not keep the others from their turn
        release()
        raise


def deliver() -> None:
    """Call the handlers of the signals that have come. If one raises, further signals are put off."""
    mode, noted = _signals.mode, _signals.noted
    while noted:
        _signals.mode = LATER
        number = noted.pop(0)
        handler = _signals.handlers[number]
        try:
            if callable(handler):
                handler(number, sys._getframe())
            else:  # the handler has handed the signal back to the system
                _signal.raise_signal(number)
        finally:
            if _signals.swapped:  # a handler may install another, as for a second Ctrl-C
                _swap()
        _signals.mode = mode


def uninterrupted(function: Callable[..., _Result], *args: Any) -> _Result:
    """Call `function` with signals put off until it ends, even within a step that allows them."""
    if hold():
        try:
            return function(*args)
        finally:
            release()
    if not _signals.swapped or _this_thread() != _signals.main_thread:
        return function(*args)
    mode, _signals.mode = _signals.mode, LATER
    try:
        return function(*args)
    finally:
        _signals.mode = mode
        if mode == AT_ONCE:
            deliver()


def is_interrupt(error: BaseException) -> bool:
    """Whether a signal handler raised `error`, as for a time limit. Code that swallows errors must check."""
    codes = set()
    for number in _signal.valid_signals():
        handler = _get_handler(number)
        handler = _signals.handlers[number] if handler is _on_signal else handler
        handler = getattr(handler, "func", handler)  # of a partial
        if callable(handler):
            codes.add(getattr(handler, "__code__", None) or getattr(handler.__call__, "__code__", None))
    return not codes.isdisjoint([frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)])


def _swap() -> None:
    swapped = _signals.swapped
    for number in _WATCHED:
        handler = _get_handler(number)
        if callable(handler):
            if handler is not _on_signal:
                _signals.handlers[number] = handler
            if number not in swapped:
                swapped.append(number)
            try:
                _set_handler(number, _on_signal)
            except ValueError as error:
                if is_interrupt(error):
                    raise
                swapped.clear()  # an embedded interpreter's main thread need not be the one that gets signals
                return
        elif number in swapped:
            _signals.handlers[number] = handler


def _on_signal(number: int, frame: FrameType | None) -> None:
    if not _signals.swapped:  # a plugin has kept this handler, and put it back after the release
        _signals.handlers[number](number, frame)
        return
    is_repeated = number in _signals.noted
    _signals.noted.append(number)
    if _signals.mode == AT_ONCE or (_signals.mode == IF_REPEATED and is_repeated):
        deliver()


def _after_fork() -> None:
    _signals.main_thread = _this_thread()
    _signals.noted.clear()
    release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
