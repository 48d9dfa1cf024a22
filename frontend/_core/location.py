"""The line of the user's program that recorded an op."""

import os
import sys
from types import CodeType
from typing import NamedTuple

# A code object and an instruction offset: cheap to take, and decoded only when shown.
Position = tuple[CodeType, int]

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Files(dict[str, bool]):
    """Looking a file up costs half as much as matching its name, and every op does so for several frames."""

    def __missing__(self, file: str) -> bool:
        self[file] = ours = file.startswith(_PACKAGE)
        return ours


is_ours = _Files()


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def caller() -> Position:
    frame = sys._getframe(2)
    while is_ours[frame.f_code.co_filename] and (back := frame.f_back) is not None:
        frame = back
    return frame.f_code, frame.f_lasti


def warning_level() -> int:
    """The `stacklevel` that attributes the caller's warning to the user's line."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back is not None and is_ours[frame.f_code.co_filename]:
        level, frame = level + 1, frame.f_back
    return level


def decode(position: Position | None) -> Location:
    if position is None:
        return Location("<unknown>", 0)
    code, offset = position
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return Location(code.co_filename, line or code.co_firstlineno)
