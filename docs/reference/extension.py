"""Fits mkdocstrings' view of the imported packages to what is public: `__all__`, less NumPy's names."""

import inspect
import re
from typing import Any

import griffe
import numpy as np

_NUMPY = {"frontend": np, "frontend.random": np.random, "frontend.testing": np.testing}
_NOT_MADE_BY_USERS = ("Expression", "Shared")
_ARGUMENT = re.compile(r"^((\w+)(?:, \w+)*(?:\(.*?\))?): ", re.MULTILINE)
_KERNEL = re.compile(r"`tritonops\.(?!reference|nn|benchmark)\w+`")


class PublicNames(griffe.Extension):
    def on_module_members(self, *, mod: griffe.Module, **_: Any) -> None:
        for name, member in mod.members.items():
            if hasattr(_NUMPY.get(mod.path), name):
                member.public = False
        if mod.path == "frontend":
            mod.docstring = None  # the page has its own opening

    def on_class_members(self, *, node: Any, cls: griffe.Class, agent: Any, **_: Any) -> None:
        inherited = dir(np.ndarray) if hasattr(node.obj, "__array_function__") else ()
        special = ("__call__",) if cls.name in _NOT_MADE_BY_USERS else ("__call__", "__init__")
        if cls.name in _NOT_MADE_BY_USERS:
            cls.bases = []  # or it would show the constructor that it inherits
        for name, member in list(cls.members.items()):
            own = vars(node.obj).get(name)
            if own is None or (name not in special and (name.startswith("_") or name in inherited)):
                del cls.members[name]
            elif member.is_alias and callable(own) and inspect.isfunction(inspect.unwrap(own)):
                # In a class that names a public module as its own, the methods look imported.
                del cls.members[name]
                agent.inspect_method(griffe.ObjectNode(own, name, parent=node))

    def on_attribute_instance(self, *, node: Any, attr: griffe.Attribute, **_: Any) -> None:
        text = attr.docstring.value if attr.docstring else ""
        if text.startswith("Alias for field") or text == inspect.getdoc(type(node.obj)):
            attr.docstring = None
        if callable(node.obj) and node.obj.__doc__:  # as `config` is
            attr.docstring = griffe.Docstring(node.obj.__doc__, parent=attr)

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        """Lines that start with an argument's name become a list, and the names of kernels links."""

        def listed(line: re.Match[str]) -> str:
            return f"- `{line[1]}`: " if line[2] in func.parameters else line[0]

        if func.docstring:
            func.docstring.value = _KERNEL.sub(r"[\g<0>][]", _ARGUMENT.sub(listed, func.docstring.value))
