"""The arrays that a gradient is taken for."""

from collections.abc import Callable, Sequence
from typing import Any

import cython

if not cython.compiled:
    from frontend._core.array import Array, cell_of, handle, layout_of, own_cell, wrap
    from frontend._core.cell import Cell, node_cell
    from frontend._core.node import Node
    from frontend._core.tape import Entry, Recording, watch
    from frontend._core.views import View, zeros


@cython.no_gc
class Source:
    """What a gradient needs of its array. Holding the value would keep it from being overwritten."""

    __slots__ = ("entry", "is_scalar", "view")
    entry: Entry
    view: View | None
    is_scalar: bool


class Argument:
    """What the caller gave to a function that is differentiated, and the watched `array` in its place."""

    __slots__ = ("_given_version", "_version", "array", "given", "source")
    given: Any
    array: Array
    source: Source
    _given_version: Any
    _version: Any

    def is_written(self) -> bool:
        """A watch by another tape counts as a write."""
        return _version_of(self.array) != self._version

    def is_written_elsewhere(self) -> bool:
        return _version_of(self.given) != self._given_version


def source_of(entry: Entry, array: Array) -> Source:
    source = Source.__new__(Source)
    source.entry, source.view, source.is_scalar = entry, layout_of(array), array._is_scalar
    return source


def watch_new(recording: Recording, array: Array) -> Source:
    """Watch an array in place. Nothing else may have seen it yet."""
    cell = own_cell(array)
    node, entry = watch(recording, cell.get_node())
    cell.replace(node)
    return source_of(entry, array)


def watched(recording: Recording, values: list[Any], as_new_array: Callable[[Any], Array]) -> list[Argument]:
    """Watch a new array for each value. `as_new_array` makes it, unless the value is a whole float array."""
    arguments = []
    for value in values:
        argument = Argument.__new__(Argument)
        array = value if type(value) is Array else None
        if array is not None and layout_of(array) is None and own_cell(array).get_type().is_float:
            argument.array = handle(node_cell(cell_of(array).get_node()), None, array._is_scalar)
        else:
            argument.array = as_new_array(value)
        argument.given, argument.source = value, watch_new(recording, argument.array)
        argument._given_version, argument._version = _version_of(value), _version_of(argument.array)
        arguments.append(argument)
    return arguments


def written(arguments: list[Argument]) -> list[Argument]:
    """The arguments that were written to, through the watched array or the caller's own."""
    found = []
    for argument in arguments:
        if argument.is_written() or argument.is_written_elsewhere():
            found.append(argument)
    return found


def _version_of(value: Any) -> int | None:
    """A number that changes at each write. None for a non-Array, or memory that another library can reach."""
    if not isinstance(value, Array):
        return None
    proxy = own_cell(value).proxy
    return None if proxy is not None and proxy.root is None else cell_of(value).get_node().serial


def gradient_arrays(
    sources: Sequence[Source], totals: list[Cell | None], through_view: Callable[[View, Node], Array]
) -> list[Array]:
    """`totals` has the gradient for each source's cell, or None for zero."""
    arrays = []
    for place in range(len(totals)):
        source, total = sources[place], totals[place]
        node = zeros(source.entry.signature.types[0]) if total is None else total.get_node()
        arrays.append(
            wrap(node, source.is_scalar) if source.view is None else through_view(source.view, node)
        )
    return arrays
