"""Finds what is public by looking, so that tests can hold it against the manual and a fixed list."""

import importlib
import inspect
import pkgutil

import numpy as np
import scipy.special

import frontend
import tritonops


def public_modules():
    """A package is private if its name starts with an underscore, or it has no `__all__`."""
    found = [frontend, tritonops]
    for package in found:
        for _, name, _ in pkgutil.iter_modules(getattr(package, "__path__", ())):
            if not name.startswith("_"):
                module = importlib.import_module(f"{package.__name__}.{name}")
                found += [module] if hasattr(module, "__all__") else []
    return found


def model_of(module):
    """The module whose names this one repeats, if there is one."""
    others = {"frontend.special": scipy.special, "tritonops.reference": tritonops}
    package, *path = module.__name__.split(".")
    model = np if package == "frontend" else None
    for name in path:
        model = getattr(model, name, None)
    return others.get(module.__name__, model)


def own_names(module):
    return set(module.__all__) - set(dir(model_of(module))) - {"row_stack"}  # NumPy is dropping that


def own_public_names():
    """The functions and classes that are no other library's, by their paths."""
    found = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in public_modules()
        for name in own_names(module) - {"bfloat16"}
    }
    return {path: value for path, value in found.items() if not inspect.ismodule(value)}
