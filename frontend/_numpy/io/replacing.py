"""Write a path so that a failure leaves the old file, and nobody sees half of the new one."""

import contextlib
import errno
import io
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from typing import Any

_DESCRIPTORS = ("/proc/", "/dev/fd/")


@contextlib.contextmanager
def replacing(path: Any, durable: bool = False) -> Iterator[str]:
    """The path of a draft, which takes the place of `path` if the block succeeds.

    Pipes, devices and open descriptors cannot be replaced, and stand for themselves. The draft reaches the
    disk first if it must be `durable`, or if there is an old file to lose.
    """
    path = os.fsdecode(path)
    target = _replaceable(path)
    if target is None:
        yield path
        return
    if exists := os.path.exists(target):
        os.close(os.open(path, os.O_WRONLY))  # renaming would not heed a write protection
    try:
        # In its own folder the draft is private, and keeps the name by which NumPy picks a compression.
        folder = tempfile.TemporaryDirectory(prefix=".draft-", dir=os.path.dirname(target))
    except OSError as error:
        raise _about(path, error, exists and error.errno != errno.ENOSPC) from None
    with folder:
        draft = os.path.join(folder.name, os.path.basename(path))
        try:
            yield draft
            if exists or durable:
                with open(draft, "ab") as stream:
                    os.fsync(stream.fileno())
            if os.path.exists(target):
                _copy_permissions(target, draft)
            os.replace(draft, target)
        except OSError as error:
            if error.errno is None or error.filename not in (None, draft):
                raise
            raise _about(path, error, error.filename2 is not None) from error


@contextlib.contextmanager
def writing(file: Any, durable: bool = False) -> Iterator[Any]:
    """`file` itself if it is open, or else a binary stream that replaces that path."""
    if hasattr(file, "write"):
        yield file
        return
    with replacing(file, durable) as draft, open(draft, "wb", buffering=0) as raw:
        is_plain = stat.S_ISREG(os.fstat(raw.fileno()).st_mode)
        with (io.BufferedWriter if is_plain else _Stream)(raw) as stream:
            yield stream


class _Stream(io.BufferedWriter):
    """A stream with no position. /dev/null always reports 0, which gives zipfile negative sizes."""

    def tell(self) -> int:
        raise io.UnsupportedOperation("a pipe or a device has no position")


def _replaceable(path: str) -> str | None:
    """The target of `path`'s symbolic links. None unless it is a regular file or does not exist yet."""
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            return None
    while True:
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        if path.startswith(_DESCRIPTORS):  # as /dev/stdout is, even when it leads on to a plain file
            return None
        if not os.path.islink(path):
            return path
        path = os.path.join(os.path.dirname(path), os.readlink(path))


def _copy_permissions(source: str, target: str) -> None:
    old = os.stat(source)
    for owners in (-1, old.st_gid), (old.st_uid, -1):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.chown(target, *owners)
    with contextlib.suppress(PermissionError):  # some file systems have no permissions
        shutil.copystat(source, target)
    os.utime(target)


def _about(path: str, error: OSError, can_overwrite: bool) -> OSError:
    remedy = ", so the file cannot be replaced safely; to write over it, pass open(path, 'wb')"
    return OSError(error.errno, f"{error.strerror}{remedy * can_overwrite}", path)
