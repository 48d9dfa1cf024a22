"""Classify code that is not watched: which package it belongs to, and whether it is pure."""

import random
import sys
import sysconfig
import types
from typing import Any

import numpy as np

from frontend._transforms.watching.values import METHODS_IN_C, stored

# Packages that are never watched: their functions change only their arguments, except those in `_IMPURE`.
TRUSTED = frozenset({"frontend", "numpy"})
# Packages that are watched when the user's code calls them, but not when ours does. "" is generated code.
SUPPORTING = sys.stdlib_module_names | {
    "",
    "_tritonops",
    "ml_dtypes",
    "scipy",
    "torch",
    "triton",
    "tritonops",
    "weakrefset",  # `package` drops the underscore
}
INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))

_PURE_IN_C = TRUSTED | {
    *("abc", "bisect", "builtins", "cmath", "collections", "functools", "heapq", "itertools"),
    *("json", "math", "ml_dtypes", "operator", "random", "sre", "struct", "types", "typing", "weakref"),
}
_FILES = "dump fromfile fromregex genfromtxt load loadtxt memmap open_memmap restore save savetxt savez"
_IMPURE = {
    "builtins": {"__import__", "breakpoint", "globals", "input", "locals", "open", "print"},
    "numpy": {
        *_FILES.split(),
        *("savez_compressed", "datetime64", "geterr", "seterr", "get_printoptions", "set_printoptions"),
    },
}
_IMPURE["frontend"] = _IMPURE["numpy"] | {"stats", "synchronize"}
_HARMLESS = {
    "thread": ("RLock", "allocate_lock", "get_ident", "lock"),
    "sys": ("exc_info", "getrecursionlimit", "intern"),
    "posix": ("fspath",),
}


def package(module: Any) -> str:
    """The top-level package in a module's name. `_operator` gives `operator`, and generated code ""."""
    if type(module) is not str or module.startswith("namedtuple_"):
        return ""
    top = module.partition(".")[0]
    return top.lstrip("_") if top in sys.stdlib_module_names else top


def package_of(value: Any) -> str:
    """The top-level package of a function, class or module, or else of the value's class."""
    kind = type(value)
    if kind is types.FunctionType:  # its __module__ may be that of a function that it wraps
        return package(value.__globals__.get("__name__"))
    if issubclass(kind, types.ModuleType):
        return package(value.__name__)
    if kind is types.BuiltinFunctionType and value.__module__:
        return package(value.__module__)
    if kind in METHODS_IN_C:
        return package(value.__objclass__.__module__)
    if kind.__name__ == "cython_function_or_method":
        return package(value.__module__)
    return package((value if issubclass(kind, type) else kind).__module__)


def is_library(module: types.ModuleType) -> bool:
    return package_of(module) in SUPPORTING or str(vars(module).get("__file__")).startswith(INSTALLED)


def name_of(value: Any) -> str:
    name = value.__name__ if issubclass(type(value), type) else stored(value, "__name__")
    return name if type(name) is str else type(value).__name__


def is_pure(function: Any) -> bool:
    """Whether a trusted or C function, or class, reads and changes nothing but its arguments."""
    home, name = package_of(function), name_of(function)
    return name in _HARMLESS.get(home, ()) or (home in _PURE_IN_C and name not in _IMPURE.get(home, ()))


def is_rng(value: Any) -> bool:
    """Whether it is a random generator of Python, NumPy or torch, with a state that can be read."""
    kind = type(value)
    if issubclass(kind, random.Random):
        return not issubclass(kind, random.SystemRandom)
    if package(kind.__module__) == "torch":
        return kind.__name__ == "Generator"
    return "numpy.random" in sys.modules and issubclass(
        kind, np.random.Generator | np.random.RandomState | np.random.BitGenerator | np.random.SeedSequence
    )


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and issubclass(type(value), sys.modules["torch"].Tensor)


def takes_entropy(frame: types.FrameType) -> bool:
    """Whether this call seeds a generator from the system, as `default_rng()` and `Random()` do."""
    code = frame.f_code
    return code is random.SystemRandom.getrandbits.__code__ or (
        code is random.Random.seed.__code__ and frame.f_locals["a"] is None
    )
