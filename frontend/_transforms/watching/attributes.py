"""Guard the attributes that a function reads, as Python would look them up."""

import functools
import os
import sys
import types
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from frontend._core.array import Array
from frontend._core.trees import CONTAINERS
from frontend._transforms.watching import guards as by
from frontend._transforms.watching.guards import Guard
from frontend._transforms.watching.libraries import (
    SUPPORTING,
    TRUSTED,
    is_library,
    is_pure,
    is_tensor,
    package_of,
)
from frontend._transforms.watching.values import (
    METHODS_IN_C,
    MISSING,
    UNKNOWN,
    attributes_of,
    inherited,
    is_atom,
    is_native,
    native_base,
    own,
    slots_of,
)

if TYPE_CHECKING:
    from frontend._transforms.watching.reads import Reads

# Descriptors that run none of the user's code when they are read. The last is a named tuple's field.
_PASSIVE = (types.FunctionType, staticmethod, types.MemberDescriptorType, type(vars(Guard)["key"]))
_DATA = (*CONTAINERS, np.ndarray)
_OF_A_HOST_ARRAY = ("shape", "dtype", "ndim", "size", "base")
NAMES_AN_ATTRIBUTE = (getattr, hasattr, setattr, delattr, object.__getattribute__, object.__setattr__)
_REFLECTING_METHODS = {"__getattribute__", "__setattr__", "__delattr__", "__reduce_ex__", "__getstate__"}
_MOST_LIBRARY_MODULES = 4  # to guard in full: following their imports would reach all that is installed


class Getter(NamedTuple):
    """The bound `get` method of a dict from outside, kept so that its call guards only one item."""

    holder: dict[Any, Any]


class Attributes:
    def __init__(self, reads: "Reads") -> None:
        self._reads = weakref.proxy(reads)  # a cycle would keep guarded values alive until a collection
        self._exposed: list[Any] = []  # any unknown object may be one of these
        # The names that were read from unknown objects, each with whether its absence needs a guard too.
        # NumPy asks any object for a dtype.
        self._names: dict[str, bool] = {"dtype": False}
        self._reflects = False  # any attribute of an unknown object may have been read
        self._library_modules: set[int] = set()  # the ids of those that are guarded in full

    def get(self, holder: Any, name: str, may_be_absent: bool = False) -> Any:
        """Guard `holder.name`. Returns its value, or UNKNOWN if finding that could run the user's code."""
        kind = type(holder)
        if holder is UNKNOWN or kind is super:
            self._of_unknown(name, may_be_absent)
            return UNKNOWN
        if is_atom(holder) or (issubclass(kind, Array) and name not in slots_of(kind)):
            if kind is str and name in ("format", "format_map") and "." in holder:
                self._format_fields(holder)
            return UNKNOWN
        if issubclass(kind, types.ModuleType):
            if package_of(self._reads.hold(holder)) in TRUSTED or name in vars(holder):
                getattr(holder, name, None)  # it may be imported on first use
                return self._of_module(holder, name)
            self._reads.hold(vars(holder).get("__getattr__"))
        is_class, is_outside = issubclass(kind, type), id(holder) in self._reads.known
        owner = holder if is_class and inherited(holder, name) is not MISSING else kind
        found = inherited(owner, name)
        if found is vars(dict)["get"] and not is_class:
            return Getter(holder) if is_outside else UNKNOWN
        for base in () if is_outside else owner.__mro__:
            if id(base) in self._reads.known:
                self._reads.expose(self._reads.read(by.INHERITED, base, name))
        if not self._is_passive(holder, name, found):
            return self._computed(holder, owner, name) if is_outside else UNKNOWN
        intercepts = type(inherited(kind, "__getattribute__")) is not types.WrapperDescriptorType
        intercepts |= native_base(kind).__module__ in ("weakref", "_thread")
        if not intercepts and inherited(kind, "__getattr__") is MISSING and kind is not types.ModuleType:
            access = by.ATTRIBUTE
        else:
            access = by.INHERITED if is_class else by.STORED
        value = self._reads.read(access, holder, name) if is_outside else access.get(holder, name)
        if intercepts or value is MISSING or access is by.INHERITED:
            if access is not by.ATTRIBUTE:
                self._reads.expose(holder, value)
            return UNKNOWN
        return value

    def _of_module(self, module: Any, name: str) -> Any:
        value = self._reads.read(by.ATTRIBUTE, module, name)
        if package_of(module) == "frontend" and callable(value) and package_of(value) == "frontend":
            if is_pure(value) and type(value) is not types.MethodType:
                self._reads.exposed.add(id(value))  # it holds nothing of the user's
        return UNKNOWN if value is MISSING else value

    def _is_passive(self, holder: Any, name: str, found: Any) -> bool:
        kind = type(found)
        if kind is types.GetSetDescriptorType:
            is_code = issubclass(type(holder), type | types.FunctionType)
            if name == "__dict__":  # a class gives a new proxy each time
                return not issubclass(type(holder), type)
            return is_code or name == "__class__" or (type(holder) is np.ndarray and name in _OF_A_HOST_ARRAY)
        if kind in METHODS_IN_C:
            return issubclass(type(holder), type)
        if kind is classmethod:
            return type(found.__func__) is types.FunctionType
        return kind in _PASSIVE or inherited(kind, "__get__") is MISSING

    def _computed(self, holder: Any, owner: type, name: str) -> Any:
        """For a property, whose code is watched when it runs, or a C method, which exposes its object."""
        found = inherited(owner, name)
        if is_tensor(holder) and name in ("grad", "_base"):
            self._reads.cannot_guard(f"reads a tensor's {name}")
        if not is_native(owner) and package_of(owner) not in TRUSTED:
            self._reads.read(by.CLASS, holder)
            self._reads.read(by.INHERITED, owner, name)
            self._reads.expose(
                self._reads.read(by.OWN, holder, name, type(found) is functools.cached_property)
            )
        if type(found) in METHODS_IN_C:
            if name in _REFLECTING_METHODS:
                self.get_all(holder)
        elif name == "__dict__" and issubclass(type(holder), type):
            self.get_all(holder)
        else:
            self._reads.expose(self._reads.hold(found))
        self._reads.use(holder)
        return UNKNOWN

    def _format_fields(self, template: str) -> None:
        for field in template.split("{")[1:]:
            for name in field.partition("}")[0].partition(":")[0].partition("!")[0].split(".")[1:]:
                self._of_unknown(name.partition("[")[0], False)

    def _of_unknown(self, name: str, may_be_absent: bool) -> None:
        if name in _REFLECTING_METHODS:
            self.get_all(UNKNOWN)
        if name not in self._names or may_be_absent > self._names[name]:
            self._names[name] = may_be_absent
            for holder in [*self._exposed]:
                self._if_present(holder, name)

    def _if_present(self, holder: Any, name: str) -> None:
        kind = holder if issubclass(type(holder), type) else type(holder)
        owners = [base for base in kind.__mro__ if name in vars(base)]
        if owners or self._names[name] or name in own(holder):
            self._reads.use(self.get(holder, name), is_direct=False)
        for base in owners[1:]:  # for `super`
            if not is_native(base):
                self._reads.expose(self._reads.read(by.OWN, base, name))

    def get_all(self, holder: Any) -> None:
        """Guard every attribute: for `vars`, `copy`, and a `getattr` whose name is not known."""
        if holder is UNKNOWN:
            if not self._reflects:
                self._reflects = True
                for exposed in [*self._exposed]:
                    self.get_all(exposed)
        elif id(holder) in self._reads.known and not issubclass(type(holder), Array):
            self._reads.expose(holder)
            if issubclass(type(holder), type):
                for base in holder.__mro__:
                    if package_of(base) not in SUPPORTING | TRUSTED:
                        self._all_but_special(self._reads.hold(vars(base)))
            elif holder is sys:  # its `modules` leads to all that the process has
                self._reads.cannot_guard("may read any attribute of sys")
            elif issubclass(type(holder), types.ModuleType):
                if package_of(holder) not in TRUSTED:
                    self._all_of_module(holder)
            else:
                if type(holder).__dictoffset__:
                    self._reads.expose(self._reads.read(by.STORED, holder, "__dict__"))
                self._reads.expose(
                    *[self._reads.read(by.STORED, holder, name) for name in slots_of(type(holder))]
                )
                self.get_all(type(holder))

    def of_record(self, record: Any) -> None:
        """Guard a dataclass that one of our transforms takes apart, as it would a dict."""
        if id(record) in self._reads.known:
            if type(record).__dictoffset__:
                self._reads.read(by.NAMES, record)
            values = [self._reads.read(by.STORED, record, name) for name in attributes_of(record)]
            self._reads.expose(record, *[x for x in values if issubclass(type(x), _DATA)])

    def _all_of_module(self, module: types.ModuleType) -> None:
        if is_library(module):
            self._library_modules.add(id(module))
            if len(self._library_modules) > _MOST_LIBRARY_MODULES:
                return self._reads.cannot_guard(f"may read any attribute of {module.__name__}")
        self._all_but_special(vars(module))

    def _all_but_special(self, namespace: Any) -> None:
        self._reads.read(by.CONTENTS, namespace, is_cache=True)
        for name, value in [*namespace.items()]:
            if value is os.urandom:  # exposing it would count as a draw, for which `vmap` raises
                self._reads.cannot_guard("may call urandom")
            elif not name.startswith(("__", "_abc_")):
                self._reads.expose(value)

    def add(self, value: Any) -> None:
        """Register an exposed object. What is read from any unknown object is guarded on this one too."""
        self._exposed.append(value)
        for name in [*self._names]:
            self._if_present(value, name)
        if self._reflects:
            self.get_all(value)
