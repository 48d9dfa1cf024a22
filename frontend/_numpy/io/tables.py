"""NumPy's text parsers, with an error or a warning where they would silently drop or replace a value."""

import contextlib
import inspect
import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from frontend._core.location import warning_level
from frontend._numpy.io.npy import name_of, reading

_SPREADSHEET_ERROR = re.compile(r"(#(?:N/A|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!))\s*([,;\t]|$)")
# With any of these options, the caller of genfromtxt has chosen what becomes of non-numeric text.
_ABOUT_GAPS = {"converters", "filling_values", "loose"}


class _Lines:
    """A file's lines, which print as the file's name in NumPy's warnings."""

    def __init__(self, lines: Iterable[Any], file: Any) -> None:
        self._lines, self._file = lines, file

    def __iter__(self) -> Iterator[Any]:
        return iter(self._lines)

    def __str__(self) -> str:
        return name_of(self._file).strip("'")


def _without_false_comments(lines: Iterable[Any]) -> Iterator[Any]:
    for number, line in enumerate(lines, 1):
        text = line.decode("latin-1") if isinstance(line, bytes) else line
        if "#" in text and (error := _SPREADSHEET_ERROR.match(text)):
            raise ValueError(
                f"line {number} starts with {error[1]!r}, and would be dropped as a comment; "
                "pass comments=None to read it, or comments='#' to drop it"
            )
        yield line


@contextlib.contextmanager
def _opened(reader: Callable[..., Any], args: Any, kwargs: Any) -> Iterator[tuple[Any, Iterable[Any], Any]]:
    """The file, its lines, and the reader's other arguments by name."""
    # Spreadsheets start a file with a byte order mark, which would spoil its first number or name.
    options = {"encoding": "utf-8-sig", **inspect.signature(reader).bind(*args, **kwargs).arguments}
    lines = file = options.pop("fname")
    with reading(reader.__name__, file), contextlib.ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            lines = stack.enter_context(
                np.lib.npyio.DataSource().open(os.fspath(file), "rt", options["encoding"])
            )
        yield file, lines if "comments" in options else _without_false_comments(lines), options


def loadtxt(*args: Any, **kwargs: Any) -> Any:
    with _opened(np.loadtxt, args, kwargs) as (file, lines, options):
        return np.loadtxt(_Lines(lines, file), **options)


def genfromtxt(*args: Any, **kwargs: Any) -> Any:
    """`numpy.genfromtxt`, but it warns if non-numeric text becomes NaN or -1, as with a wrong delimiter."""
    with _opened(np.genfromtxt, args, kwargs) as (file, lines, options):
        if _ABOUT_GAPS & options.keys():
            return np.genfromtxt(_Lines(lines, file), **options)
        first, second = (_Lines(copy, file) for copy in itertools.tee(lines))  # a pipe can be read only once
        try:
            return np.genfromtxt(first, loose=False, **options)
        except ValueError as error:
            if not (cause := str(error)).startswith("Cannot convert string"):
                raise
        values = np.genfromtxt(second, **options)
    warnings.warn(
        f"genfromtxt: {name_of(file)} has text that is no number, now taken for a gap: {cause}. "
        "Check `delimiter` and `skip_header`, name it in `missing_values`, or pass loose=True",
        stacklevel=warning_level(),
    )
    return values
