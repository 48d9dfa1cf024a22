"""The Python state that a function names: its globals and closure variables, and random streams."""

import dis
import functools
import pickle
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from frontend.array.handle import Array
from frontend.graph.location import is_ours
from frontend.transforms.replaying.state import Place, State

_COMPARED = (int, float, str, np.generic)


class Named:
    """The variables that `f` names, and those of the functions of its module that it names."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self._places: list[Place] = []
        self._given: list[Any] = [f]  # to its functions, but not by the caller
        self._variables: list[tuple[Callable[[], Any], Any]] = []
        self._arrays: list[tuple[Callable[[], Any], weakref.ref[Array]]] = []  # weak, to keep no memory
        self._hosts: list[tuple[np.ndarray, tuple[Any, ...]]] = []
        self._mentions_random = False
        seen, stack = set(), list(_functions(f))
        while stack:
            function = stack.pop()
            if function in seen or is_ours[function.__code__.co_filename]:
                continue
            seen.add(function)
            self._given += function.__defaults__, function.__kwdefaults__
            for place in self._places_of(function):
                self._places.append(place)
                self._remember(place.get, value := place.get())
                stack += [other for other in _functions(value) if other.__globals__ is function.__globals__]

    def _places_of(self, function: types.FunctionType) -> Iterator[Place]:
        names, codes = set(), [function.__code__]
        for code in codes:
            codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
            names |= {
                x.argval for x in dis.get_instructions(code) if x.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            }
            self._mentions_random |= "random" in code.co_names
        yield from (Place(function.__globals__, name) for name in names)
        yield from (Place(cell, "cell_contents") for cell in function.__closure__ or ())

    def _remember(self, getter: Callable[[], Any], value: Any) -> None:
        if isinstance(value, Array):
            self._arrays.append((getter, weakref.ref(value)))
            return
        self._variables.append((getter, value))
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

    def state(self, arguments: Iterable[Any]) -> State:
        return State(self._places, [*self._given, *arguments])

    def random_states(self, state: State) -> list[Any]:
        """Of the host's streams that the function can be seen to reach."""
        streams = list(state.values())
        if self._mentions_random or threading.active_count() == 1:  # another thread may draw from these
            streams += [random, np.random, sys.modules.get("torch.random")]
        return [now for stream in streams if (now := _random_state(stream)) is not None]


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


def _contents_of(values: np.ndarray) -> tuple[Any, ...]:
    return values.shape, values.dtype, values.tobytes()


def _is_same_constant(first: Any, second: Any) -> bool:
    return type(first) is type(second) and isinstance(first, _COMPARED) and repr(first) == repr(second)


def _random_state(stream: Any) -> Any:
    if stream is random or type(stream) is random.Random:
        return stream.getstate()
    if isinstance(stream, types.ModuleType) and stream.__name__ == "torch.random":
        return stream.get_rng_state().tolist()
    if stream is np.random or isinstance(stream, np.random.RandomState):
        return pickle.dumps(stream.get_state(legacy=False))
    return pickle.dumps(stream.bit_generator.state) if isinstance(stream, np.random.Generator) else None
