"""Keep a plugin from changing arrays that are not its own, without copies for a plugin that behaves.

A plugin's first call with each kind of operands is a trial, on copies. If it writes or keeps them, it gets
copies from then on. Otherwise it gets the arrays' own memory, and is only watched. A result is copied if
anything else refers to its memory.
"""

import abc
import gc
import sys
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from frontend._core.counts import counts
from frontend._core.location import warning_level

Run = Callable[[Sequence[Any]], Any]  # the implementation, on these operands


class Isolated(abc.ABC):
    """One implementation of a plugin. A subclass knows one library's arrays."""

    def __init__(self, name: str, overwrites: int | None, has_effect: bool) -> None:
        self.name, self._overwrites = name, overwrites
        self.can_repeat = overwrites is None and not has_effect
        self._is_unruly = False
        self._tried: weakref.WeakKeyDictionary[Any, set[Any]] = weakref.WeakKeyDictionary()

    def __call__(self, run: Run, static: Any, operands: Sequence[Any]) -> Any:
        kinds = tuple(map(self.kind_of, operands))
        places = [i for i, kind in enumerate(kinds) if kind is not None and i != self._overwrites]
        if self._overwrites is not None:
            run = self._in_place(run, self._overwrites)
        if self._is_unruly:
            returned = self.on_copies(run, operands, places)
        elif kinds in self._tried.get(static, ()):
            returned = self.on_originals(run, operands, places)
        else:
            returned, is_conclusive = self.on_trial(run, operands, places)
            if is_conclusive:
                self._tried.setdefault(static, set()).add(kinds)
        several = isinstance(returned, tuple | list)
        results = list(returned) if several else [returned]
        del returned
        for place in range(len(results)):
            self.take_over(results, place)
        return results if several else results[0]

    def _in_place(self, run: Run, place: int) -> Run:
        """If the plugin keeps the operand that it overwrites, the result moves to other memory."""

        def overwrite(operands: Sequence[Any]) -> Any:
            before = self.holders(operands[place])
            alias = self.alias(operands[place])
            returned = run([*operands[:place], alias, *operands[place + 1 :]])
            if returned is not None and returned is not alias:
                return returned
            del returned, alias
            return self.copy(operands[place]) if self.holders(operands[place]) > before else None

        return overwrite

    def on_copies(self, run: Run, operands: Sequence[Any], places: Sequence[int]) -> Any:
        return run([self.copy(x) if i in places else x for i, x in enumerate(operands)])

    def on_trial(self, run: Run, operands: Sequence[Any], places: Sequence[int]) -> tuple[Any, bool]:
        """Run on copies and check them. Returns the result, and whether the trial was conclusive."""
        copies = {place: self.stand_in(operands[place]) for place in places}
        before = self._holders_of(copies)
        returned = self.watching(run, [copies.get(i, x) for i, x in enumerate(operands)], places)
        if not all(self.are_equal(copy, operands[place]) for place, copy in copies.items()):
            self.distrust("writes to")
        several = isinstance(returned, tuple | list)
        if self._holders_of(copies) != before:  # perhaps only the results, or garbage, refer to the copies
            returned = list(map(self.copy, returned)) if several else self.copy(returned)
            gc.collect()
            if self._holders_of(copies) != before:
                self.distrust("keeps")
        return returned, True

    def _holders_of(self, copies: Mapping[int, Any]) -> list[int]:
        return [self.holders(copy) for copy in copies.values()]

    def distrust(self, deed: str) -> None:
        if not self._is_unruly:
            self._is_unruly = True
            warnings.warn(
                f"{self.name} {deed} an input, so it is given copies, which is slower. "
                "To change an input in place, name it in `overwrites`",
                stacklevel=warning_level(),
            )

    @abc.abstractmethod
    def kind_of(self, operand: Any) -> Any:
        """What an implementation is likely to branch on. None for a number or an empty array."""

    @abc.abstractmethod
    def on_originals(self, run: Run, operands: Sequence[Any], places: Sequence[int]) -> Any: ...

    @abc.abstractmethod
    def watching(self, run: Run, operands: Sequence[Any], places: Sequence[int]) -> Any:
        """Run on new views of `operands`, and distrust the plugin if it is seen to write them."""

    @abc.abstractmethod
    def take_over(self, results: list[Any], place: int) -> None:
        """Replace that result by a copy, unless the list is all that refers to its memory."""

    @abc.abstractmethod
    def copy(self, value: Any) -> Any:
        """A dense copy of an array. Any other value is returned as it is."""

    @abc.abstractmethod
    def stand_in(self, operand: Any) -> Any:
        """A copy that the implementation cannot tell from the operand."""

    @abc.abstractmethod
    def alias(self, operand: Any) -> Any: ...

    @abc.abstractmethod
    def holders(self, operand: Any) -> int:
        """A count that goes up by one for each view of the operand's memory."""

    @abc.abstractmethod
    def are_equal(self, first: Any, second: Any) -> bool:
        """Whether two arrays are equal bit for bit."""


class OnArrays(Isolated):
    """For NumPy's arrays. The inputs are read-only, so the trial is for libraries that ignore that flag."""

    def kind_of(self, operand: Any) -> Any:
        if isinstance(operand, np.ndarray) and operand.size:
            return operand.dtype, operand.ndim, operand.size.bit_length(), operand.flags.c_contiguous
        return None

    def on_originals(self, run: Run, operands: Sequence[Any], places: Sequence[int]) -> Any:
        return run(operands)

    def watching(self, run: Run, operands: Sequence[Any], places: Sequence[int]) -> Any:
        return run([self.alias(x) if i in places else x for i, x in enumerate(operands)])

    def take_over(self, results: list[Any], place: int) -> None:
        unshared = object()
        most = sys.getrefcount(unshared) + 1  # for the list, or for the view that stands on it
        link = results[place]
        while isinstance(link, np.ndarray) and sys.getrefcount(link) <= most:
            if link.flags.owndata:
                return
            link = link.base
        results[place] = self.copy(results[place])

    def copy(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        counts.copies += 1
        return np.array(value, order="C")

    def stand_in(self, operand: np.ndarray) -> np.ndarray:
        low, high = np.lib.array_utils.byte_bounds(operand)
        memory, offset = np.empty(high - low, np.uint8), operand.ctypes.data - low
        copy = np.ndarray(operand.shape, operand.dtype, memory, offset, operand.strides)
        copy[...] = operand
        copy.flags.writeable = False
        return copy

    def alias(self, operand: np.ndarray) -> np.ndarray:
        return operand.view()

    def holders(self, operand: np.ndarray) -> int:
        return sys.getrefcount(operand if operand.base is None else operand.base)

    def are_equal(self, first: np.ndarray, second: np.ndarray) -> bool:
        if first.dtype.kind == "c":
            return self.are_equal(first.real, second.real) and self.are_equal(first.imag, second.imag)
        bits = f"u{first.itemsize}"
        return np.array_equal(first.view(bits), second.view(bits))
