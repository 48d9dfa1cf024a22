"""The Python state that a function names: its globals and closure variables, and random streams."""

import dis
import functools
import pickle
import random
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from frontend.array.handle import Array
from frontend.graph.location import is_ours

_UNBOUND = object()
_COMPARED = (int, float, str, np.generic)


class Named:
    """The variables that `f` names, and those of the functions of its module that it names."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self._variables: list[tuple[Callable[[], Any], Any]] = []
        self._arrays: list[
            tuple[Callable[[], Any], weakref.ref[Array]]
        ] = []  # weak, so as not to keep memory
        self._hosts: list[tuple[np.ndarray, tuple[Any, ...]]] = []
        self._values: list[Any] = []
        self._mentions_random = False
        seen, stack = set(), list(_functions(f))
        while stack:
            function = stack.pop()
            if function in seen or is_ours[function.__code__.co_filename]:
                continue
            seen.add(function)
            for getter in self._getters(function):
                value = getter()
                self._remember(getter, value)
                stack += [other for other in _functions(value) if other.__globals__ is function.__globals__]

    def _getters(self, function: types.FunctionType) -> Iterator[Callable[[], Any]]:
        names, codes = set(), [function.__code__]
        for code in codes:
            codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
            names |= {
                x.argval for x in dis.get_instructions(code) if x.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            }
            self._mentions_random |= "random" in code.co_names
        yield from (functools.partial(function.__globals__.get, name, _UNBOUND) for name in names)
        yield from (functools.partial(_contents, cell) for cell in function.__closure__ or ())

    def _remember(self, getter: Callable[[], Any], value: Any) -> None:
        if isinstance(value, Array):
            self._arrays.append((getter, weakref.ref(value)))
            return
        self._variables.append((getter, value))
        self._values.append(value)
        if isinstance(value, np.ndarray):
            self._hosts.append((value, _contents_of(value)))

    def are_unchanged(self) -> bool:
        for getter, value in self._variables:
            if (now := getter()) is not value and not _is_same_constant(now, value):
                return False
        for getter, link in self._arrays:
            if (array := link()) is None or getter() is not array:
                return False
        return not self._hosts or all(_contents_of(values) == before for values, before in self._hosts)

    def random_states(self, arguments: Iterable[Any]) -> list[Any]:
        """Of the host's streams that the function can be seen to reach."""
        streams = [*self._values, *arguments]
        if self._mentions_random or threading.active_count() == 1:  # another thread may draw from these
            streams += [random, np.random]
        return [state for stream in streams if (state := _random_state(stream)) is not None]


def _functions(f: Any) -> Iterator[types.FunctionType]:
    """The Python functions that a call of `f` starts with."""
    while f is not None:
        if isinstance(f, types.FunctionType):
            yield f
            f = getattr(f, "__wrapped__", None)
        elif isinstance(f, functools.partial):
            f = f.func
        elif isinstance(f, types.MethodType):
            f = f.__func__
        else:
            call = type(f).__dict__.get("__call__")
            f = call if isinstance(call, types.FunctionType) else None


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _contents_of(values: np.ndarray) -> tuple[Any, ...]:
    return values.shape, values.dtype, values.tobytes()


def _is_same_constant(first: Any, second: Any) -> bool:
    return type(first) is type(second) and isinstance(first, _COMPARED) and repr(first) == repr(second)


def _random_state(stream: Any) -> Any:
    if stream is random or type(stream) is random.Random:
        return stream.getstate()
    if stream is np.random or isinstance(stream, np.random.RandomState):
        return pickle.dumps(stream.get_state(legacy=False))
    return pickle.dumps(stream.bit_generator.state) if isinstance(stream, np.random.Generator) else None
