"""The rows of a loop's sequences and stacks, by the number of the step."""

from collections.abc import Iterator, Sequence
from typing import Any

from frontend._backends.backend import Stacks


class Rows:
    """A sequence or a stack. Its rows may lie in several pieces, one after another."""

    def __init__(self, stacks: Stacks, pieces: Sequence[Any]) -> None:
        self._stacks, self.pieces = stacks, [piece for piece in pieces if len(piece)]
        self._are_buffers = all(map(stacks.are_buffers, self.pieces))

    def _row(self, place: int) -> Any:
        for piece in self.pieces:
            if place < piece.shape[0]:
                break
            place -= piece.shape[0]
        return piece[place]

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
        (theirs,), done = other.pieces, 0
        for piece in self.pieces:
            if start < len(piece) and done < len(theirs):
                own = piece[start : start + len(theirs) - done]
                yield own, theirs[done : done + len(own)]
                done += len(own)
            start = max(start - len(piece), 0)
