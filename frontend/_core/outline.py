"""A walk's key with the sizes taken out, by which a plan is found again at other sizes."""

from typing import Any

import cython

from frontend._core.primitive import Kind
from frontend._core.views import BROADCAST, RESHAPE, SLICE
from frontend._core.walk import PARAMS

if not cython.compiled:
    from frontend._core.types import Type
    from frontend._core.walk import Walk

_PARAMS, _BROADCAST, _RESHAPE, _SLICE, _UPDATE = PARAMS, BROADCAST, RESHAPE, SLICE, Kind.UPDATE


def outline(found: Walk) -> tuple[tuple[Any, ...], tuple[int, ...], list[int]]:
    """Split a walk's key into its structure, its needs, and its sizes.

    The sizes are those in the parameters of views and updates, then the shapes of the nodes.
    """
    end = len(found.key) - 1 - 2 * found.key[-1]
    given = found.key[:end]
    key: list[Any] = []
    sizes: list[int] = []
    place = 0
    while place < len(given):
        item = given[place]
        if type(item) is Type:
            array_type = item
            key.append(array_type.element())
            key.append(len(array_type.shape))
        elif item is _PARAMS and type(given[place + 1]) is tuple:
            params, op = given[place + 1], given[place + 2]
            if op.kind is _UPDATE:
                for step, inner in params:
                    key.append(step)
                    _split(step, inner, key, sizes)
            else:
                _split(op, params, key, sizes)
            place += 1
        else:
            key.append(item)
        place += 1
    for node in found.nodes:
        sizes += node.type.shape
        for array_type in node.type.parts:
            sizes += array_type.shape
    key.append(len(sizes))
    return tuple(key), found.key[end:], sizes


def _split(op: Any, params: Any, key: list[Any], sizes: list[int]) -> None:
    if op is _SLICE:
        for cut in params:
            key.append(None if cut is None else cut[1])
            if cut is not None:
                sizes.append(cut[0])
    elif op is _RESHAPE or op is _BROADCAST:
        key.append(len(params))
        sizes += params
    else:
        key.append(params)


def symbols_in(sizes: list[int], pattern: list[int]) -> list[int] | None:
    """The value of each symbol, or None if `sizes` do not fit. `pattern` has ~0, ~1 and so on for symbols."""
    symbols: list[int] = []
    for place in range(len(pattern)):
        wanted, size = pattern[place], sizes[place]
        if wanted < 0 and ~wanted == len(symbols):
            symbols.append(sizes[place])
            continue
        if wanted < 0:
            wanted = symbols[~wanted]
        if size != wanted:
            return None
    return symbols
