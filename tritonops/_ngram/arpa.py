"""Read an ARPA file, a chunk of lines at a time."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tritonops._ngram import tables

HIGHEST_ORDER = 6
MOST_NGRAMS = 500_000_000
UNKNOWN, START, END = range(3)
MARKS = b"<unk>", b"<s>", b"</s>"

_CHUNK_BYTES = 1 << 20
_LONGEST_LINE = 1 << 16
_LONGEST_HEADER = 1000  # lines, with any comments before it
_LOG_ZERO = -99.0  # as ARPA files write it
_LEAST_LOG = -1e6  # anything less, such as -inf, stands for that
_MISSING_UNKNOWN = -100.0  # as in KenLM
_COUNT = re.compile(rb"ngram\s+(\d{1,30})\s*=\s*(\d{1,30})")


class Contents(NamedTuple):
    order: int
    words: list[bytes]  # by id, with MARKS first
    keys: np.ndarray  # of every n-gram: its words' ids, chained
    values: np.ndarray  # its log10 probability and back-off weight, paired


def read(path: str | os.PathLike[str]) -> Contents:
    with open(path, "rb") as file:
        reader = _Reader(
            os.fspath(path), gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        )
        try:
            return reader.contents()
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise reader.error(f"the compressed data is cut short or damaged ({error})") from error


class _Reader:
    def __init__(self, name: str, file: io.BufferedIOBase) -> None:
        self._name, self._file = name, file
        self._line = 1  # the one to be read next
        self._counts: list[int] = []
        self._order, self._seen = 1, 0  # the section being read, and its n-grams so far
        self._ids = {word: number for number, word in enumerate(MARKS)}
        self._keys: list[np.ndarray] = []
        self._values: list[np.ndarray] = []

    def error(self, message: str, line: int | None = None) -> ValueError:
        return ValueError(f"NGramModel.from_arpa: {self._name}, line {line or self._line}: {message}")

    def contents(self) -> Contents:
        self._read_header()
        for chunk in self._chunks():
            if self._read_chunk(chunk):
                self._file.read(_LONGEST_LINE)  # gzip checks its sum at the end
                keys, values = np.concatenate(self._keys), np.concatenate(self._values)
                words = [word for word in self._ids if word != b"<UNK>"]
                return Contents(len(self._counts), words, keys, values)
        raise self.error(
            f"the file is cut short: it ends after {self._seen} of its {self._counts[self._order - 1]} "
            f"{self._order}-grams, with no \\end\\"
        )

    def _read_header(self) -> None:
        begun = False
        while self._line <= _LONGEST_HEADER and (raw := self._file.readline(_LONGEST_LINE)):
            line = raw.removeprefix(b"\xef\xbb\xbf").strip()
            if not begun:
                begun = line == b"\\data\\"
            elif line == b"\\1-grams:" and self._counts:
                self._line += 1
                return
            elif line:
                self._read_count(line)
            self._line += 1
        if begun:
            raise self.error("the file is cut short: it has no \\1-grams:")
        raise self.error("there is no \\data\\ up to here, so this is not an ARPA file, plain or gzipped")

    def _read_count(self, line: bytes) -> None:
        order, match = len(self._counts) + 1, _COUNT.fullmatch(line)
        if not match or int(match[1]) != order:
            raise self.error(f"expected 'ngram {order}=COUNT', got {_shown(line)}")
        if order > HIGHEST_ORDER:
            raise self.error(f"the order is {order} or more, and the limit is {HIGHEST_ORDER}")
        self._counts.append(int(match[2]))
        if sum(self._counts) > MOST_NGRAMS:
            raise self.error(
                f"the header claims {sum(self._counts):,} n-grams, and the limit is {MOST_NGRAMS:,}"
            )

    def _chunks(self) -> Iterator[bytes]:
        """Whole lines. A last one with no line break may be part of a line, so it counts only as the end."""
        rest = b""
        while data := self._file.read1(_CHUNK_BYTES):
            lines, newline, rest = (rest + data).rpartition(b"\n")
            if newline:
                yield lines + newline
            if len(rest) > _LONGEST_LINE:
                raise self.error(f"the line is longer than {_LONGEST_LINE} bytes")
        if rest.strip() == b"\\end\\":
            yield rest + b"\n"

    def _read_chunk(self, chunk: bytes) -> bool:
        """Returns whether it held the end."""
        text = np.frombuffer(chunk, np.uint8)
        is_space = (text == 32) | (text - np.uint8(9) < 5)  # the bytes that `split` splits at
        starts = np.flatnonzero(~is_space & np.concatenate([[True], is_space[:-1]]))
        fields = np.fromiter(chunk.split(), object, len(starts))
        ends = np.searchsorted(starts, np.flatnonzero(text == 10))
        widths = np.diff(ends, prepend=0)
        filled = np.flatnonzero(widths)
        firsts, widths, lines = (ends - widths)[filled], widths[filled], self._line + filled
        self._line += len(ends)

        done = 0
        for heading in np.flatnonzero(text[starts[firsts]] == ord("\\")):
            self._read_ngrams(fields, firsts[done:heading], widths[done:heading], lines[done:heading])
            self._end_section(fields[firsts[heading]], lines[heading])
            if self._order > len(self._counts):
                return True
            done = heading + 1
        self._read_ngrams(fields, firsts[done:], widths[done:], lines[done:])
        return False

    def _read_ngrams(
        self, fields: np.ndarray, firsts: np.ndarray, widths: np.ndarray, lines: np.ndarray
    ) -> None:
        """For each line: the index of its first field, how many it has, and its number."""
        order, count = self._order, self._counts[self._order - 1]
        has_backoff = widths == order + 2
        if (bad := ~has_backoff & (widths != order + 1)).any():
            raise self.error(
                f"a {order}-gram has {order + 1} fields, or {order + 2} with a back-off weight, "
                f"but this line has {widths[bad][0]}",
                lines[bad][0],
            )
        if self._seen + len(lines) > count:
            raise self.error(
                f"there are more {order}-grams than the header's {count}", lines[count - self._seen]
            )
        self._seen += len(lines)

        backoffs = np.zeros(len(lines), np.float32)
        backoffs[has_backoff] = self._logarithms(fields[firsts[has_backoff] + order + 1], lines[has_backoff])
        # Some tools round a probability to just above 1.
        self._values.append(tables.paired(np.minimum(self._logarithms(fields[firsts], lines), 0), backoffs))
        keys = np.zeros(len(lines), np.uint64)
        for place in range(1, order + 1):
            to_id = self._new_id if order == 1 else self._ids.__getitem__
            ids = self._converted(to_id, fields[firsts + place], np.uint64, lines, "among the 1-grams")
            keys = tables.chained(keys, ids)
        self._keys.append(keys)

    def _new_id(self, word: bytes) -> int:
        number = UNKNOWN if word == b"<UNK>" else len(self._ids) - (b"<UNK>" in self._ids)
        return self._ids.setdefault(word, number)

    def _logarithms(self, fields: np.ndarray, lines: np.ndarray) -> np.ndarray:
        numbers = self._converted(float, fields, np.float64, lines, "a number")
        if (bad := ~(numbers < -_LOG_ZERO)).any():
            raise self.error(f"{_shown(fields[bad][0])} is not a usable logarithm", lines[bad][0])
        return np.where(numbers < _LEAST_LOG, _LOG_ZERO, numbers).astype(np.float32)

    def _converted(
        self, convert: Callable[[bytes], Any], fields: np.ndarray, dtype: type, lines: np.ndarray, wanted: str
    ) -> np.ndarray:
        left = iter(fields.tolist())
        try:
            return np.fromiter(map(convert, left), dtype, len(fields))
        except (KeyError, ValueError):
            bad = len(fields) - 1 - len(list(left))
            raise self.error(f"{_shown(fields[bad])} is not {wanted}", lines[bad]) from None

    def _end_section(self, heading: bytes, line: int) -> None:
        order, count = self._order, self._counts[self._order - 1]
        if self._seen != count:
            raise self.error(f"the {order}-grams end after {self._seen}, but the header claims {count}", line)
        expected = "\\end\\" if order == len(self._counts) else f"\\{order + 1}-grams:"
        if heading != expected.encode():
            raise self.error(
                f"expected {expected} as the header has order {len(self._counts)}, got {_shown(heading)}",
                line,
            )
        if order == 1:
            self._complete_marks(line)
        self._order, self._seen = order + 1, 0

    def _complete_marks(self, line: int) -> None:
        keys = tables.chained(np.zeros(len(MARKS), np.uint64), np.arange(len(MARKS)))
        present = np.isin(keys, np.concatenate(self._keys))
        for mark in START, END:
            if not present[mark]:
                raise self.error(f"the 1-grams end without {MARKS[mark].decode()}", line)
        if not present[UNKNOWN]:
            self._keys.append(keys[[UNKNOWN]])
            self._values.append(
                tables.paired(np.full(1, _MISSING_UNKNOWN, np.float32), np.zeros(1, np.float32))
            )


def _shown(text: bytes) -> str:
    return f"'{text[:60].decode(errors='replace')}'"
