"""Detect changes to the numbers, strings and arrays that a plugin reads from its globals and closures.

The implementation may run long after the op was called.
"""

import dis
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from frontend._plugins.statics import is_plain, state_of
from frontend._transforms.watching.libraries import is_tensor

Values = tuple[tuple[int, Any], ...]  # each variable's number, and its state


class _Variable(NamedTuple):
    """A name, and the attributes and constant keys that follow it, as in `settings.rates["first"]`."""

    name: str
    home: CellType | dict[str, Any]
    path: tuple[tuple[bool, Any], ...]  # whether it is an attribute, and its name or key

    @property
    def key(self) -> tuple[Any, ...]:
        return self.name, id(self.home), self.path

    def value(self) -> Any:
        try:
            value = self.home.cell_contents if isinstance(self.home, CellType) else self.home[self.name]
            for is_attribute, key in self.path:
                if _is_data(value):
                    break
                value = getattr(value, key) if is_attribute else value[key]
        except Exception:  # it is not set yet, or the code asks for it only where it exists
            return None
        return value

    def __str__(self) -> str:
        return self.name + "".join(f".{key}" if is_name else f"[{key!r}]" for is_name, key in self.path)


class Variables:
    """The variables that some functions read, directly or through helpers in the same module.

    A variable that a plugin itself changes is taken for scratch space, and is no longer watched.
    """

    def __init__(self, *functions: Callable[..., Any]) -> None:
        self._functions = functions
        self._scratch: set[int] = set()
        _of_every_plugin.add(self)

    @functools.cached_property
    def _variables(self) -> list[_Variable]:
        functions = [function for function in self._functions if type(function) is FunctionType]
        found = {}
        for function in functions:  # helpers are appended as they are found
            for variable in _named(function, function.__code__):
                value = variable.value()
                helper = value.__func__ if isinstance(value, MethodType) else value
                if not callable(value):
                    found[variable.key] = variable
                elif type(helper) is FunctionType and helper.__globals__ is function.__globals__:
                    functions += [helper] * (helper not in functions)
        return list(found.values())

    def now(self) -> Values:
        values = ((i, x.value()) for i, x in enumerate(self._variables) if i not in self._scratch)
        return tuple([(i, state_of(value)) for i, value in values if _is_data(value)])

    def changed(self, then: Values) -> list[int]:
        watched = ((i, state) for i, state in then if i not in self._scratch)
        return [i for i, state in watched if state_of(self._variables[i].value()) != state]

    @contextmanager
    def as_they_were(self, op: str, then: Values) -> Iterator[None]:
        """Around a run of the op: raise if a variable has changed, and forget any that the run changes."""
        if changed := self.changed(then):
            raise RuntimeError(
                f"{op}: it reads the variable {str(self._variables[changed[0]])!r}, which was changed after "
                "the call, before the op had run; pass it as an operand or a keyword argument"
            )
        try:
            yield
        finally:
            if keys := {self._variables[i].key for i in self.changed(then)}:
                for each in list(_of_every_plugin):  # several plugins may share a variable
                    each._scratch.update(i for i, x in enumerate(each._variables) if x.key in keys)


_of_every_plugin: weakref.WeakSet[Variables] = weakref.WeakSet()


def _is_data(value: Any) -> bool:
    return is_tensor(value) or isinstance(value, np.ndarray) or (value is not None and is_plain(value))


def _named(function: FunctionType, code: CodeType) -> Iterator[_Variable]:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    instructions = list(dis.get_instructions(code))
    for place, (opname, name) in enumerate((x.opname, x.argval) for x in instructions):
        if opname == "LOAD_GLOBAL" or (opname == "LOAD_DEREF" and name in cells):
            home = function.__globals__ if opname == "LOAD_GLOBAL" else cells[name]
            yield _Variable(name, home, tuple(_path(itertools.islice(instructions, place + 1, None))))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _named(function, inner)


def _path(following: Iterator[dis.Instruction]) -> Iterator[tuple[bool, Any]]:
    for instruction in following:
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield True, instruction.argval
        elif instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and _is_subscript(next(following)):
            yield False, instruction.argval
        else:
            return


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or instruction.argrepr == "[]"
