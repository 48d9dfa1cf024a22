"""NumPy's writers, on our arrays and on whatever else they take. A path is replaced atomically."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from frontend._array.conversion import convert, first_array
from frontend._array.reading import on_host
from frontend._core.array import Array
from frontend._core.dtypes import UnsupportedDtype
from frontend._numpy.io import npy
from frontend._numpy.io.replacing import replacing, writing


def _values(op: str, value: Any) -> np.ndarray:
    if hasattr(value, "_mask") and isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{op}: the mask of a masked array would be lost; write x.filled(...) and x.mask")
    if first_array(value) is not None:
        with contextlib.suppress(UnsupportedDtype):
            value = convert(value)  # one read for a whole list of arrays
    return npy.encoded(np.asarray(on_host(value)))


def _with_suffix(file: Any, suffix: str) -> Any:
    return file if hasattr(file, "write") else os.fsdecode(file).removesuffix(suffix) + suffix


def save(file: Any, arr: Any, allow_pickle: bool = True) -> None:
    """`numpy.save`, which here takes bfloat16 too."""
    values = _values("save", arr)
    with writing(_with_suffix(file, ".npy")) as stream:
        # Given a real file, NumPy writes through C, and overlooks a failure to flush the last few kilobytes.
        np.lib.format.write_array(SimpleNamespace(write=stream.write), values, allow_pickle=allow_pickle)
        if hasattr(stream, "fileno"):
            stream.flush()


def _zipping(write: Callable[..., None]) -> Callable[..., None]:
    def save_all(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
        op = write.__name__
        unnamed = [_values(op, value) for value in args]
        named = {name: _values(op, value) for name, value in kwds.items()}
        with writing(_with_suffix(file, ".npz")) as stream:
            write(stream, *unnamed, allow_pickle=allow_pickle, **named)

    save_all.__name__ = save_all.__qualname__ = write.__name__
    save_all.__module__ = "frontend"
    return save_all


savez, savez_compressed = _zipping(np.savez), _zipping(np.savez_compressed)


def savetxt(fname: Any, X: Any, *args: Any, **kwargs: Any) -> None:
    values = on_host(X)
    is_path = isinstance(fname, str | os.PathLike)
    with replacing(fname) if is_path else contextlib.nullcontext(fname) as target:
        # NumPy opens a path twice. Unless it is held open, a pipe's reader stops at the first closing.
        with open(target, "ab") if is_path else contextlib.nullcontext():
            np.savetxt(target, values, *args, **kwargs)


def tofile(self: Array, fid: Any, /, sep: str = "", format: str = "%s") -> None:
    values = on_host(self[...])
    with writing(fid) as stream:
        if stream is not fid and not sep:
            stream.write(values.ravel().view(np.uint8).data)
            return
        values.tofile(stream if stream is fid else stream.raw, sep, format)  # a pipe must not be buffered
        written = os.fstat(stream.fileno())
        # NumPy writes through C, and overlooks a failure to flush the last few kilobytes.
        if stat.S_ISREG(written.st_mode) and written.st_size < os.lseek(stream.fileno(), 0, os.SEEK_CUR):
            raise OSError(errno.EIO, f"only {written.st_size} bytes could be written; is the disk full?")
