"""Tell, without watching it, that a function can change nothing but arrays and a few lists and dicts.

`vmap` and `scan` record at every call, and watching would double what that costs. Most of their functions
reach only arrays, numbers, and other such functions.
"""

import dis
import functools
import types
from collections.abc import Iterable
from typing import Any

from frontend._array.handle import PLAIN
from frontend._transforms.watching.guards import CELL, CONTENTS, Guard
from frontend._transforms.watching.libraries import TRUSTED, is_pure, package_of
from frontend._transforms.watching.values import MISSING, is_atom, is_native, own

_STORES = {"STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"}
_SUSPECT_NAMES = {"random", "setattr", "delattr", "getattr", "vars", "eval", "exec"}
_MOST_VALUES = 1024


def containers_within_reach(roots: Iterable[Any]) -> list[Guard] | None:
    """Guards on all that a call could change. None if it may reach anything else that has state."""
    guards, found, seen = [], list(roots), {id(MISSING)}
    for value in found:
        kind = type(value)
        if kind in PLAIN or id(value) in seen:
            continue
        seen.add(id(value))
        if kind is list or kind is dict or kind is tuple:
            if len(found) + len(value) > _MOST_VALUES:
                return None
            found += (contents := CONTENTS.get(value, None))
            if kind is not tuple:
                guards.append(Guard(CONTENTS, value, None, contents, None, False))
        elif (parts := _parts(value)) is None:
            return None
        else:
            found += parts
    return guards


def _parts(value: Any) -> list[Any] | None:
    """The objects that a call can reach through `value`. None if it may have state of its own."""
    kind, home = type(value), package_of(value)
    if kind is types.FunctionType:
        parts = [CELL.get(cell, None) for cell in value.__closure__ or ()]
        if home in TRUSTED:
            return parts if home == "frontend" else None
        if (names := _globals_of(value.__code__)) is None:
            return None
        parts += [value.__globals__.get(name, value.__builtins__.get(name)) for name in names]
        return parts + [x for x in (value.__defaults__, value.__kwdefaults__, vars(value)) if x]
    if kind is types.MethodType:
        return [value.__func__, value.__self__]
    if kind is functools.partial:
        return [value.func, value.args, value.keywords]
    if kind is types.ModuleType:
        return [] if home == "frontend" or value.__name__ in ("math", "numpy") else None
    if home == "frontend":  # our random generators check for themselves that they may draw
        return list(own(value).values()) if callable(value) and kind is not type else []
    is_function = (kind is types.BuiltinFunctionType and value.__module__) or (
        kind is type and is_native(value)
    )
    return [] if is_atom(value) or (is_function and home in ("builtins", "math") and is_pure(value)) else None


@functools.lru_cache(maxsize=1024)
def _globals_of(code: types.CodeType) -> frozenset[str] | None:
    """The globals that the code and its inner functions read.

    None if they may write to anything but a container or their own variables.
    """
    names, codes = set(), [code]
    for inner in codes:
        codes += [constant for constant in inner.co_consts if type(constant) is types.CodeType]
        if any(name in _SUSPECT_NAMES or name.startswith("__") for name in inner.co_names):
            return None
        for instruction in dis.get_instructions(inner):
            writes_cell = instruction.opname in ("STORE_DEREF", "DELETE_DEREF")
            if instruction.opname in _STORES or (writes_cell and instruction.argval in code.co_freevars):
                return None
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.add(instruction.argval)
    return frozenset(names)
