"""`dump` and `restore`: nested containers of arrays, in a zip archive that `numpy.load` can open too.

Each array is an .npy member. `structure.json` has the format's name and version, and the tree: JSON's own
values stand for themselves, and anything else is an object whose "kind" says what it is.
"""

import base64
import collections
import itertools
import json
import os
import re
import secrets
import shutil
import zipfile
from typing import Any

import numpy as np

from frontend.array.conversion import convert, host_array
from frontend.array.handle import Array
from frontend.array.reading import read
from frontend.backends.devices import resolve
from frontend.graph.dtypes import as_dtype, is_bfloat16
from frontend.storage.files import opened, reading
from frontend.storage.variables import Shared, shared

__all__ = ["dump", "restore"]

FORMAT, VERSION, _STRUCTURE = "frontend.dump", 1, "structure.json"
_CONTAINERS = {"list": list, "tuple": tuple}
_MAPPINGS = {"dict": dict, "OrderedDict": collections.OrderedDict}


def described(array: Array) -> dict[str, Any]:
    """All of an array but its values. The default device is None, so that it means the reader's default."""
    facts: dict[str, Any] = {"dtype": array.dtype.name, "scalar": array._is_scalar}
    facts["device"] = None if array.device == resolve() else array.device
    if isinstance(array, Shared):
        facts["shared"] = {
            key: getattr(array, key) for key in ("name", "strict", "allow_downcast", "broadcastable")
        }
        facts["from_device"] = array._from_device
    return facts


def storable(values: np.ndarray) -> np.ndarray:
    return values.view(np.uint16) if is_bfloat16(values.dtype) else values


def rebuilt(values: np.ndarray, facts: dict[str, Any], device: Any = None) -> Array:
    try:
        place = resolve(device or facts["device"])
    except RuntimeError:
        if device:
            raise
        place = resolve()  # this machine lacks it
    array = convert(values.view(as_dtype(facts["dtype"])), None, place)
    if "shared" not in facts:
        return array[()] if facts["scalar"] else array
    variable = shared(array, **facts["shared"])
    variable._from_device = facts["from_device"]
    return variable


class _Writer:
    def __init__(self) -> None:
        self.members: dict[str, Any] = {}
        self._known: dict[int, dict[str, Any]] = {}
        self._unnamed = itertools.count()

    def encoded(self, value: Any, path: str) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind in (float, complex):  # JSON has no NaN
            return {"kind": kind.__name__, "text": repr(value)}
        if kind is bytes:
            return {"kind": "bytes", "base64": base64.b64encode(value).decode()}
        if isinstance(value, Array | np.ndarray | np.generic):
            return self._known.get(id(value)) or self._known.setdefault(id(value), self._member(value, path))
        if kind in _MAPPINGS.values():
            items = [
                [self.encoded(key, path), self.encoded(x, f"{path}[{key!r}]")] for key, x in value.items()
            ]
            return {"kind": kind.__name__, "items": items}
        if kind in _CONTAINERS.values() or (isinstance(value, tuple) and hasattr(value, "_fields")):
            items = [self.encoded(x, f"{path}[{place}]") for place, x in enumerate(value)]
            if kind in _CONTAINERS.values():
                return {"kind": kind.__name__, "items": items}
            return {"kind": "namedtuple", "name": kind.__name__, "fields": value._fields, "items": items}
        raise TypeError(
            f"dump: {path} is a {kind.__name__}; a dump holds arrays, numbers, strings, lists, tuples "
            "and dicts"
        )

    def _member(self, value: Any, path: str) -> dict[str, Any]:
        label = (
            re.sub(r"[^\w.-]", "_", str(value.name))[:200]
            if isinstance(value, Shared) and value.name
            else None
        )
        stem = label or f"array_{next(self._unnamed)}"
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in self.members and name != _STRUCTURE)
        self.members[name] = value
        if isinstance(value, Array):
            return {"kind": "array", "member": name, **described(value)}
        try:
            dtype = host_array(value).dtype.name
        except TypeError as error:
            raise TypeError(f"dump: {path}: {error}") from None
        return {"kind": "numpy", "member": name, "dtype": dtype, "scalar": isinstance(value, np.generic)}


def dump(tree: Any, file: Any) -> None:
    """Write arrays, numbers and strings in nested lists, tuples and dicts. A path is replaced atomically.

    A shared variable's member takes its name. One array that stands in two places comes back as one;
    views come back as arrays of their own.
    """
    writer = _Writer()
    structure = json.dumps({"format": FORMAT, "version": VERSION, "tree": writer.encoded(tree, "tree")})

    def write(stream: Any) -> None:
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(_STRUCTURE, structure)
            for name, value in writer.members.items():
                values = read(value) if isinstance(value, Array) else host_array(value)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, storable(values), allow_pickle=False)

    if hasattr(file, "write"):
        if file.seekable() and file.tell():  # only the last archive in a file can be found again
            raise ValueError("dump: a dump takes a whole file, but this one is not at its start")
        return write(file)
    target = os.path.realpath(os.fsdecode(file))
    temporary = os.path.join(os.path.dirname(target), f".dump-{secrets.token_hex(8)}")
    try:
        with open(temporary, "xb") as stream:
            write(stream)
            stream.flush()
            os.fsync(stream.fileno())
        if os.path.exists(target):
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fsdecode(file)) from error
    finally:
        if os.path.exists(temporary):
            os.unlink(temporary)


def restore(file: Any, *, device: Any = None) -> Any:
    """What `dump` wrote. It runs no code from the file, so a named tuple gets a new class of the same name.

    Arrays go to `device`; or else to the one they were on, if that was not the default and is present.
    """
    device = device and resolve(device)
    with opened(file) as stream, reading("restore", file):
        if (start := stream.read(2)) != b"PK":
            raise ValueError("it is not a dump" if start else "it is empty")
        stream.seek(-len(start), os.SEEK_CUR)
        with zipfile.ZipFile(stream) as archive:
            header = json.loads(archive.read(_STRUCTURE)) if _STRUCTURE in archive.namelist() else None
            if not isinstance(header, dict) or header.get("format") != FORMAT:
                raise ValueError("it is a zip archive, but not a dump; for an .npz file use load")
            require_known(header.get("version"))
            try:
                return _Reader(archive, device).decoded(header["tree"])
            except (KeyError, TypeError, RecursionError) as error:
                raise ValueError(f"it is damaged ({type(error).__name__}: {error})") from error


def require_known(version: Any) -> None:
    if version != VERSION:
        raise ValueError(
            f"it has format version {version}, and this release reads up to {VERSION}; upgrade tritonops"
        )


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, device: Any) -> None:
        self._archive, self._device = archive, device
        self._arrays: dict[str, Any] = {}

    def decoded(self, item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        kind = item["kind"]
        if kind in ("float", "complex"):
            return (float if kind == "float" else complex)(item["text"])
        if kind == "bytes":
            return base64.b64decode(item["base64"])
        if kind in ("array", "numpy"):
            if item["member"] not in self._arrays:
                self._arrays[item["member"]] = self._array(item)
            return self._arrays[item["member"]]
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]((self.decoded(key), self.decoded(value)) for key, value in item["items"])
        items = map(self.decoded, item["items"])
        if kind == "namedtuple":  # which checks that the names are identifiers
            return collections.namedtuple(item["name"], item["fields"], rename=True)(*items)
        return _CONTAINERS[kind](items)

    def _array(self, item: dict[str, Any]) -> Any:
        with self._archive.open(f"{item['member']}.npy") as member:
            values = host_array(np.lib.format.read_array(member, allow_pickle=False))
            member.read()  # its checksum is tested at the end
        if values.dtype != storable(np.empty(0, as_dtype(item["dtype"]))).dtype:
            raise ValueError(f"it is damaged: {item['member']} holds {values.dtype}, not {item['dtype']}")
        if item["kind"] == "array":
            return rebuilt(values, item, self._device)
        return values.view(as_dtype(item["dtype"]))[() if item["scalar"] else ...]
