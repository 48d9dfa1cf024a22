"""NumPy's files. Its own readers and writers do the work; these move the values, and name a bad file."""

import contextlib
import errno
import functools
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from tokenize import TokenError
from typing import Any

import numpy as np

from frontend.array.conversion import convert, first_array, host_array
from frontend.array.handle import Array
from frontend.array.reading import on_host
from frontend.graph.dtypes import is_bfloat16
from frontend.namespace.arguments import choice

__all__ = [
    "frombuffer", "fromfile", "fromiter", "fromstring", "genfromtxt", "load", "loadtxt", "save", "savetxt",
    "savez", "savez_compressed",
]  # fmt: skip

_DAMAGE = (ValueError, EOFError, zipfile.BadZipFile, zlib.error, TokenError, NotImplementedError)
_MAGICS = (b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")


def name_of(file: Any) -> str:
    name = os.fspath(file) if isinstance(file, str | bytes | os.PathLike) else getattr(file, "name", None)
    return repr(name) if name is not None else f"the {type(file).__name__}"


@contextlib.contextmanager
def reading(op: str, file: Any) -> Iterator[None]:
    """Errors about the contents become ValueError, or stay TypeError, and name the file."""
    try:
        yield
    except (TypeError, RuntimeError, OSError, *_DAMAGE) as error:
        # zipfile takes some damage for encryption, or seeks to before the file's start.
        is_zips = "encrypted" in str(error) or getattr(error, "errno", None) == errno.EINVAL
        if not is_zips and not isinstance(error, (TypeError, *_DAMAGE)):
            raise
        cause = str(error)
        if is_zips or isinstance(error, EOFError | zipfile.BadZipFile | zlib.error | TokenError):
            cause = f"it is truncated or damaged ({cause})"
        elif "allow_pickle" in cause:
            cause = "it holds pickled Python objects, and loading those could run code"
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{op}: cannot read {name_of(file)}: {cause}") from error


@contextlib.contextmanager
def opened(file: Any) -> Iterator[Any]:
    if hasattr(file, "read"):
        yield file
    else:
        with open(file, "rb") as stream:
            yield stream


class _Archive(Mapping[str, Any]):
    """An .npz file. Each array is read when it is asked for."""

    def __init__(self, members: Any, file: Any) -> None:
        self._members, self._file, self.files = members, file, members.files

    def __getitem__(self, name: str) -> Any:
        with reading(f"load: {name!r}", self._file):
            member = self._members[name]
            return member if isinstance(member, bytes) else convert(member)

    def __contains__(self, name: Any) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def close(self) -> None:
        self._members.close()

    def __enter__(self) -> "_Archive":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def load(
    file: Any, mmap_mode: None = None, allow_pickle: bool = False, *, max_header_size: int = 10000
) -> Any:
    """An array from an .npy file, or a mapping from an .npz. Pickled objects are always refused."""
    choice("load", "mmap_mode", mmap_mode, [None])
    with opened(file) as stream:
        start = stream.read(len(_MAGICS[0]))
        if stream.seek(-len(start), os.SEEK_CUR) and not start:  # which ends a loop over several arrays
            raise EOFError(f"load: no data is left in {name_of(file)}")
    with reading("load", file):
        if not start.startswith(_MAGICS):
            raise ValueError("it is empty" if not start else "it is not an .npy or .npz file")
        loaded = np.load(file, max_header_size=max_header_size)
        return convert(loaded) if isinstance(loaded, np.ndarray) else _Archive(loaded, file)


def _to_write(op: str, value: Any) -> np.ndarray:
    values = host_array(on_host(convert(value) if first_array(value) is not None else value))
    if is_bfloat16(values.dtype):
        raise TypeError(f"{op}: NumPy's files cannot name bfloat16; use dump, or convert to float32")
    return values


def save(file: Any, arr: Any, allow_pickle: bool = True) -> None:
    np.save(file, _to_write("save", arr), allow_pickle=False)


def _zipping(write: Callable[..., None]) -> Callable[..., None]:
    def save_all(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
        op = write.__name__
        named = {name: _to_write(op, value) for name, value in kwds.items()}
        write(file, *(_to_write(op, value) for value in args), **named)

    save_all.__name__ = save_all.__qualname__ = write.__name__
    save_all.__module__ = "frontend"
    return save_all


savez, savez_compressed = _zipping(np.savez), _zipping(np.savez_compressed)


def savetxt(fname: Any, X: Any, *args: Any, **kwargs: Any) -> None:
    np.savetxt(fname, on_host(X), *args, **kwargs)


def _reader(read: Callable[..., Any], names_file: bool = True) -> Callable[..., Array]:
    @functools.wraps(read, ("__name__", "__qualname__"))
    def read_array(*args: Any, **kwargs: Any) -> Array:
        file = args[0] if args else kwargs.get("fname", kwargs.get("file"))
        with reading(read.__name__, file) if names_file else contextlib.nullcontext():
            return convert(read(*args, **kwargs))

    read_array.__module__, read_array.__doc__ = (
        "frontend",
        f"`numpy.{read.__name__}`, copied to the default device.",
    )
    return read_array


loadtxt, genfromtxt, fromfile = _reader(np.loadtxt), _reader(np.genfromtxt), _reader(np.fromfile)
fromiter, fromstring = _reader(np.fromiter, False), _reader(np.fromstring, False)


def frombuffer(buffer: Any, dtype: Any = float, count: int = -1, offset: int = 0) -> Array:
    """A copy, and read-only, as a write could not reach the buffer."""
    array = convert(np.frombuffer(buffer, dtype, count, offset))
    array.flags.writeable = False
    return array
