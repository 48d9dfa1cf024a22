"""Read an ARPA file, a chunk of lines at a time."""

import functools
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tritonops._ngram import lexicon, tables
from tritonops._ngram.lexicon import END, MARKS, START, UNKNOWN

HIGHEST_ORDER = 6
MOST_NGRAMS = 500_000_000

_CHUNK_BYTES = 1 << 18
_LONGEST_LINE = 1 << 16
_LONGEST_HEADER = 1000  # lines, with any comments before it
_LOG_ZERO = -99.0  # as ARPA files write it
_LEAST_LOG = -1e6  # anything less, such as -inf, is read as _LOG_ZERO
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


class _Fields(NamedTuple):
    texts: np.ndarray
    keys: np.ndarray  # hashes, by which words are looked up several times faster than in a dict


class _Reader:
    def __init__(self, name: str, file: io.BufferedIOBase) -> None:
        self._name, self._file = name, file
        self._line = 1  # the number of the next line
        self._counts: list[int] = []
        self._order, self._seen = 1, 0  # the section being read, and its n-grams so far
        self._ids = {word: number for number, word in enumerate(MARKS)}
        self._unigrams: list[tuple[np.ndarray, np.ndarray]] = []  # their words' keys and ids
        self._hasher = lexicon.SpanHasher(_CHUNK_BYTES + _LONGEST_LINE)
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
                return Contents(len(self._counts), list(self._ids), keys, values)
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
        """Chunks of whole lines. An unterminated last line may be cut short, so it must be the end mark."""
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
        """Returns whether the chunk held the file's end mark."""
        text = np.frombuffer(chunk, np.uint8)
        is_space = (text == 32) | (text - np.uint8(9) < 5)  # the bytes that `split` splits at
        starts, ends = np.flatnonzero(np.diff(is_space, prepend=True)).reshape(-1, 2).T
        fields = _Fields(
            np.fromiter(chunk.split(), object, len(starts)), self._hasher.keys(text, starts, ends)
        )
        breaks = np.searchsorted(starts, np.flatnonzero(text == 10))
        widths = np.diff(breaks, prepend=0)
        filled = np.flatnonzero(widths)
        firsts, widths, lines = (breaks - widths)[filled], widths[filled], self._line + filled
        self._line += len(breaks)

        done = 0
        for heading in np.flatnonzero(text[starts[firsts]] == ord("\\")).tolist():
            self._read_ngrams(fields, firsts[done:heading], widths[done:heading], lines[done:heading])
            self._end_section(fields.texts[firsts[heading]], lines[heading])
            if self._order > len(self._counts):
                return True
            done = heading + 1
        self._read_ngrams(fields, firsts[done:], widths[done:], lines[done:])
        return False

    def _read_ngrams(
        self, fields: _Fields, firsts: np.ndarray, widths: np.ndarray, lines: np.ndarray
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

        log10s = np.minimum(self._logarithms(fields.texts[firsts], lines), 0)  # some tools round to above 0
        backoffs = np.zeros_like(log10s)
        backoffs[has_backoff] = self._logarithms(
            fields.texts[firsts[has_backoff] + order + 1], lines[has_backoff]
        )
        self._values.append(tables.paired(log10s, backoffs))
        words = firsts[:, None] + np.arange(1, order + 1)
        ids = self._new_ids(fields, words) if order == 1 else self._known_ids(fields, words, lines)
        self._keys.append(functools.reduce(tables.chained, ids.T, np.zeros(len(lines), np.uint64)))

    def _new_ids(self, fields: _Fields, words: np.ndarray) -> np.ndarray:
        texts = (MARKS[UNKNOWN] if text == b"<UNK>" else text for text in fields.texts[words[:, 0]])
        ids = np.fromiter((self._ids.setdefault(text, len(self._ids)) for text in texts), np.int32)
        self._unigrams.append((fields.keys[words[:, 0]], ids))
        return ids[:, None]

    def _known_ids(self, fields: _Fields, words: np.ndarray, lines: np.ndarray) -> np.ndarray:
        found, ids, _ = tables.look_up(self._vocabulary, fields.keys[words])
        if not found.all():
            word = fields.texts[words[~found][0]]
            raise self.error(f"{_shown(word)} is not among the 1-grams", lines[~found.all(1)][0])
        return ids.view(np.int32)

    def _logarithms(self, texts: np.ndarray, lines: np.ndarray) -> np.ndarray:
        left = iter(texts.tolist())
        try:
            numbers = np.fromiter(map(float, left), np.float64, len(texts))
        except ValueError:
            failed = len(texts) - 1 - len(list(left))
            raise self.error(f"{_shown(texts[failed])} is not a number", lines[failed]) from None
        if (bad := ~(numbers < -_LOG_ZERO)).any():
            raise self.error(f"{_shown(texts[bad][0])} is not a usable logarithm", lines[bad][0])
        return np.where(numbers < _LEAST_LOG, _LOG_ZERO, numbers).astype(np.float32)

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
            self._end_unigrams(line)
        self._order, self._seen = order + 1, 0

    def _end_unigrams(self, line: int) -> None:
        keys, ids = map(np.concatenate, zip(*self._unigrams))
        for mark in START, END:
            if mark not in ids:
                raise self.error(f"the 1-grams end without {MARKS[mark].decode()}", line)
        if UNKNOWN not in ids:
            self._keys.append(tables.chained(np.zeros(1, np.uint64), UNKNOWN))
            self._values.append(tables.paired(*np.array([[_MISSING_UNKNOWN], [0]], np.float32)))
        self._vocabulary = tables.build(keys, ids)


def _shown(text: bytes) -> str:
    return f"'{text[:60].decode(errors='replace')}'"
