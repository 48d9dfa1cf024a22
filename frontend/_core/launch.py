"""Hand a compiled kernel to the CUDA driver."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import cython


class Launcher:
    """A function of `(tensors, dynamic)` that launches on the current stream, for one thread at a time.

    `call` is a `driver.Call`, whose first arguments are the tensors' addresses, and then `numbers(dynamic)`.
    """

    def __init__(self, call: Any, numbers: Callable[[list[Any]], Sequence[Any]] | None) -> None:
        self._call, self._numbers, self._pack = call, numbers, call.pack_numbers
        self._device, self._tensors = call.device, call.tensors
        self._current_device, self._current_stream = call.current_device, call.current_stream
        self._entry, self._config, self._function, self._pointers = call.launch_addresses
        self._words, self._stream = _words_at(call.arguments_address), _words_at(call.stream_address)

    def __call__(self, tensors: Sequence[Any], dynamic: list[Any]) -> None:
        for place in range(self._tensors):
            self._words[place] = tensors[place].data_ptr()
        if self._numbers is not None:
            self._pack(*self._numbers(dynamic))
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
