"""The line of the user's program that recorded an op."""

import os
import sys
from types import CodeType, FrameType
from typing import Any, NamedTuple

import cython

# A code object and an instruction offset: cheap to take, and decoded only when shown.
Position = tuple[CodeType, int]

_CORE = os.path.dirname(sys.modules[__package__ or ""].__file__ or "") + os.sep
_FRONTEND = os.path.dirname(os.path.dirname(_CORE))
# tritonops has the functions of `nn`, which record ops too.
_PACKAGES = _FRONTEND + os.sep, os.path.join(os.path.dirname(_FRONTEND), "tritonops", "")
_top_frame = sys._getframe  # compiled code has no frame, so there this gives its caller's
_last_code: Any = None  # the last code object that was found to be the user's
_recent: list[Any] = [(None, 0)] * 64  # a cache by offset, so that a loop's turns share their positions


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGES)


def _first_outside(folders: Any) -> Any:
    frame = _top_frame()
    while _file_of(frame).startswith(folders) and (outer := frame.f_back) is not None:
        frame = outer
    return frame


def _file_of(frame: Any) -> str:
    if cython.compiled:  # `f_code` calls the audit hooks
        return PyFrame_GetCode(cython.cast(cython.pointer[PyFrameObject], frame)).co_filename
    else:
        return frame.f_code.co_filename


def users_frame() -> FrameType:
    return _first_outside(_PACKAGES)


def frame_above_the_core() -> FrameType:
    return _first_outside(_CORE)


def calling_module() -> str:
    """The name of the module whose code has called the core."""
    if not cython.compiled:
        name = frame_above_the_core().f_globals.get("__name__")
    else:
        name = cython.cast(dict, PyEval_GetGlobals()).get("__name__") if PyEval_GetGlobals() else None
    return name if type(name) is str else ""


def caller() -> Position | None:
    global _last_code
    if cython.compiled:
        if not PyEval_GetFrame():  # as when it is the target of a thread
            return None
        code = PyFrame_GetCode(PyEval_GetFrame())
        if code is _last_code:
            offset = PyFrame_GetLasti(PyEval_GetFrame())
            place = (offset >> 1) & 63
            if _offsets[place] != offset or (position := _recent[place])[0] is not code:
                position = code, offset
                _offsets[place], _recent[place] = offset, position
            return position
    frame = _first_outside(_PACKAGES)
    _last_code = code = frame.f_code
    return code, frame.f_lasti


def warning_level() -> int:
    """The `stacklevel` that attributes the caller's warning to the user's line."""
    level, frame, users = 1, frame_above_the_core(), users_frame()
    while frame is not users and frame.f_back is not None:
        level, frame = level + 1, frame.f_back
    return level


def decode(position: Position | None) -> Location:
    if position is None:
        return Location("<unknown>", 0)
    code, offset = position
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return Location(code.co_filename, line or code.co_firstlineno)
