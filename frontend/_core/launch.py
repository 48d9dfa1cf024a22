"""Write a compiled kernel's arguments, and hand it to the CUDA driver."""

import ctypes
from collections.abc import Sequence
from typing import Any

import cython

# How an argument's 8 bytes are filled: from a tensor, from a dynamic value, or by a sum of products.
ADDRESS, FLOAT64, FLOAT32, SIGNED, UNSIGNED, BOOLEAN, CONSTANT, PRODUCT = range(8)
WHOLE, REAL, IMAGINARY = range(3)
_ADDRESS, _FLOAT64, _FLOAT32, _SIGNED, _UNSIGNED = ADDRESS, FLOAT64, FLOAT32, SIGNED, UNSIGNED
_CONSTANT, _PRODUCT, _REAL = CONSTANT, PRODUCT, REAL
_FIELDS = 5


class Arguments:
    """Fills a kernel's argument buffer `words`, a ctypes array of int64, by a table of rules.

    A rule is `(word, how, slot, second, factor)`, where `second` is WHOLE, REAL or IMAGINARY. A PRODUCT
    instead adds `factor * dynamic[slot] * dynamic[second]` to its word, with no last factor if `second` is
    -1.
    """

    def __init__(self, words: Any, rules: Sequence[tuple[int, ...]]) -> None:
        self.words, self._count = words, len(rules)
        self._table = (ctypes.c_int64 * (_FIELDS * len(rules)))()
        self._table[:] = [field for rule in rules for field in rule]
        self._point_to(ctypes.addressof(words), ctypes.addressof(self._table))

    def _point_to(self, start: int, table: int) -> None:
        if cython.compiled:
            self._rules = cython.cast(cython.p_longlong, table)
            self._signed = cython.cast(cython.p_longlong, start)
            self._unsigned = cython.cast(cython.p_size_t, start)
            self._doubles = cython.cast(cython.p_double, start)
            self._floats = cython.cast(cython.p_float, start)
        else:
            kinds = ctypes.c_int64, ctypes.c_uint64, ctypes.c_double, ctypes.c_float
            views: list[Any] = [ctypes.cast(start, ctypes.POINTER(kind)) for kind in kinds]
            self._rules, (self._signed, self._unsigned, self._doubles, self._floats) = self._table[:], views

    def fill(self, tensors: Sequence[Any], dynamic: list[Any]) -> None:
        for number in range(self._count):
            first = _FIELDS * number
            word, how, slot = self._rules[first], self._rules[first + 1], self._rules[first + 2]
            second, factor = self._rules[first + 3], self._rules[first + 4]
            if how == _ADDRESS:
                self._unsigned[word] = tensors[slot].data_ptr()
            elif how == _CONSTANT:
                self._signed[word] = factor
            elif how == _PRODUCT:
                term = dynamic[slot]
                times = 1 if second < 0 else dynamic[second]
                self._signed[word] += factor * term * times
            else:
                value = dynamic[slot]
                if second:
                    value = value.real if second == _REAL else value.imag
                if how == _FLOAT64:
                    self._doubles[word] = value
                elif how == _FLOAT32:
                    self._floats[2 * word] = value
                elif how == _SIGNED:
                    self._signed[word] = value
                elif how == _UNSIGNED:
                    self._unsigned[word] = value
                else:
                    self._signed[word] = 1 if value else 0


class Launcher:
    """A function of `(tensors, dynamic)` that launches on the current stream, for one thread at a time.

    `call` is a `driver.Call` on the words of `arguments`, whose first is the number of programs.
    """

    def __init__(self, call: Any, arguments: Arguments) -> None:
        self._call, self._arguments, self._device = call, arguments, call.device
        self._current_device, self._current_stream = call.current_device, call.current_stream
        self._entry, self._config, self._function, self._pointers = call.launch_addresses
        self._grid, self._stream = _words_at(call.grid_address), _words_at(call.stream_address)

    def __call__(self, tensors: Sequence[Any], dynamic: list[Any]) -> None:
        self._arguments.fill(tensors, dynamic)
        self._grid[0] = self._arguments._signed[0] + 0x100000000  # the high half is the grid's y: 1
        self._stream[0] = self._current_stream(self._device)
        # A thread that has not used the device yet has no context, so a failure is tried again with one.
        if self._current_device() != self._device or self._status():
            self._call.launch_in_context()

    def _status(self) -> int:
        if not cython.compiled:
            return self._call.launch()
        else:
            with cython.nogil:  # it waits while the device's queue is full
                status = cython.cast(Entry, self._entry)(self._config, self._function, self._pointers, 0)
            return status


def _words_at(address: int) -> Any:
    if cython.compiled:
        return cython.cast(cython.p_size_t, address)
    else:
        return ctypes.cast(address, ctypes.POINTER(ctypes.c_size_t))
