"""The rows of a loop's sequences and stacks, by the number of the step."""

from collections.abc import Iterator, Sequence
from typing import Any

from frontend._backends.backend import Stacks


class Rows:
    """A sequence or a stack. Its rows may lie in several pieces, one after another."""

    def __init__(self, stacks: Stacks, pieces: Sequence[Any]) -> None:
        self._stacks, self.pieces = stacks, [piece for piece in pieces if piece.shape[0]]
        self._lengths = [piece.shape[0] for piece in self.pieces]  # asking a tensor at each step is slow
        self._are_buffers = all(map(stacks.are_buffers, self.pieces))

    def _row(self, place: int) -> Any:
        for piece, length in zip(self.pieces, self._lengths):
            if place < length:
                return piece[place]
            place -= length
        raise AssertionError("a step past the last row")

    def read(self, place: int) -> Any:
        """The row as a buffer that a kernel can read."""
        return self._row(place) if self._are_buffers else self._stacks.joined([self._row(place)])

    def target(self, place: int) -> Any:
        """The row as a buffer that a kernel can write to, or None if it is not aligned for that."""
        return self._row(place) if self._are_buffers else None

    def write(self, place: int, buffer: Any) -> None:
        self._stacks.fill(self._row(place), buffer)

    def spans(self, start: int, other: "Rows") -> Iterator[tuple[Any, Any]]:
        """Its rows from `start` on, each run of them with as many of `other`, until that ends."""
        (theirs,), (wanted,), done = other.pieces, other._lengths, 0
        for piece, length in zip(self.pieces, self._lengths):
            if (count := min(length - start, wanted - done)) > 0:
                yield piece[start : start + count], theirs if count == wanted else theirs[done : done + count]
                done += count
            start = max(start - length, 0)
