"""Record the writes that need no cast and no index arrays."""

from typing import Any

import cython

from frontend._core.node import SCALAR
from frontend._core.views import BROADCAST, RESHAPE

if not cython.compiled:
    from frontend._core.array import Array, node_of, own_cell, replace, type_of, view_of, write_through
    from frontend._core.node import Node, literal_for, new_node, recorded, scalar_value
    from frontend._core.types import Type, broadcasts_to
    from frontend._core.views import View

_BROADCAST, _RESHAPE, _SCALAR = BROADCAST, RESHAPE, SCALAR


def can_write(layout: View | None) -> bool:
    """Whether `write` takes this view: a part of its cell, or the whole cell in row-major order."""
    if layout is None:
        return True
    if not layout.is_exact:
        return False
    if not layout.is_rearrangement() or not layout.structure:
        return True
    return len(layout.structure) == 1 and layout.structure[0][0] is _RESHAPE


def write(array: Array, layout: View | None, value: Node) -> None:
    """Write `value` through `layout`, a view of the array's cell. `value` has the view's type."""
    if layout is not None and not layout.is_rearrangement():
        return write_through(array, layout, value)
    type = own_cell(array).get_type()
    replace(array, value if value.type is type else recorded(_RESHAPE, (value,), type.shape, type, None))


def assign(array: Array, layout: View, value: Any) -> bool:
    """Write a number or an array through `layout`. False leaves the write, and any error, to Python."""
    if not can_write(layout):
        return False
    part = layout.type_in(own_cell(array).get_type())
    if isinstance(value, Array):
        source = value
        if not _spreads_to(type_of(source), part):
            return False
        if source._held is array._held and layout.equals(view_of(source)):  # `a[i] += v` has written already
            return True
        node: Any = node_of(source)
    elif not part.shape and not layout.is_rearrangement():
        node = literal_for(value, part)
    else:
        number = scalar_value(value, part.element())
        node = None if number is None else new_node(_SCALAR, (), (), part.element(), number)
    if node is None:
        return False
    write(array, layout, node if node.type is part else recorded(_BROADCAST, (node,), part.shape, part, None))
    return True


def _spreads_to(given: Type, part: Type) -> bool:
    return given is part or (given.element() is part.element() and broadcasts_to(given.shape, part.shape))
