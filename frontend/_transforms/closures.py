"""What a `custom_vjp` rule shares with its function, other than arguments and residuals.

The rule runs later, when those values may have been written. It is shown our arrays as they were. For a
number or another library's array that cannot be done, so a change is refused.
"""

import contextlib
import dis
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend._core.array import Array, node_of
from frontend._core.cell import Cell
from frontend._core.location import is_ours
from frontend._core.node import Node
from frontend._core.structures import prints_plainly
from frontend._core.views import detached, whole

_DEEPEST = 6
_NUMBERS = (int, float, complex, np.number)
_STORES = ("STORE_DEREF", "STORE_GLOBAL", "STORE_SUBSCR", "STORE_ATTR")


class _Mentions(NamedTuple):
    globals: tuple[str, ...]
    keys: frozenset[str]  # what may be an attribute or a key
    stores: bool


@functools.lru_cache(1024)
def _mentions(code: types.CodeType) -> _Mentions:
    inner = [_mentions(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    instructions = list(dis.get_instructions(code))
    names = [x.argval for x in instructions if x.opname == "LOAD_GLOBAL"]
    keys = frozenset(x for x in (*code.co_names, *code.co_consts) if isinstance(x, str))
    return _Mentions(
        (*names, *(name for one in inner for name in one.globals)),
        keys.union(*(one.keys for one in inner)),
        any(x.opname in _STORES for x in instructions) or any(one.stores for one in inner),
    )


class _Reached:
    """The arrays and numbers that some functions can be seen to name, by their paths."""

    def __init__(self, *functions: Any) -> None:
        self.values: dict[str, Any] = {}
        self.stores = False
        self._seen: set[Any] = set()
        for function in functions:
            self._visit("", function, frozenset(), _DEEPEST)

    def _visit(self, path: str, value: Any, keys: frozenset[str], depth: int) -> None:
        if issubclass(type(value), (Array, np.ndarray, *_NUMBERS)) or hasattr(type(value), "_version"):
            self.values[path] = value
        elif depth and (id(value), keys) not in self._seen:
            self._seen.add((id(value), keys))
            for name, inner, inner_keys in self._inside(value, keys):
                self._visit(path + name if path else name.lstrip("."), inner, inner_keys, depth - 1)

    def _inside(self, value: Any, keys: frozenset[str]) -> Iterator[tuple[str, Any, frozenset[str]]]:
        if isinstance(value, types.FunctionType | types.MethodType):
            yield from self._variables(value, keys)
        elif isinstance(value, functools.partial):
            parts = {"": value.func, ".args": value.args, ".keywords": value.keywords}
            yield from ((name, part, keys) for name, part in parts.items())
        elif isinstance(value, dict):
            yield from ((_subscript(key), value[key], keys) for key in keys & value.keys() or value)
        elif isinstance(value, list | tuple):
            yield from ((f"[{place}]", item, keys) for place, item in enumerate(value))
        elif not isinstance(value, types.ModuleType):
            fields = {**vars(type(value)), **getattr(value, "__dict__", {})}
            for name in (keys | {"__wrapped__"}) & fields.keys():
                is_bound = isinstance(fields[name], types.MemberDescriptorType) or (
                    isinstance(fields[name], types.FunctionType) and name in vars(type(value))
                )
                yield f".{name}", getattr(value, name, None) if is_bound else fields[name], keys

    def _variables(self, function: Any, keys: frozenset[str]) -> Iterator[tuple[str, Any, frozenset[str]]]:
        code = getattr(function, "__code__", None)
        if code is None or is_ours(code.co_filename):
            return
        mentions = _mentions(code)
        self.stores |= mentions.stores
        variables = {name: function.__globals__.get(name) for name in mentions.globals}
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # not assigned yet
                variables[name] = cell.cell_contents
        variables |= zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1])
        variables["self"] = getattr(function, "__self__", variables.get("self"))
        yield from ((f".{name}", value, keys | mentions.keys) for name, value in variables.items())


def _subscript(key: Any) -> str:
    """The repr of any other key might read an array."""
    return f"[{key!r}]" if prints_plainly(key) else f"[<object {id(key)}>]"


def _state(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    return repr(value) if issubclass(type(value), _NUMBERS) else (id(value), getattr(value, "_version", None))


class Closure:
    """The shared values, as they are just after the forward function has run."""

    def __init__(self, name: str, forward: Sequence[Callable[..., Any]], rule: Any, device: str) -> None:
        self._name, self._rule = name, rule
        later = _Reached(rule)
        earlier = _Reached(*forward) if later.values else later
        known = set(map(id, earlier.values.values()))
        shared = {path: value for path, value in later.values.items() if id(value) in known}
        arrays = {path: x for path, x in shared.items() if isinstance(x, Array) and x.device == device}
        counts = earlier.stores or later.stores  # then an integer that changes may just count the calls
        self._paths = tuple(arrays)
        self._states = {
            path: _state(x)
            for path, x in shared.items()
            if not isinstance(x, Array) and not (counts and isinstance(x, int))
        }
        self.key = self._paths, tuple(self._states.items())
        self._nodes = [detached(node_of(x), stops_gradient=True) for x in arrays.values()]

    def take_nodes(self) -> list[Node]:
        """The values of the shared arrays, once: the op keeps them from then on."""
        nodes, self._nodes = self._nodes, []
        return nodes

    @contextlib.contextmanager
    def as_it_was(self, inputs: Sequence[Node]) -> Iterator[None]:
        """Give the shared arrays their old values, which are the last of the op's `inputs`."""
        now = _Reached(self._rule).values if self._paths or self._states else {}
        changed = [path for path, state in self._states.items() if path in now and _state(now[path]) != state]
        if changed := changed + [path for path in self._paths if not isinstance(now.get(path), Array)]:
            raise RuntimeError(
                f"{self._name}: `{changed[0]}`, which its rule reads, has changed since the function was "
                "called; put its value in the residuals"
            )
        arrays = [now[path] for path in self._paths]
        before = [(x._cell, x._view) for x in arrays]
        try:
            for x, node in zip(arrays, inputs[len(inputs) - len(arrays) :]):
                x._become(Cell(node), whole(node.shape).changed(writeable=False))
            yield
        finally:
            for x, (cell, view) in zip(arrays, before):
                x._become(cell, view)
