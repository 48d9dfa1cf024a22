"""`dump` and `restore`: nested containers of arrays, in a zip archive that `numpy.load` can open too.

Each array is an .npy member. `structure.json` has the format's name and version, and the tree: JSON's own
values stand for themselves, and anything else is an object whose "kind" says what it is.
"""

import base64
import collections
import dataclasses
import itertools
import json
import os
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._array.reading import read, refuse_if_watched
from frontend._backends.devices import resolve
from frontend._core.array import Array
from frontend._core.dtypes import bfloat16, is_bfloat16
from frontend._core.records import attributes, is_record, refill, static_attributes
from frontend._numpy.io.npy import opened, read_member, reading
from frontend._numpy.io.replacing import writing
from frontend._numpy.ndarray.shared import Shared, shared

__all__ = ["dump", "restore"]

FORMAT, VERSION, _STRUCTURE = "frontend.dump", 1, "structure.json"
_WITH_DATACLASSES = 2  # only a dump that holds one has this version, so that older releases read all others
_CONTAINERS = {"list": list, "tuple": tuple}
_MAPPINGS = {"dict": dict, "OrderedDict": collections.OrderedDict}
_PLAIN_ARRAYS = (np.ndarray, np.memmap, np.recarray)
_USER_DEFINED = 2  # as `dtype.isbuiltin`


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


def in_dtype(stored: np.ndarray, dtype: str) -> np.ndarray:
    """The inverse of `storable`."""
    return stored.astype(np.uint16, copy=False).view(bfloat16()) if dtype == "bfloat16" else stored


def rebuilt(values: np.ndarray, facts: dict[str, Any], device: Any = None) -> Array:
    try:
        place = resolve(device or facts["device"], inherited=False)
    except RuntimeError:
        if device:
            raise
        place = resolve()  # this machine lacks it
    array = convert(in_dtype(values, facts["dtype"]), None, place)
    if "shared" not in facts:
        return array[()] if facts["scalar"] else array
    variable = shared(array, **facts["shared"])
    variable._from_device = facts["from_device"]
    return variable


class _Writer:
    def __init__(self) -> None:
        self.members: dict[str, Any] = {}
        self.version = VERSION
        self._known: dict[int, dict[str, Any]] = {}
        self._unnamed = itertools.count()
        self._suffixes: dict[str, Iterator[int]] = collections.defaultdict(lambda: itertools.count(2))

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
        if is_record(kind):
            self.version, static = _WITH_DATACLASSES, static_attributes(value)
            items = [[name, self.encoded(x, f"{path}.{name}")] for name, x in attributes(value).items()]
            return {"kind": "dataclass", "name": kind.__name__, "static": [*static], "items": items}
        raise TypeError(
            f"dump: {path} is a {kind.__name__}; a dump holds arrays, numbers, strings, lists, tuples, "
            "dicts and dataclasses"
        )

    def _member(self, value: Any, path: str) -> dict[str, Any]:
        if isinstance(value, Array):
            refuse_if_watched(value, f"dump: {path}: a dump")
            facts = {"kind": "array", **described(value)}
        else:
            facts = {
                "kind": "numpy",
                "dtype": _dtype_name(value, path),
                "scalar": isinstance(value, np.generic),
            }
        name = self._new_name(value.name if isinstance(value, Shared) else None)
        self.members[name] = value
        return {**facts, "member": name}

    def _new_name(self, label: str | None) -> str:
        name = stem = re.sub(r"[^\w.-]", "_", str(label))[:200] if label else f"array_{next(self._unnamed)}"
        while name in self.members or name == _STRUCTURE:
            name = f"{stem}_{next(self._suffixes[stem])}"
        return name


def _dtype_name(value: np.ndarray | np.generic, path: str) -> str:
    """As the reader will find it. It raises for what would not come back."""
    if not isinstance(value, np.generic) and type(value) not in _PLAIN_ARRAYS:
        raise TypeError(f"dump: {path} is a {type(value).__name__}, whose class would be lost")
    dtype = np.asarray(value).dtype
    if is_bfloat16(dtype):
        return dtype.name
    if dtype.hasobject or dtype.isbuiltin == _USER_DEFINED:
        raise TypeError(f"dump: {path} holds {dtype}, whose meaning would be lost")
    return np.lib.format.descr_to_dtype(np.lib.format.dtype_to_descr(dtype)).name


def dump(tree: Any, file: Any) -> None:
    """Write arrays, numbers and strings in nested lists, tuples, dicts and dataclasses.

    A path is replaced atomically. A shared variable's member takes its name. One array that stands in two
    places comes back as one; views come back as arrays of their own.
    """
    writer = _Writer()
    try:
        encoded = writer.encoded(tree, "tree")
    except RecursionError:
        raise ValueError("dump: the tree is nested too deeply: does a part of it hold itself?") from None
    structure = json.dumps({"format": FORMAT, "version": writer.version, "tree": encoded})

    if hasattr(file, "write") and file.seekable() and file.tell():  # only a file's last archive can be found
        raise ValueError("dump: a dump takes a whole file, but this one is not at its start")
    with writing(file, durable=True) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_STRUCTURE, structure)
        for name, value in writer.members.items():
            values = read(value) if isinstance(value, Array) else np.asarray(value)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, storable(values), allow_pickle=False)


def restore(file: Any, *, device: Any = None, classes: Iterable[type] = ()) -> Any:
    """What `dump` wrote. It runs no code from the file, and imports nothing.

    So a dataclass or a named tuple gets the one of `classes` that has its name, or else a new class.
    Arrays go to `device`; or else to the one they were on, if that was not the default and is present.
    """
    device, known = device and resolve(device), dict[str, type]()
    for cls in classes:
        if known.setdefault(cls.__name__, cls) is not cls:
            raise ValueError(f"restore: two of the classes are named {cls.__name__}")
        if not (is_record(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))):
            raise TypeError(f"restore: classes must be dataclasses or named tuples, got {cls.__name__}")
    with opened(file) as stream, reading("restore", file):
        if (start := stream.read(2)) != b"PK":
            raise ValueError("it is not a dump" if start else "it is empty")
        stream.seek(-len(start), os.SEEK_CUR)
        with zipfile.ZipFile(stream) as archive:
            if (header := _header(archive)) is None:
                raise ValueError("it is a zip archive, but not a dump; for an .npz file use load")
            try:
                return _Reader(archive, device, known).decoded(header["tree"])
            except (KeyError, TypeError, RecursionError) as error:
                raise ValueError(f"it is damaged ({type(error).__name__}: {error})") from error


def _header(archive: zipfile.ZipFile) -> dict[str, Any] | None:
    """None if the archive is not a dump."""
    header = json.loads(archive.read(_STRUCTURE)) if _STRUCTURE in archive.namelist() else None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        return None
    require_known(header.get("version"), _WITH_DATACLASSES)
    return header


def bfloat16_members(archive: zipfile.ZipFile) -> set[str]:
    """Those of a dump that hold bfloat16's bits as uint16. Any other archive has none."""
    names, pending = set(), [_header(archive)]
    while pending:
        item = pending.pop()
        if isinstance(item, dict) and item.get("dtype") == "bfloat16":
            names.add(f"{item.get('member')}.npy")
        elif isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
    return names


def require_known(version: Any, newest: int = VERSION) -> None:
    if version not in range(1, newest + 1):
        raise ValueError(
            f"it has format version {version}, and this release reads up to {newest}; upgrade tritonops"
        )


def _require_fields(cls: Any, needed: Collection[str], stored: Collection[str], may_have_more: bool) -> None:
    if missing := [name for name in needed if name not in stored]:
        raise ValueError(f"its {cls.__name__} lacks the field {missing[0]!r}, which the class has")
    if extra := [name for name in stored if not (may_have_more or hasattr(cls, name))]:
        raise ValueError(f"its {cls.__name__} has the field {extra[0]!r}, which the class lacks")


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, device: Any, classes: dict[str, Any]) -> None:
        self._archive, self._device, self._classes = archive, device, classes
        self._made: dict[tuple[str, ...], type] = {}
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
        if kind == "dataclass":
            return self._record(item["name"], {k: self.decoded(x) for k, x in item["items"]}, item["static"])
        items = map(self.decoded, item["items"])
        if kind == "namedtuple" and (cls := self._classes.get(item["name"])):
            _require_fields(cls, getattr(cls, "_fields", ()), item["fields"], may_have_more=False)
            return cls(**dict(zip(item["fields"], items)))
        if kind == "namedtuple":  # which checks that the names are identifiers
            return collections.namedtuple(item["name"], item["fields"], rename=True)(*items)
        return _CONTAINERS[kind](items)

    def _record(self, name: str, values: dict[str, Any], static: list[str]) -> Any:
        cls = self._classes.get(name) or self._made.get((name, *values))
        if cls is None:  # `make_dataclass` checks that the names are identifiers
            fields = [(x, Any, dataclasses.field(metadata={"static": x in static})) for x in values]
            cls = self._made[name, *values] = dataclasses.make_dataclass(name, fields)
        # A field that the constructor does not take may never have been assigned.
        needed = [field.name for field in dataclasses.fields(cls) if field.init]
        _require_fields(cls, needed, values, may_have_more=not hasattr(cls, "__slots__"))
        refill(record := object.__new__(cls), values)
        return record

    def _array(self, item: dict[str, Any]) -> Any:
        values, dtype = read_member(self._archive, f"{item['member']}.npy"), item["dtype"]
        if values.dtype.name != ("uint16" if dtype == "bfloat16" else dtype):
            raise ValueError(f"it is damaged: {item['member']} holds {values.dtype}, not {dtype}")
        if item["kind"] == "array":
            return rebuilt(values, item, self._device)
        return in_dtype(values, dtype)[() if item["scalar"] else ...]
