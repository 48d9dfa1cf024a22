"""What the readers and writers of .npy files and of their archives share."""

import contextlib
import errno
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from tokenize import TokenError
from typing import Any

import numpy as np

from frontend._core.dtypes import bfloat16, is_bfloat16

# The format has no name for bfloat16. NumPy reads this as a record, so it cannot take the bits for numbers.
_BFLOAT16 = np.dtype([("bfloat16", "<u2")])
_BROKEN = (EOFError, zipfile.BadZipFile, zlib.error, TokenError, OverflowError)


def encoded(values: np.ndarray) -> np.ndarray:
    return values.view(_BFLOAT16) if is_bfloat16(values.dtype) else values


def decoded(values: np.ndarray) -> np.ndarray:
    return values.view(bfloat16()) if values.dtype == _BFLOAT16 else values


def name_of(file: Any) -> str:
    name = os.fspath(file) if isinstance(file, str | bytes | os.PathLike) else getattr(file, "name", None)
    return repr(name) if name is not None else f"the {type(file).__name__}"


@contextlib.contextmanager
def opened(file: Any) -> Iterator[Any]:
    if hasattr(file, "read"):
        yield file
    else:
        with open(file, "rb") as stream:
            yield stream


@contextlib.contextmanager
def reading(op: str, file: Any) -> Iterator[None]:
    """Errors about the contents become ValueError, or stay TypeError or MemoryError, and name the file."""
    try:
        yield
    except (TypeError, ValueError, MemoryError, RuntimeError, OSError, *_BROKEN) as error:
        # zipfile takes some damage for encryption, or seeks to before the file's start.
        is_zips = "encrypted" in str(error) or getattr(error, "errno", None) == errno.EINVAL
        cause = str(error)
        if (
            is_zips or isinstance(error, _BROKEN) or cause.startswith("EOF: reading")
        ):  # the last is NumPy's text
            cause = f"it is truncated or damaged ({cause})"
        elif not isinstance(error, TypeError | ValueError | MemoryError | NotImplementedError):
            raise
        elif isinstance(error, UnicodeDecodeError):
            cause = f"it is not {error.encoding} text ({cause}); pass its `encoding`"
        elif "allow_pickle=False" in cause:
            cause = (
                "it holds pickled Python objects, and loading those could run code; if you trust it, use "
                "numpy.load with allow_pickle=True"
            )
        kind = next((kind for kind in (TypeError, MemoryError) if isinstance(error, kind)), ValueError)
        raise kind(f"{op}: cannot read {name_of(file)}: {cause}") from error


def read_array(stream: Any, size: Callable[[], int], **options: Any) -> np.ndarray:
    """`numpy.lib.format.read_array`, but a header that claims more than `size()` bytes is an EOFError.

    NumPy allocates before it reads, and so would raise MemoryError.
    """
    try:
        return np.lib.format.read_array(stream, allow_pickle=False, **options)
    except MemoryError as error:
        shape, dtype = getattr(error, "shape", ()), getattr(error, "dtype", np.dtype("u1"))
        if (claimed := math.prod(shape) * dtype.itemsize) > (stored := size()):
            raise EOFError(f"an array claims {claimed} bytes, but only {stored} are stored") from None
        raise


def read_member(archive: zipfile.ZipFile, name: str, **options: Any) -> np.ndarray:
    with archive.open(name) as member:
        values = read_array(member, lambda: archive.getinfo(name).file_size, **options)
        if member.read(1):  # only a read that reaches the end tests the checksum
            raise zipfile.BadZipFile(f"{name} is longer than its header says")
    return values
