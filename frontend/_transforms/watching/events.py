"""Have Python report this thread's calls and instructions, beside a debugger or coverage.

Python 3.11 has only `settrace`. Later versions need `sys.monitoring`: with several threads, their `settrace`
crashes (3.12) or drops instructions (3.13).
"""

import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, Protocol

from frontend._transforms.watching.libraries import TRUSTED, package


class Listener(Protocol):
    gets_events: bool  # false for a call from a debugger's prompt, of which Python reports nothing

    def start(self, frame: FrameType) -> bool:
        """The frame starts or resumes. Returns whether its instructions should be reported."""

    def step(self, frame: FrameType, error: BaseException | None = None) -> None:
        """The frame is about to run an instruction, or `error` was raised in it."""

    def leave(self, frame: FrameType) -> None: ...


class _Trusted(dict[Any, bool]):
    """Whether a module is trusted, by its name. Cached, as every call inside `frontend` asks."""

    def __missing__(self, module: Any) -> bool:
        self[module] = is_trusted = package(module) in TRUSTED
        return is_trusted


_is_trusted = _Trusted()


def _probe() -> None:
    """Called first, to test that events arrive."""


def _by_settrace(listener: Listener, f: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    previous: Any = sys.gettrace()

    def on_call(frame: FrameType, event: str, arg: Any) -> Any:
        listener.gets_events, theirs = True, None
        if previous is not None:
            installed = sys.gettrace()
            theirs = previous(frame, event, arg)
            if sys.gettrace() is not installed:  # coverage puts its own back at each call
                sys.settrace(installed)
        if _is_trusted[frame.f_globals.get("__name__")] or not listener.start(frame):
            return theirs
        return _FrameTrace(listener, frame, theirs)

    try:
        sys.settrace(on_call)
        _probe()
        return f(*args, **kwargs)
    finally:
        if sys.gettrace() is on_call:
            sys.settrace(previous)
        else:
            listener.gets_events = False


class _FrameTrace:
    """A frame's trace function. It forwards events to the one it displaces, such as a debugger's."""

    def __init__(self, listener: Listener, frame: FrameType, theirs: Any) -> None:
        self._listener, self._theirs, self._passes_opcodes = listener, theirs, frame.f_trace_opcodes
        frame.f_trace_opcodes = True

    def __call__(self, frame: FrameType, event: str, arg: Any) -> "_FrameTrace":
        if event == "opcode":
            self._listener.step(frame)
        elif event == "exception":
            self._listener.step(frame, arg[1])
        elif event == "return":
            self._listener.leave(frame)
            frame.f_trace_opcodes = self._passes_opcodes  # a generator's frame lives on
        if self._theirs is not None and (event != "opcode" or self._passes_opcodes):
            self._theirs = self._theirs(frame, event, arg) or self._theirs
        return self


class _Monitor:
    """Reports through `sys.monitoring`, whose events are process-wide: on while any thread listens."""

    def __init__(self, monitoring: Any) -> None:
        self._api, self._lock, self._tool = monitoring, threading.Lock(), None
        self._listeners: dict[int, tuple[Listener, ...]] = {}  # by thread
        self._codes: dict[int, CodeType] = {}  # whose instructions are reported
        kinds = monitoring.events
        self._starts = kinds.PY_START | kinds.PY_RESUME | kinds.PY_THROW | kinds.RAISE | kinds.PY_UNWIND
        self._steps = kinds.INSTRUCTION | kinds.PY_RETURN | kinds.PY_YIELD

    def __call__(self, listener: Listener, f: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        thread = threading.get_ident()
        outer = self._listeners.get(thread, ())
        try:
            self._listen(thread, (*outer, listener))
            _probe()
            return f(*args, **kwargs)
        finally:
            try:
                self._listen(thread, outer)
            except KeyboardInterrupt:  # a listener that stayed would slow the whole process for good
                self._listen(thread, outer)
                raise

    def _listen(self, thread: int, listeners: tuple[Listener, ...]) -> None:
        with self._lock:
            self._listeners[thread] = listeners
            if not listeners:
                del self._listeners[thread]
            if self._tool is None and not self._register():
                return
            self._api.set_events(self._tool, self._starts if self._listeners else 0)
            if not self._listeners:
                for code in self._codes.values():
                    self._api.set_local_events(self._tool, code, 0)
                self._codes.clear()

    def _register(self) -> bool:
        """The other tool numbers are for debuggers, coverage, profilers and optimisers."""
        api, kinds = self._api, self._api.events
        tool: Any = next((tool for tool in (4, 3) if api.get_tool(tool) in (None, "frontend")), None)
        if tool is None:
            return False
        if api.get_tool(tool) is None:
            api.use_tool_id(tool, "frontend")
        for callback, events in (
            (self._on_start, (kinds.PY_START, kinds.PY_RESUME, kinds.PY_THROW)),
            (self._on_step, (kinds.INSTRUCTION, kinds.RAISE)),
            (self._on_leave, (kinds.PY_RETURN, kinds.PY_YIELD, kinds.PY_UNWIND)),
        ):
            for event in events:
                api.register_callback(tool, event, callback)
        self._tool = tool
        return True

    def _on_start(self, code: CodeType, offset: int, error: BaseException | None = None) -> Any:
        frame, listeners = sys._getframe(1), self._listeners.get(threading.get_ident(), ())
        if code is _probe.__code__:
            listeners[-1].gets_events = True
        elif _is_trusted[frame.f_globals.get("__name__")]:
            return self._api.DISABLE if error is None else None
        elif sum(listener.start(frame) for listener in listeners):
            self._codes[id(code)] = code
            self._api.set_local_events(self._tool, code, self._steps)
        return None

    def _on_step(self, code: CodeType, offset: int, error: BaseException | None = None) -> None:
        for listener in self._listeners.get(threading.get_ident(), ()):
            listener.step(sys._getframe(1), error)

    def _on_leave(self, code: CodeType, offset: int, value: Any) -> None:
        for listener in self._listeners.get(threading.get_ident(), ()):
            listener.leave(sys._getframe(1))


# `reporting(listener, f, args, kwargs)` calls `f`, and reports its events to the listener.
reporting = _Monitor(sys.monitoring) if hasattr(sys, "monitoring") else _by_settrace
