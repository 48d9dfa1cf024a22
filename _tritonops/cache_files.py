"""Files of a disk cache. Each starts with a checksum of its name and content, and is renamed into place.

So processes can share a folder, and a file that is damaged, or cannot be written, is only a miss.
"""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

_CHECKSUM_BYTES = 32


def read(path: str | Path) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.read()
    except OSError:
        return None
    content = data[_CHECKSUM_BYTES:]
    return content if data[:_CHECKSUM_BYTES] == _checksum(path, content) else None


def write(path: str | Path, content: bytes) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(folder := os.path.dirname(path), exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, "draft")
            draft.write_bytes(_checksum(path, content) + content)
            draft.replace(path)


def _checksum(path: str | Path, content: bytes) -> bytes:
    digest = hashlib.sha256(os.path.basename(path).encode())
    digest.update(content)
    return digest.digest()
