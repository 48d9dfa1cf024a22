"""Square brackets with index arrays, and assignments that cast or broadcast. The core does the rest."""

import math
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._array.handle import assign, require_writeable
from frontend._array.keys import Key, checked, is_leading_mask, parse, with_mask_alone
from frontend._array.masking import selected, write_back, write_where
from frontend._core import staging
from frontend._core.array import Array, alias, cell_of, node_of, replace, result, selection_of, view_of, wrap
from frontend._core.dtypes import INT64
from frontend._core.hooks import hooks
from frontend._core.node import SCALAR, Node
from frontend._core.primitive import Primitive
from frontend._core.types import Shape, broadcasts_to, require_same_device
from frontend._ir.elementwise import cast
from frontend._ir.indexing import SCATTER, adding_scatter, gather, last_occurrences, scatter, with_last_values
from frontend._ir.views import broadcast, inverse_permutation, permute, reshape
from frontend._runtime.masks import Mask

_LEAST_TO_FETCH = 2**20  # indexed places, from which a scatter with repeats may become a gather


def getitem(array: Array, key: Any) -> Array:
    if type(key) is Array and key.dtype.kind in "iu" and _selects_rows(array, key):
        places = convert(checked(key, 0, array.shape[0], for_writing=False), INT64, array.device)
        return wrap(gather(node_of(array), [node_of(places)]))
    array, key = with_mask_alone(array, key)
    if (mask := _deferred_mask(array, key)) is not None:
        return selected(array, mask)
    parsed = parse(array, key, for_writing=False)
    part = alias(array, parsed.view)
    if not parsed.indices:
        return result(node_of(part)) if parsed.is_element else part
    copy = wrap(_gathered(part, parsed), parsed.is_element)
    if parsed.lost_view:
        _mirror(copy, part, parsed)
    return copy


def _selects_rows(array: Array, indices: Array) -> bool:
    """Whether `indices` simply picks rows: the commonest key, which needs no parsing."""
    return bool(array.shape and indices.shape) and 0 not in indices.shape and indices.device == array.device


def _deferred_mask(array: Array, key: Any) -> Mask | None:
    if not (isinstance(key, Array) and key.shape and is_leading_mask(array, key)):
        return None
    mask = Mask(node_of(key))
    return mask if mask.is_worth_deferring() else None


def _gathered(part: Array, key: Key) -> Node:
    taken = gather(node_of(part), _index_nodes(_on_device(key, part.device), key.shape))
    return permute(taken, _result_axes(key, len(taken.shape)))


def _mirror(copy: Array, part: Array, key: Key) -> None:
    """Make a copy behave as the view that NumPy would give, for as long as a function is being recorded."""
    cell, stage = cell_of(copy), staging.current.get()
    cell.serial = cell_of(part).serial
    copy._become(copy._cell, view_of(copy).changed(writeable=view_of(part).writeable))
    if stage is not None:
        stage.mirrors.append(
            staging.Mirror(
                cell_of(part),
                cell,
                lambda: cell.replace(_gathered(part, key)),
                lambda: _scatter(part, key, wrap(cell.node)),
            )
        )


def setitem(array: Array, key: Any, value: Any) -> None:
    require_writeable(array)
    if not isinstance(value, Array):
        value = convert(_plain(value), array.dtype, array.device)
    require_same_device("assignment", array.device, value.device)
    array, key = with_mask_alone(array, key)
    if is_leading_mask(array, key) and _is_written_by_where(array, key, value):
        return
    parsed = parse(array, key, for_writing=True)
    part = alias(array, parsed.view)
    if parsed.indices:
        _scatter(part, parsed, value)
        return
    # Where both are the same view, `a[i] += v` has written already.
    if cell_of(value) is not cell_of(part) or view_of(value) != view_of(part):
        assign(part, _fitted(value, part.shape, array.dtype))


def _is_written_by_where(array: Array, key: Any, value: Array) -> bool:
    """Write under a mask of the leading axes, if that needs no indices."""
    if (selection := selection_of(value)) is not None and isinstance(key, Array):
        if write_back(array, Mask(node_of(key)), selection):
            return True
    row = array.shape[key.ndim :]
    if value.size == 1 and value.ndim <= 1:
        chosen = convert(_plain(key), None, array.device)
        write_where(array, node_of(chosen), _fitted(value, (), array.dtype))
    elif broadcasts_to(value.shape, row) and (mask := _deferred_mask(array, key)) is not None:
        write_where(array, mask.node, node_of(value))
    else:
        return False
    return True


def _plain(value: Any) -> Any:
    """Square brackets take only the numbers of a masked array, as NumPy's do."""
    return np.asarray(value) if isinstance(value, np.ndarray) else value


def add_at(array: Array, key: Any, value: Array) -> None:
    """`array[key] += value`, once for each time that an index occurs. The dtype must have atomics."""
    require_writeable(array)
    parsed = parse(array, key, for_writing=True)
    part = alias(array, parsed.view)
    if parsed.indices:
        _scatter(part, parsed, value, adding_scatter(array.dtype))
    else:
        assign(part, node_of(part) + _fitted(value, part.shape, array.dtype))


def _fitted(value: Array, shape: Shape, dtype: np.dtype) -> Node:
    if value.shape == shape:
        return cast(node_of(value), dtype)
    extra = max(value.ndim - len(shape), 0)
    if math.prod(value.shape[:extra]) != 1 or not broadcasts_to(value.shape[extra:], shape):
        raise ValueError(
            f"assignment: could not broadcast input array from shape {value.shape} into shape {shape}"
        )
    return broadcast(cast(reshape(node_of(value), value.shape[extra:]), dtype), shape)


def _result_axes(key: Key, rank: int) -> tuple[int, ...]:
    """The permutation from a gather's axes, the index shape first, to NumPy's."""
    indexed, before = len(key.shape), key.position
    return (*range(indexed, indexed + before), *range(indexed), *range(indexed + before, rank))


def _on_device(key: Key, device: str) -> list[Array]:
    return [convert(indices, INT64, device) for indices in key.indices]


def _index_nodes(indices: list[Array], shape: Shape) -> list[Node]:
    return [broadcast(node_of(array), shape) for array in indices]


def _scatter(part: Array, key: Key, value: Array, op: Primitive = SCATTER) -> None:
    sizes, rest = part.shape[: len(key.indices)], part.shape[len(key.indices) :]
    indices = _on_device(key, part.device)
    # Equal values may race. But only one of them may get the gradient.
    contested = key.may_repeat and math.prod(key.shape) > 1 and (value.size > 1 or _may_be_followed(value))
    contested = contested and op is SCATTER
    # Gathering each place's last value takes one random access, where a scatter of the winners takes two.
    fetches = (
        contested and part.device != "cpu" and _LEAST_TO_FETCH <= math.prod(sizes) <= 2 * math.prod(key.shape)
    )
    last = _last_occurrences(key, indices, sizes) if contested and not fetches else None

    axes = _result_axes(key, len(key.shape + rest))
    values = _fitted(value, tuple((key.shape + rest)[axis] for axis in axes), part.dtype)
    if values.type.size == 0:
        return
    values = permute(values, inverse_permutation(axes))
    if fetches:
        assign(part, with_last_values(node_of(part), values, _index_nodes(indices, key.shape)))
        return
    keep = None if last is None else reshape(node_of(last), key.shape + (1,) * len(rest))
    replace(
        part,
        scatter(op, cell_of(part).node, view_of(part).steps, values, _index_nodes(indices, key.shape), keep),
    )


def _may_be_followed(value: Array) -> bool:
    """Whether a tape follows `value`, or may later, as a recorded function can be differentiated."""
    return bool(cell_of(value).node.marks) or (
        staging.current.get() is not None and cell_of(value).node.op is not SCALAR
    )


def _last_occurrences(key: Key, indices: list[Array], sizes: Shape) -> Array | None:
    """A mask of the indices that are the last to name their place, or None if all are."""
    if not all(isinstance(array, np.ndarray) for array in key.indices):
        return wrap(last_occurrences(_index_nodes(indices, key.shape), sizes))
    places = np.ravel_multi_index(tuple(map(np.asarray, key.indices)), sizes).ravel()
    _, from_the_end = np.unique(places[::-1], return_index=True)
    if from_the_end.size == places.size:
        return None
    last = np.zeros(places.size, bool)
    last[places.size - 1 - from_the_end] = True
    return convert(last.reshape(key.shape), None, indices[0].device)


hooks.gather, hooks.scatter = getitem, setitem
