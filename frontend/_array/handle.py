"""The Array: a cell that holds the current value, and a view of that cell."""

import math
import operator
from collections.abc import Callable, Iterator
from types import GenericAlias
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from frontend._array.geometry import Order, View, copy_order, is_rearrangement, whole
from frontend._core import staging
from frontend._core.location import caller
from frontend._core.node import Cell, Node, blank, next_serial
from frontend._core.types import Shape, require_same_device
from frontend._ir.views import PERMUTE, ViewStep, inverse_permutation, permute, reshape, write
from frontend._runtime.triggers import flush_if_due

_stage = staging.current.get


class Array:
    """A lazy array with NumPy's interface. `Array(shape, dtype)` is `empty(shape, dtype)`."""

    __slots__ = ("__weakref__", "_cell", "_is_scalar", "_view")
    __module__ = "frontend"
    _cell: Cell
    _view: View | None  # None for the whole cell
    _is_scalar: bool  # it stands for what NumPy returns as a scalar

    __class_getitem__: Any = classmethod(GenericAlias)

    @property
    def shape(self) -> Shape:
        return self._cell.type.shape if self._view is None else self._view.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        try:
            set_layout(self, self.reshape(shape, copy=False)._view)
        except ValueError as error:
            if "copy=False" not in str(error):
                raise
            raise AttributeError("this shape needs a copy of the array: use reshape") from None

    @property
    def dtype(self) -> np.dtype:
        return self._cell.type.dtype

    @property
    def device(self) -> str:
        return self._cell.type.device

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> Shape:
        """The strides, in bytes, that NumPy would give this array."""
        return tuple(stride * self.itemsize for stride in view_of(self).strides)

    @property
    def base(self) -> "Array | None":
        """For a view, an array of all the memory that it looks into."""
        layout, cell = self._view, self._cell
        is_new = layout is None or (layout.writeable and len(layout.steps) == 0) or self._is_scalar
        return None if is_new and cell.root is cell else handle(cell.root, None)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return (self[position] for position in range(self.shape[0]))

    if TYPE_CHECKING:  # frontend/__init__.py binds the methods and operators

        def __getitem__(self, *operands: Any) -> "Array": ...

        __setitem__: Callable[..., None]
        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __getitem__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __getitem__
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __matmul__ = __rmatmul__ = __getitem__
        __eq__: Any
        __ne__: Any
        __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __pos__ = __abs__ = __invert__ = __getitem__

        def __init__(self, shape: Any, dtype: Any = None) -> None: ...

        def __getattr__(self, name: str) -> Any: ...


class IndexScalar(Array):
    """The scalar that `argmax` gives. pandas takes no integer but Python's and NumPy's, yet calls a key."""

    __slots__ = ()

    def __call__(self, indexed: Any) -> int:
        return operator.index(self)


PLAIN = (Array, IndexScalar)  # the classes whose instances are no more than their values


def handle(cell: Cell, layout: View | None, is_scalar: bool = False) -> Array:
    array = blank(Array)
    array._cell, array._view, array._is_scalar = cell, layout, is_scalar
    if (stage := _stage()) is not None:
        if stage.trace is not None:
            stage.trace.arrays.append(ref(array))
        if stage.arrays is not None:
            stage.arrays.append(ref(array))
    return array


def cell_of(array: Array) -> Cell:
    """The cell to read and write. While `jit` records, one from outside has a stand-in."""
    cell, stage = array._cell, _stage()
    if stage is None or stage.trace is None or cell.serial >= stage.trace.start:
        return cell
    stage.trace.closed_over[cell] = None
    return stage.trace.stand_in(cell)


def wrap(node: Node, is_scalar: bool = False) -> Array:
    """A new, row-major array with this value."""
    if node.position is None:
        node.position = caller()
    array = handle(Cell(node), None, is_scalar)
    flush_if_due(node)
    return array


def result(node: Node) -> Array:
    """As `wrap`, for a function that NumPy has return a scalar in place of a 0-d array."""
    return wrap(node, not node.type.shape)


def wrap_permuted(node: Node, order: Order | None) -> Array:
    """A new array whose axes lie in memory in `order`. `node` has its axes in that order too."""
    array = wrap(node)
    if order is not None:
        array._view = whole(node.shape).then(ViewStep(PERMUTE, inverse_permutation(order)))
    return array


def wrap_in_order(node: Node, order: Order | None) -> Array:
    """A new array with this value, whose axes lie in memory in `order`."""
    return wrap(node) if order is None else wrap_permuted(permute(node, order), order)


def stand_in_for(node: Node, layout: View) -> Array:
    """A new array with this value. The strides of `layout` decide which of its reshapes are views."""
    array = wrap_in_order(node, copy_order(layout))
    strides = layout.strides if layout.writeable else view_of(array).strides  # a broadcast has no gradient
    array._view = view_of(array)._replace(strides=strides, writeable=layout.writeable)
    return array


def node_of(array: Array) -> Node:
    """The array's value now. Later writes do not change it."""
    cell = array._cell if _stage() is None else cell_of(array)
    return cell.node if array._view is None else cell.through(array._view.steps)


def view_of(array: Array) -> View:
    return array._view or whole(array._cell.type.shape)


def set_layout(array: Array, layout: View | None, cell: Cell | None = None) -> None:
    """Change what this very array stands for. A `jit` function that closed over it must record again."""
    if staging.is_outside(array._cell.serial):
        staging.refuse("change the shape or flags of an array from outside it", "change a copy")
    staging.outdated[array._cell] = next_serial()
    array._view, array._cell = layout, cell or array._cell


def alias(array: Array, layout: View) -> Array:
    """Another view of the array's cell."""
    cell = Cell(cell_of(array).node) if array._is_scalar else array._cell  # a scalar shares with nothing
    return handle(cell, layout if layout.steps or array._view is not None or not layout.writeable else None)


def viewed(array: Array, *steps: ViewStep) -> Array:
    """The view that `steps` give. They must need no copy."""
    layout = view_of(array)
    for step in steps:
        after = layout.then(step)
        assert after is not None
        layout = after
    return alias(array, layout)


def require_writeable(array: Array) -> None:
    if array._is_scalar:
        raise TypeError("a scalar does not support assignment; index with [..., i] to get a 0-d view")
    if array._view is not None and not array._view.writeable:
        raise ValueError("assignment destination is read-only")
    if _stage() is not None and staging.is_outside(cell_of(array).serial):
        staging.refuse("write to an array from outside it", "write to a copy, and carry state in the outputs")


def assign(array: Array, value: Node) -> None:
    """Write `value`, which has the array's shape and dtype, to the array and so to all its aliases."""
    require_writeable(array)
    require_same_device("assignment", array.device, value.type.device)
    base, layout = cell_of(array).node, array._view
    if layout is not None and is_rearrangement(layout):
        value = _rearranged_back(value, layout, base.shape)
    elif layout is not None:
        if value.type.size == 0:
            return
        value = write(base, layout.steps, value)
    replace(array, value)


def replace(array: Array, node: Node) -> None:
    """Give the array's whole cell a new value."""
    if node.position is None:
        node.position = caller()
    cell = cell_of(array)
    cell.replace(node)
    if (stage := _stage()) is not None:
        stage.propagate(cell)
    flush_if_due(node)


def _rearranged_back(value: Node, layout: View, shape: Shape) -> Node:
    shapes = [shape]
    for step in layout.steps[:-1]:
        shapes.append(tuple(shapes[-1][axis] for axis in step.params) if step.op is PERMUTE else step.params)
    for step, before in zip(reversed(layout.steps), reversed(shapes)):
        args = value.args
        if step.op is not PERMUTE:
            value = reshape(value, before)
        elif value.op is PERMUTE and value.params == step.params and args:
            value = args[0]  # it was computed in the cell's order, so its buffer can be the cell's
        else:
            value = permute(value, inverse_permutation(step.params))
    return value
