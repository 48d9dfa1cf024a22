"""NumPy's file readers. NumPy parses; we move the values to the device, and name the file in errors.

Data that an `Array` cannot hold comes back as NumPy's array.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._core.array import Array
from frontend._numpy.calls.arguments import choice
from frontend._numpy.calls.foreign import adopted
from frontend._numpy.io import dumps, npy, tables
from frontend._numpy.io.writers import save, savetxt, savez, savez_compressed

__all__ = [
    "frombuffer", "fromfile", "fromiter", "fromstring", "genfromtxt", "load", "loadtxt", "save", "savetxt",
    "savez", "savez_compressed",
]  # fmt: skip

_ARRAY, _ARCHIVE = np.lib.format.MAGIC_PREFIX, (b"PK\x03\x04", b"PK\x05\x06")


class _Archive(np.lib.npyio.NpzFile):
    """An .npz file or a dump. Each array is read when it is asked for."""

    zip: Any
    max_header_size: int

    def __init__(self, file: Any, max_header_size: int) -> None:
        source: Any = file if hasattr(file, "read") else os.fsdecode(file)
        super().__init__(source, max_header_size=max_header_size)
        self._file, self._members = file, dict(zip(self.files, self.zip.namelist()))
        self._in_bfloat16 = dumps.bfloat16_members(self.zip)

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(f"{name} is not a file in the archive {npy.name_of(self._file)}")
        member = self._members.get(name, name)
        with npy.reading(f"load: {name!r}", self._file):
            if self.zip is None:
                raise ValueError("it has been closed")
            with self.zip.open(member) as stream:
                if (start := stream.read(len(_ARRAY))) != _ARRAY:
                    return start + stream.read()
            values = npy.read_member(self.zip, member, max_header_size=self.max_header_size)
        return adopted(
            dumps.in_dtype(values, "bfloat16") if member in self._in_bfloat16 else npy.decoded(values)
        )


def load(
    file: Any, mmap_mode: Any = None, allow_pickle: bool = False, fix_imports: bool = True,
    encoding: str = "ASCII", *, max_header_size: int = 10000,
) -> Any:  # fmt: skip
    """An array from an .npy file, or a mapping from an .npz. With `mmap_mode` it is NumPy's memory map.

    Pickled objects are always refused, so the three arguments that are about them have no effect.
    """
    choice("load", "mmap_mode", mmap_mode, [None, "r", "r+", "c"])  # "w+" would empty the file
    with npy.opened(file) as stream:
        start = stream.read(len(_ARRAY))
        position = stream.seek(-len(start), os.SEEK_CUR)
        if position and not start:  # NumPy's way to end a loop that loads several arrays from one stream
            raise EOFError(f"load: no data is left in {npy.name_of(file)}")
        with npy.reading("load", file):
            if start.startswith(_ARCHIVE):
                return _Archive(file, max_header_size)
            if start != _ARRAY:
                raise ValueError("it is empty" if not start else "it is not an .npy or .npz file")
            if mmap_mode:
                return npy.decoded(
                    np.lib.format.open_memmap(file, mmap_mode, max_header_size=max_header_size)
                )
            values = npy.read_array(
                stream, lambda: stream.seek(0, os.SEEK_END), max_header_size=max_header_size
            )
    return adopted(npy.decoded(values))


def _reader(model: Callable[..., Any], read: Callable[..., Any] | None = None) -> Callable[..., Any]:
    @functools.wraps(model, ("__name__", "__qualname__"))
    def read_array(*args: Any, **kwargs: Any) -> Any:
        values = (read or model)(*args, **kwargs)
        return list(map(adopted, values)) if isinstance(values, list) else adopted(values)

    read_array.__module__ = "frontend"
    read_array.__doc__ = f"`numpy.{model.__name__}`, copied to the default device."
    return read_array


def _fromfile(file: Any, *args: Any, **kwargs: Any) -> np.ndarray:
    with npy.reading("fromfile", file):
        return np.fromfile(file, *args, **kwargs)


loadtxt, genfromtxt = _reader(np.loadtxt, tables.loadtxt), _reader(np.genfromtxt, tables.genfromtxt)
fromfile, fromiter, fromstring = _reader(np.fromfile, _fromfile), _reader(np.fromiter), _reader(np.fromstring)


def frombuffer(buffer: Any, dtype: Any = float, count: int = -1, offset: int = 0) -> Array | np.ndarray:
    """A read-only array from `bytes`. Any other buffer can change, so it gives NumPy's view of it."""
    view = np.frombuffer(buffer, dtype, count, offset)
    if not isinstance(buffer, bytes):
        return view
    array = adopted(view)
    array.flags.writeable = False
    return array
