"""Guard everything that unwatched code could read from an exposed object, or note why that is impossible."""

import array
import collections
import functools
import gc
import operator
import os
import sys
import types
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from frontend._array.handle import PLAIN
from frontend._core.array import Array
from frontend._core.cell import Cell
from frontend._core.node import Node
from frontend._transforms.watching import guards as by
from frontend._transforms.watching.attributes import NAMES_AN_ATTRIBUTE
from frontend._transforms.watching.libraries import (
    SUPPORTING,
    TRUSTED,
    is_pure,
    is_rng,
    is_tensor,
    name_of,
    package_of,
)
from frontend._transforms.watching.values import (
    UNKNOWN,
    attributes_of,
    is_native,
    native_base,
    own,
)

if TYPE_CHECKING:
    from frontend._transforms.watching.reads import Reads

_CONTAINERS = (list, dict, set, collections.deque, types.MappingProxyType)
_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_CACHE = type(functools.cache(len))
_PARTS = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}
_STATELESS = {
    *("object", "code", "lock", "RLock", "ufunc", "GenericAlias", "UnionType", "Generic", "TypeVar", "dtype"),
    *("device", "getset_descriptor", "member_descriptor", "_tuplegetter", "int", "float", "str", "bytes"),
}
# Functions of `numpy.random` that use its global generator without being bound methods of it.
_ON_NUMPYS_STREAM = ("seed", "sample", "ranf", "get_bit_generator", "set_bit_generator")
_REFLECTING = {*map(id, (*NAMES_AN_ATTRIBUTE, vars, dir, operator.attrgetter, operator.methodcaller))}


def look_into(reads: "Reads", value: Any) -> None:
    """Guard the state of a newly exposed object, and expose what it refers to."""
    kind, home = type(value), package_of(value)
    base = native_base(kind)
    if id(value) in _REFLECTING:
        reads.attributes.get_all(UNKNOWN)
    elif value is type:
        reads.sees_types = True
    elif is_rng(value):
        reads.read(by.STREAM, value)
        if home not in SUPPORTING | TRUSTED:
            reads.attributes.add(value)
    elif base is types.FunctionType or issubclass(base, type):
        if home in TRUSTED or (base is not types.FunctionType and is_native(value)):
            _check_purity(reads, value)
            _expose_users_parts(reads, value)
        else:
            reads.attributes.add(value)
            if base is not types.FunctionType:  # it may derive from a class in C
                _check_purity(reads, native_base(value))
    elif base is types.ModuleType:
        reads.attributes.add(value)
    elif home == "frontend":
        _expose_users_parts(reads, value)
    else:
        _guard_native_state(reads, value, base)
        if base is types.SimpleNamespace or not (is_native(kind) or is_tensor(value)):
            _guard_python_state(reads, value, base)


def _guard_python_state(reads: "Reads", value: Any, base: type) -> None:
    kind = type(value)
    reads.attributes.add(value)
    reads.expose(kind)
    for owner in kind.__mro__:
        if package_of(owner) not in SUPPORTING | TRUSTED:
            reads.read(by.NAMES, owner, is_cache=True)
    if base is object and hasattr(kind, "__array_interface__"):
        reads.cannot_guard(f"reads the memory of a {kind.__name__}")
    if base is types.SimpleNamespace:  # it compares and prints its attributes in C
        reads.attributes.get_all(value)
    elif any(package_of(x) == "numpy" for x in kind.__mro__ if not is_native(x)):
        for cache in (own(value), *(part for part in own(value).values() if type(part) is dict)):
            reads.read(by.CONTENTS, cache, is_cache=True)
        reads.attributes.get_all(value)  # as its methods are not watched


def _guard_native_state(reads: "Reads", value: Any, base: Any) -> None:
    if issubclass(base, _CONTAINERS + _DICT_VIEWS[:2]):
        reads.expose(*reads.read(by.CONTENTS, value))
        if base is collections.defaultdict:
            reads.expose(reads.read(by.STORED, value, "default_factory"))
    elif base is _DICT_VIEWS[2]:
        reads.expose(reads.hold(value.mapping))
    elif issubclass(base, tuple | frozenset):
        reads.expose(*map(reads.hold, base.__iter__(value)))
    elif base in _PARTS:
        reads.expose(*[reads.hold(getattr(value, name)) for name in _PARTS[base]])
    elif base is np.ndarray:
        reads.read(by.DATA, value, ...)
        if value.dtype.hasobject:
            reads.expose(reads.hold(np.asarray(value).tolist()))
    elif is_tensor(value):
        reads.read(by.TENSOR, value)
        _guard_torch_rngs(reads)
    elif base in (bytearray, array.array, memoryview):
        reads.read(by.BYTES, value)
    elif base is weakref.ref:
        reads.expose(reads.read(by.TARGET, value))
    elif base is _CACHE:
        _guard_lru_cache(reads, value)
    elif base is operator.attrgetter or base is operator.methodcaller:
        reads.attributes.get_all(UNKNOWN)
    elif base is np.ufunc and "(vectorized)" in value.__name__:
        reads.expose(*map(reads.hold, filter(callable, gc.get_referents(value))))
    elif base is types.BuiltinFunctionType and not value.__module__ and value.__self__ is not None:
        reads.expose(reads.hold(value.__self__))
    elif base.__name__ not in _STATELESS and base not in (operator.itemgetter, types.SimpleNamespace):
        if callable(value) and base.__module__ != "weakref":
            _check_purity(reads, value)
        else:
            reads.cannot_guard(f"uses a {base.__name__}")


def _check_purity(reads: "Reads", function: Any) -> None:
    name = name_of(function)
    if function is os.urandom:
        reads.advances(by.HOST_DRAW)
    elif package_of(function) == "numpy" and getattr(function, "__qualname__", "") in _ON_NUMPYS_STREAM:
        reads.expose(reads.hold(np.random.mtrand._rand))
    elif not is_pure(function):
        reads.cannot_guard(f"calls {name}")
        if package_of(function) == "torch":
            _guard_torch_rngs(reads)


def _guard_torch_rngs(reads: "Reads") -> None:
    torch = sys.modules["torch"]
    for generator in (torch.default_generator, *torch.cuda.default_generators):
        reads.read(by.DRAWS, generator)


def _guard_lru_cache(reads: "Reads", cached: Any) -> None:
    """A hit returns a cached object without running any code. Only `gc.get_referents` shows the entries."""
    if package_of(cached.__wrapped__) in SUPPORTING - {""} | TRUSTED:
        return reads.expose(reads.hold(cached.__wrapped__))  # their entries never change
    parts = gc.get_referents(cached)
    entries = [part for part in parts if type(part) is dict and part is not vars(cached)][-1]
    reads.read(by.ENTRIES, entries, is_cache=True)
    for key in [*entries]:
        reads.read(by.ITEM, entries, key, is_cache=True)
    results = entries.values() if cached.cache_parameters()["maxsize"] is None else parts
    hidden = (entries, vars(cached), type(cached), type(cached.cache_info()))
    reads.expose(*[reads.hold(x) for x in (cached.__wrapped__, *results) if all(x is not y for y in hidden)])


def _expose_users_parts(reads: "Reads", ours: Any) -> None:
    """Find what the user gave to one of our objects, as `f` is given to `grad`."""
    found, seen = [ours], {id(ours)}
    for value in found:
        kind = type(value)
        if kind is types.FunctionType and package_of(value) in TRUSTED:
            parts = [by.CELL.get(cell, None) for cell in value.__closure__ or ()]
            if value is ours:  # such as `in_axes`; a list further in is our own
                reads.expose(*[reads.hold(part) for part in parts if type(part) is list])
        elif issubclass(kind, tuple):
            parts = list(value)
        elif issubclass(kind, type | Node | Cell) and package_of(value) in TRUSTED | SUPPORTING:
            continue
        elif package_of(value) == "frontend" and not issubclass(kind, Array | types.ModuleType):
            parts = list(attributes_of(value).values())
            for name, part in own(value).items() if value is ours else ():
                if type(part) in (tuple, *PLAIN, np.ndarray, types.FunctionType):
                    reads.read(by.STORED, value, name, is_cache=True)
        else:
            if _may_be_users(value):
                reads.expose(reads.hold(value))
            continue
        found += [part for part in parts if id(part) not in seen]
        seen.update(map(id, parts))


def _may_be_users(value: Any) -> bool:
    if type(value) in (types.FunctionType, types.MethodType, functools.partial, np.ndarray, _CACHE):
        return True
    if is_rng(value):
        return type(value) is not np.random.SeedSequence  # a device_rng only spawns from its own
    return package_of(value) not in SUPPORTING | TRUSTED
