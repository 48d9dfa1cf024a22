"""Plans on disk, beside the kernels, so that the next run of a script need not plan.

A file is named for its walk and for the code that planned it. It holds no op: those are taken from the walk.
"""

import contextlib
import functools
import hashlib
import io
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np

from _tritonops import cache_files
from frontend._core import views
from frontend._core.primitive import Kind, Primitive
from frontend._core.types import Type, array_type, tuple_type
from frontend._core.walk import Walk
from frontend._ir import elementwise as ops
from frontend._ir import reductions
from frontend._ir.indexing import IN_RANGE

is_enabled = True
_MOST_FILES, _MOST_WRITES = 4096, 256  # in the folder, and by one process
_writes = 0

# The ops that the compiler brings in, or that stand in an update's parameters.
_ADDED_OPS = (
    views.BROADCAST, views.IDENTITY, views.PERMUTE, views.REINDEX, views.RESHAPE, views.SLICE, reductions.SUM,
    ops.CAST, IN_RANGE,
    *(x.primitive for x in (ops.absolute, ops.bitwise_or, ops.divide, ops.equal, ops.less)),
    *(x.primitive for x in (ops.negative, ops.subtract)),
    *(x.primitive for x in (ops.add, ops.bitwise_and, ops.maximum, ops.minimum, ops.multiply, ops.where)),
)  # fmt: skip


class StoredPlan:
    """The file for one walk. `facts` are all else that its plan depends on."""

    def __init__(self, found: Walk, facts: Any) -> None:
        used = {*_ADDED_OPS, *[node.op for node in found.nodes if node.args or node.buffer is None]}
        self._objects: dict[str, Any] = {op.name: op for op in used}
        self._path: Path | None = None
        devices = {node.type.device for node in found.nodes}
        if len(self._objects) < len(used) or len(devices) > 1:
            return
        if not is_enabled or not all(op.is_built_in for op in used):
            return
        self._objects |= {repr(x.params): x.params for x in found.nodes if x.op.foreign and x.args}
        forms = sorted([(op.name, op.kind.name, op.triton is None, op.torch is None) for op in used])
        calls = [node.type for node in found.nodes if node.op.kind is Kind.CALL]
        text = repr((found.key, calls, forms, devices, facts, _code_digest()))
        if " at 0x" not in text:  # an address in a parameter's repr means nothing to another process
            self._path = _folder() / f"{hashlib.sha256(text.encode()).hexdigest()[:40]}.plan"

    def read(self) -> Any:
        if self._path is None or (content := cache_files.read(self._path)) is None:
            return None
        return _Reader(content, self._objects).load()

    def write(self, value: Any) -> None:
        global _writes
        if self._path is None or _writes >= _MOST_WRITES:
            return
        _writes += 1
        with contextlib.suppress(OSError, pickle.PicklingError):
            _Writer(file := io.BytesIO(), self._objects).dump(value)
            if _writes == 1:
                _prune(self._path.parent)
            cache_files.write(self._path, file.getvalue())


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, objects: dict[str, Any]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._names = {id(value): name for name, value in objects.items()}

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._names:
            return _named, (self._names[id(value)],)
        if isinstance(value, Primitive):
            raise pickle.PicklingError(f"{value} is not of the walk")
        if isinstance(value, np.dtype):
            return np.dtype, (value.name,)  # NumPy's own, as the compiler compares some by identity
        if isinstance(value, Type):
            return (
                (tuple_type, (value.parts,))
                if value.parts
                else (array_type, (value.shape, value.dtype, value.device))
            )
        return NotImplemented


def _named(name: str) -> Any:
    """Stands in a pickle for a look-up by name, which `_Reader` substitutes."""
    raise pickle.UnpicklingError(name)


class _Reader(pickle.Unpickler):
    def __init__(self, content: bytes, objects: dict[str, Any]) -> None:
        super().__init__(io.BytesIO(content))
        self._objects = objects

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._objects.__getitem__ if found is _named else found


def _folder() -> Path:
    from tritonops.runtime.binaries import folder  # only now, as it imports torch

    return folder() / "plans"


def _prune(folder: Path) -> None:
    files = [*folder.glob("*.plan")]
    if len(files) >= _MOST_FILES:
        for file in sorted(files, key=os.path.getmtime)[: len(files) - _MOST_FILES // 2]:
            file.unlink(missing_ok=True)


@functools.cache
def _code_digest() -> str:
    """A hash of the sizes and dates of every source file that planning could run."""
    import tritonops

    stamps = []
    folders = [os.path.dirname(os.path.dirname(__file__)), *tritonops.__path__]
    for folder in folders:
        for entry in os.scandir(folder):
            if entry.name.endswith(".py"):
                stamps.append((entry.path, (facts := entry.stat()).st_size, facts.st_mtime_ns))
            elif entry.is_dir() and entry.name != "__pycache__":
                folders.append(entry.path)
    return hashlib.sha256(repr((sorted(stamps), sys.version, np.__version__)).encode()).hexdigest()
