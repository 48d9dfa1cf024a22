"""What is known of code that is not watched: whose it is, and whether its arguments decide all it does."""

import random
import sys
import sysconfig
import types
from typing import Any

import numpy as np

from frontend._transforms.watching.values import stored

# Their Python code is not watched: it changes nothing but its arguments, except in `_IMPURE`.
TRUSTED = frozenset({"frontend", "numpy"})
# Watched only when the user's code calls them, and not when ours does.
SUPPORTING = sys.stdlib_module_names | {
    "",
    "_tritonops",
    "ml_dtypes",
    "scipy",
    "torch",
    "triton",
    "tritonops",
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
    """The top of a module's name. `_operator` counts as `operator`, and generated code has none."""
    if type(module) is not str or module.startswith("namedtuple_"):
        return ""
    top = module.partition(".")[0]
    return top.lstrip("_") if top in sys.stdlib_module_names else top


def package_of(value: Any) -> str:
    """Of a function, class or module; for anything else, of its class."""
    kind = type(value)
    if kind is types.FunctionType:  # its __module__ may be that of a function that it wraps
        return package(value.__globals__.get("__name__"))
    if issubclass(kind, types.ModuleType):
        return package(value.__name__)
    if kind is types.BuiltinFunctionType and value.__module__:
        return package(value.__module__)
    if kind in (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType):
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
    """For a function or class that is trusted, or written in C."""
    home, name = package_of(function), name_of(function)
    return name in _HARMLESS.get(home, ()) or (home in _PURE_IN_C and name not in _IMPURE.get(home, ()))


def is_generator(value: Any) -> bool:
    """Whether it is a host's stream of random numbers that can be pickled."""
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
