"""A guard is one thing that a function read, with the value that it had. Many compile into one check."""

import collections
import enum
import keyword
import operator
import pickle
import random
import sys
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend._core.array import Array
from frontend._core.location import Position
from frontend._transforms.watching.values import MISSING, inherited, is_atom, native_base, own, same, stored

HOST_DRAW = "draws random numbers on the host"
_MOST_UNROLLED = 16  # items of a container that each get a line of the check
_CODE = (type, types.FunctionType, types.BuiltinFunctionType, enum.Enum)


def _cell(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _contents(holder: Any) -> tuple[Any, ...]:
    base = native_base(type(holder))
    items = tuple(base.__iter__(holder))
    return (*items, *base.values(holder)) if hasattr(base, "values") else items


def _data(values: np.ndarray) -> tuple[Any, ...]:
    values = np.asarray(values)
    return values.shape, values.dtype, values.tobytes()


def _tensor_data(tensor: Any) -> tuple[Any, ...]:
    """A tensor's version would miss writes through `.data`, NumPy or DLPack."""
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous().reshape(-1)
    data = flat.view(sys.modules["torch"].uint8).numpy().tobytes() if len(flat) else b""
    return tensor.shape, tensor.dtype, tensor.device, tensor.requires_grad, data


def _stream(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return random.Random.getstate(generator)
    is_torch = type(generator).__module__.startswith("torch")
    return generator.get_state().numpy().tobytes() if is_torch else pickle.dumps(generator)


def _put_attribute(holder: Any, name: str, value: Any) -> None:
    base = type if isinstance(holder, type) else native_base(type(holder))
    base.__delattr__(holder, name) if value is MISSING else base.__setattr__(holder, name, value)


def _put_item(holder: Any, key: Any, value: Any) -> None:
    holder.pop(key) if value is MISSING else operator.setitem(holder, key, value)


def _put_cell(cell: types.CellType, _: None, value: Any) -> None:
    _put_attribute(cell, "cell_contents", value)


def _put_contents(holder: Any, _: None, items: tuple[Any, ...]) -> None:
    base, half = native_base(type(holder)), len(items) // 2
    base.clear(holder)
    if issubclass(base, dict):
        for key, value in zip(items[:half], items[half:]):
            base.__setitem__(holder, key, value)
    else:
        (set.update if base is set else base.extend)(holder, items)


def _put_data(holder: np.ndarray, key: Any, data: tuple[Any, ...]) -> None:
    shape, dtype, raw = data
    if not dtype.hasobject:
        np.asarray(holder)[key] = np.frombuffer(raw, dtype).reshape(shape)


def _same_items(now: Sequence[Any], before: Sequence[Any]) -> bool:
    return len(now) == len(before) and (all(map(operator.is_, now, before)) or all(map(same, now, before)))


_HELPERS = {
    function.__name__: function
    for function in (
        _cell,
        _contents,
        _data,
        _same_items,
        _stream,
        _tensor_data,
        inherited,
        own,
        same,
        stored,
    )
} | {"MISSING": MISSING, "get": dict.get}


class Access:
    """A way to read a value: `source` is an expression in a holder `h` and a key `k`.

    `what` describes the value in messages, `put` restores an earlier one, and `agrees` compares two.
    """

    def __init__(
        self,
        source: str,
        what: str,
        put: Callable[[Any, Any, Any], None] | None = None,
        agrees: Callable[[Any, Any], bool] = same,
    ) -> None:
        self.source, self.what, self.put, self.agrees = source, what, put, agrees
        self.get = eval(f"lambda h, k: {source.format(h='h', k='k')}", _HELPERS)


VARIABLE = Access("{h}.get({k}, MISSING)", "the variable {k}", _put_item)
CELL = Access("_cell({h})", "the variable {k}", _put_cell)
ATTRIBUTE = Access("getattr({h}, {k}, MISSING)", "the attribute {k}", _put_attribute)
STORED = Access("stored({h}, {k})", "the attribute {k}", _put_attribute)
OWN = Access("own({h}).get({k}, MISSING)", "the attribute {k}", _put_attribute)
INHERITED = Access("inherited({h}, {k})", "the attribute {k}", _put_attribute)
CLASS = Access("type({h})", "the class of an object")
NAMES = Access("len({h}.__dict__)", "a class")  # notices a special method that is added later
ITEM = Access("get({h}, {k}, MISSING)", "the item {k!r}", _put_item)
INDEX = Access("{h}[{k}]", "item {k} of a {h}")
LENGTH = Access("len({h})", "the length of a {h}")
CONTENTS = Access("_contents({h})", "a {h}", _put_contents, _same_items)
TARGET = Access("{h}()", "a weak reference")
CHECK = Access("{h}()", "a keyword argument of a plugin")
VALUE = Access("{h}()", "an array that is a mask or a bound")
LAYOUT = Access("({h}._view, {h}._cell.type)", "the shape of an array", None, operator.eq)
DATA = Access("_data({h}[{k}])", "a NumPy array", _put_data, operator.eq)
BYTES = Access("bytes({h})", "a {h}", None, operator.eq)
TENSOR = Access("_tensor_data({h})", "a tensor", None, operator.eq)
STREAM = Access("_stream({h})", "a random generator", None, operator.eq)

# These only detect the function's own side effects. Later calls skip them, as other code may change them.
ENTRIES = Access("_contents({h})", "a cache", None, _same_items)
DRAWS = Access("_stream({h})", "a random generator", None, operator.eq)


class Guard(NamedTuple):
    access: Access
    holder: Any
    key: Any
    value: Any
    position: Position | None
    is_cache: bool  # of a library's internal state, which `vmap` and the loops let the function change

    def now(self) -> Any:
        try:
            return self.access.get(self.holder, self.key)
        except IndexError:
            return MISSING

    def holds(self) -> bool:
        now = self.now()
        return now is self.value or (now is not MISSING and self.access.agrees(now, self.value))

    def undo(self) -> None:
        if self.access.put is not None and not self.holds():
            self.access.put(self.holder, self.key, self.value)

    def what(self) -> str:
        return self.access.what.format(h=type(self.holder).__name__, k=self.key)

    def is_draw(self) -> bool:
        return self.access is STREAM or self.access is DRAWS

    def change(self) -> str:
        return HOST_DRAW if self.is_draw() else f"changes {self.what()}"


class Failure(NamedTuple):
    what: str
    position: Position | None
    may_return: bool  # the guard may hold again: it expects a flag, number or function, not replaced data


def compiled(guards: Sequence[Guard]) -> Callable[[], Failure | None]:
    """A straight-line function that returns the first failure, if any. It refers to our arrays weakly."""
    names: dict[str, Any] = dict(_HELPERS)

    def name(value: Any) -> str:
        names[f"c{len(names)}"] = value
        return f"c{len(names) - 1}"

    lines = ["def check():", " try:", "  pass"]
    for guard in guards:
        may_return = guard.value is MISSING or is_atom(guard.value) or issubclass(type(guard.value), _CODE)
        failure = name(Failure(guard.what(), guard.position, may_return))
        lines += [f"  if not ({test}): return {failure}" for test in _tests(guard, name)]
    gone = name(Failure("something that is gone", None, may_return=False))
    lines += [f" except (AttributeError, LookupError, ValueError): return {gone}"]
    exec(compile("\n".join(lines), "<jit guards>", "exec"), names)
    return names.pop("check")


def _tests(guard: Guard, name: Callable[[Any], str]) -> list[str]:
    access, holder, value = guard.access, name(guard.holder), guard.value
    if access is ENTRIES or access is DRAWS:
        return []
    if access is CONTENTS:
        if type(guard.holder) in (list, collections.deque, set):
            read = holder if type(guard.holder) is list else f"[*{holder}]"
        else:
            read = (
                f"[*{holder}, *{holder}.values()]" if type(guard.holder) is dict else f"_contents({holder})"
            )
        if len(value) > _MOST_UNROLLED and not any(issubclass(type(item), Array) for item in value):
            return [f"_same_items({read}, {name(value)})"]
        if not value and type(guard.holder) in (list, dict):
            return [f"not {holder}"]
        items = [_is(f"items[{place}]", item, name) for place, item in enumerate(value)]
        return [f"len(items := {read}) == {len(value)}", *items]
    read = access.source.format(h=holder, k=name(guard.key))
    if access is CELL and value is not MISSING:
        read = f"{holder}.cell_contents"
    elif access is ATTRIBUTE and value is not MISSING and guard.key.isascii() and _is_name(guard.key):
        read = f"{holder}.{guard.key}"
    return [_is(read, value, name) if access.agrees is same else f"{read} == {name(value)}"]


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _is(read: str, value: Any, name: Callable[[Any], str]) -> str:
    if issubclass(type(value), Array):
        link, layout, kind = name(weakref.ref(value)), name(value._view), name(value._cell.type)
        return f"(x := {read}) is {link}() and x._view is {layout} and x._cell.type is {kind}"
    known = name(value)
    if type(value) is types.MethodType:
        return f"type(x := {read}) is {name(types.MethodType)} and x == {known}"
    return f"(x := {read}) is {known} or same(x, {known})"
