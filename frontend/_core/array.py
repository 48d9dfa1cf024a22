"""The Array: a cell that holds the current value, and a view of that cell."""

import math
from collections.abc import Iterator
from types import GenericAlias
from typing import TYPE_CHECKING, Any
from weakref import ref

import cython
import numpy as np

from frontend._core import staging
from frontend._core.arithmetic import OPERATORS
from frontend._core.buffers import growth
from frontend._core.cell import FRESH
from frontend._core.counts import counts
from frontend._core.hooks import hooks
from frontend._core.locking import lock
from frontend._core.node import REMOTE
from frontend._core.types import Shape
from frontend._core.views import WRITE

if not cython.compiled:
    from frontend._core.arithmetic import on_numbers, on_vectors
    from frontend._core.cell import Cell, host_cell, node_cell
    from frontend._core.evaluation import settle
    from frontend._core.location import caller, calling_module
    from frontend._core.locking import is_idle
    from frontend._core.node import Node, host_node, next_serial, recorded
    from frontend._core.placement import claim, repay, values_in
    from frontend._core.settings import current, current_stage, host_limit
    from frontend._core.types import Type
    from frontend._core.views import View, view_on_host, whole_of

_hooks, _counts, _growth, _FRESH, _WRITE = hooks, counts, growth, FRESH, WRITE
_float64, _int64, _ndarray, _REMOTE = np.float64, np.int64, np.ndarray, REMOTE
_ADD, _SUB, _MUL, _DIV, _LT, _LE, _GT, _GE, _EQ, _NE = OPERATORS
# For a ufunc whose right operand is an Array: the operator's code, and the Array method that it amounts to.
_REFLECTIONS = {
    np.add: (_ADD, "__radd__"), np.subtract: (_SUB, "__rsub__"), np.multiply: (_MUL, "__rmul__"),
    np.divide: (_DIV, "__rtruediv__"), np.less: (_LT, "__gt__"), np.less_equal: (_LE, "__ge__"),
    np.greater: (_GT, "__lt__"), np.greater_equal: (_GE, "__le__"),
}  # fmt: skip
_operators: list[Any] = [None] * (2 * len(OPERATORS))  # at 2 * code: its Method, then the reflected one
_ITEM_TESTERS = ("matplotlib", "pandas")  # they test the types of the items that they iterate over


@cython.no_gc
class Fields:
    """An Array's fields. They have a base class because `Array.__new__` takes a shape, as ndarray's does."""

    __slots__ = (
        "__weakref__", "_device", "_held", "_is_scalar", "_key", "_layout", "_of", "_parent", "_value",
    )  # fmt: skip
    _device: str
    _is_scalar: bool  # it stands for what NumPy returns as a scalar
    _held: Any  # its cell. A host scalar has none until it needs one
    _layout: Any  # its view; None for the whole cell
    _key: Any  # if not None, `_layout` is yet to be computed, as `_parent.index(_key)`
    _parent: Any
    _value: Any  # the host scalar, or NumPy's view of the host value `_of`
    _of: Any


@cython.no_gc
class Array(Fields):
    """A lazy array with NumPy's interface. `Array(shape, dtype)` is `empty(shape, dtype)`."""

    __slots__ = ()

    @classmethod
    def __class_getitem__(cls, item: Any) -> GenericAlias:
        return GenericAlias(cls, item)

    @property
    def _cell(self) -> Cell:
        return own_cell(self)

    @property
    def _view(self) -> View | None:
        return layout_of(self)

    def _become(self, cell: Cell, view: View | None) -> None:
        self._held, self._device, self._layout = cell, cell.device, view
        self._key = self._parent = self._value = self._of = None

    @property
    def shape(self) -> Shape:
        return shape_of(self)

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
        return own_cell(self).get_type().dtype

    @property
    def device(self) -> str:
        return self._device

    @property
    def ndim(self) -> int:
        return len(shape_of(self))

    @property
    def size(self) -> int:
        return math.prod(shape_of(self))

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> Shape:
        """The strides, in bytes, that NumPy would give this array."""
        return tuple([stride * self.itemsize for stride in view_of(self).strides])

    @property
    def base(self) -> "Array | None":
        """For a view, an array of all the memory that it looks into."""
        layout, cell = layout_of(self), own_cell(self)
        is_new = layout is None or (layout.writeable and not layout.structure) or self._is_scalar
        return None if is_new and cell.root is cell else handle(cell.root, None)

    @property
    def T(self) -> "Array":
        layout = view_of(self)
        if len(layout.shape) < 2:
            return self if self._is_scalar else alias(self, layout)
        turned, values = alias(self, layout.transposed()), own_cell(self).host
        if values is not None and (self._layout is None or self._of is values):
            turned._value, turned._of = (values if self._layout is None else self._value).T, values
        return turned

    def __len__(self) -> int:
        shape = shape_of(self)
        if not shape:
            raise TypeError("len() of unsized object")
        return shape[0]

    def __iter__(self) -> Iterator["Array"]:
        module = calling_module()
        if module.startswith(_ITEM_TESTERS) and module.partition(".")[0] in _ITEM_TESTERS:
            return _hooks.methods["__iter__"](self)
        shape = shape_of(self)
        if not shape:
            raise TypeError("iteration over a 0-d array")
        return Rows(self, shape[0])

    def __getitem__(self, key: Any) -> "Array":
        return _brackets.get(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _brackets.set(self, key, value)

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements; frontend.delete gives a copy without them")

    def __float__(self) -> float:
        value = _number_in(self, self)
        return float(value) if isinstance(value, float) else _hooks.methods["__float__"](self)

    def __int__(self) -> int:
        value = _number_in(self, self)
        return int(value) if type(value) is _int64 else _hooks.methods["__int__"](self)

    def __index__(self) -> int:
        value = _number_in(self, self)
        return int(value) if type(value) is _int64 else _hooks.methods["__index__"](self)

    def __bool__(self) -> bool:
        value = _number_in(self, self)
        return _hooks.methods["__bool__"](self) if value is None else bool(value)

    def __neg__(self) -> "Array":
        value = _number_in(self, self)
        return _double(-float(value), self) if isinstance(value, float) else _hooks.methods["__neg__"](self)

    def __abs__(self) -> "Array":
        value = _number_in(self, self)
        return (
            _double(abs(float(value)), self) if isinstance(value, float) else _hooks.methods["__abs__"](self)
        )

    # These operators are defined in the core, as a loop over elements spends its time in them.
    def __add__(self, other: Any) -> "Array":
        return _operate(_ADD, False, "__add__", self, other)

    def __radd__(self, other: Any) -> "Array":
        return _operate(_ADD, True, "__radd__", self, other)

    def __sub__(self, other: Any) -> "Array":
        return _operate(_SUB, False, "__sub__", self, other)

    def __rsub__(self, other: Any) -> "Array":
        return _operate(_SUB, True, "__rsub__", self, other)

    def __mul__(self, other: Any) -> "Array":
        return _operate(_MUL, False, "__mul__", self, other)

    def __rmul__(self, other: Any) -> "Array":
        return _operate(_MUL, True, "__rmul__", self, other)

    def __truediv__(self, other: Any) -> "Array":
        return _operate(_DIV, False, "__truediv__", self, other)

    def __rtruediv__(self, other: Any) -> "Array":
        return _operate(_DIV, True, "__rtruediv__", self, other)

    def __matmul__(self, other: Any) -> "Array":
        return _by_method(_hooks.methods["__matmul__"], self, other)

    def __rmatmul__(self, other: Any) -> "Array":
        return _by_method(_hooks.methods["__rmatmul__"], self, other)

    def __lt__(self, other: Any) -> "Array":
        return _operate(_LT, False, "__lt__", self, other)

    def __le__(self, other: Any) -> "Array":
        return _operate(_LE, False, "__le__", self, other)

    def __gt__(self, other: Any) -> "Array":
        return _operate(_GT, False, "__gt__", self, other)

    def __ge__(self, other: Any) -> "Array":
        return _operate(_GE, False, "__ge__", self, other)

    def __eq__(self, other: Any) -> Any:
        return _operate(_EQ, False, "__eq__", self, other)

    def __ne__(self, other: Any) -> Any:
        return _operate(_NE, False, "__ne__", self, other)

    def __iadd__(self, other: Any) -> "Array":
        return _update("__iadd__", self, other)

    def __isub__(self, other: Any) -> "Array":
        return _update("__isub__", self, other)

    def __imul__(self, other: Any) -> "Array":
        return _update("__imul__", self, other)

    def __itruediv__(self, other: Any) -> "Array":
        return _update("__itruediv__", self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        """`numpy_scalar + array` arrives here, perhaps with the scalar as a 0-d array."""
        if method == "__call__" and not kwargs and ufunc in _REFLECTIONS:
            left = inputs[0][()] if type(inputs[0]) is _ndarray and not inputs[0].ndim else inputs[0]
            if type(left) is _float64 and _hooks.is_users_code(calling_module()):
                code, name = _REFLECTIONS[ufunc]
                return _operate(code, True, name, self, left)
        return _hooks.methods["__array_ufunc__"](self, ufunc, method, *inputs, **kwargs)

    if cython.compiled:

        @cython.locals(buffer="Py_buffer *", flags=cython.int)
        def __getbuffer__(self, buffer: Any, flags: int) -> None:
            # torch.asarray asks again with our refusal to write still set, and would read float32s.
            if PyErr_Occurred():
                raise BufferError("torch would misread this array's buffer: use torch.as_tensor(x)")
            values = _hooks.methods["__buffer__"](self, flags)
            # Cython has set `buffer.obj` to None, and a memoryview overwrites that even when it fails.
            Py_DECREF(None)
            PyObject_GetBuffer(values, buffer, flags)

    elif TYPE_CHECKING:  # Cython would make slots of these under any other condition
        __floordiv__ = __mod__ = __pow__ = __rfloordiv__ = __rmod__ = __rpow__ = __getitem__
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __getitem__
        __pos__ = __invert__ = __neg__

        def __init__(self, shape: Any, dtype: Any = None) -> None: ...

        def __getattr__(self, name: str) -> Any: ...


class Method:
    """The implementation of an operator. Its one subclass, `dispatch.Dispatch`, cannot be imported here."""

    def _on_large(self, x: Any, y: Any) -> Array | None:
        """The fast path for recording: plain arrays and numbers, with a large result. Otherwise None."""
        raise NotImplementedError

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
        raise NotImplementedError


class Brackets:
    """The implementation of indexing. Creating its one subclass, `indexing.Indexing`, installs that."""

    def __init__(self) -> None:
        global _brackets
        _brackets = self

    def get(self, array: Array, key: Any) -> Array:
        raise NotImplementedError

    def set(self, array: Array, key: Any, value: Any) -> None:
        raise NotImplementedError


_brackets = Brackets()


class Rows:
    """The iterator of an array. Like NumPy's, it shows what is written meanwhile."""

    def __init__(self, array: Array, count: int) -> None:
        self._array, self._count, self._next = array, count, 0

    def __iter__(self) -> "Rows":
        return self

    def __next__(self) -> Array:
        if self._next >= self._count:
            raise StopIteration
        self._next += 1
        return _brackets.get(self._array, self._next - 1)


def _double(value: float, like: Array) -> Array:
    """Count a host op, and return its float64 result as a scalar on the device of `like`."""
    _counts.host_ops += 1
    return scalar_array(value, like._device)


def _operate(code: int, is_reflected: bool, name: str, array: Array, other: Any) -> Any:
    if array._is_scalar and _hooks.report is None and (x := _number_in(array, array)) is not None:
        kind = type(other)
        y = other if kind is float or kind is int or kind is _float64 else _number_in(other, array)
        if is_reflected:
            x, y = y, x
        if (made := on_numbers(code, x, y)) is not None:
            _counts.host_ops += 1
            return scalar_array(made, array._device)
    if cython.compiled and code <= _DIV and _hooks.report is None and is_idle():
        if (x := _vector_in(array, array)) is not None:
            y = other if isinstance(other, float) or type(other) is int else _vector_in(other, array)
            if is_reflected:
                x, y = y, x
            if (made := on_vectors(code, x, y, host_limit(array._device))) is not None:
                _counts.host_ops += 1
                return on_the_host(made, array._device)
    place = 2 * code + is_reflected
    if _operators[place] is None:
        _operators[place] = _hooks.methods[name]
    return _by_method(_operators[place], array, other)


def _vector_in(value: Any, beside: Array) -> Any:
    """The host value of `value`, if it is a whole array or a scalar on the device of `beside`."""
    if type(value) is not Array:
        return None
    array = value
    if array._device is not beside._device or array._layout is not None or array._key is not None:
        return None
    return array._value if array._held is None else array._held.host


def _by_method(method: Method, array: Array, other: Any) -> Any:
    made = method._on_large(array, other)
    return method._call((array, other), None) if made is None else made


def _update(name: str, array: Array, other: Any) -> Any:
    """For a scalar, Python goes on to rebind the name to `array op other`."""
    return NotImplemented if array._is_scalar else _by_method(_hooks.methods[name], array, other)


def _number_in(value: Any, beside: Array) -> Any:
    """The host value of `value`, if it is a scalar on the device of `beside`."""
    if type(value) is not Array:
        return None
    array = value
    if not array._is_scalar or array._device is not beside._device:
        return None
    if array is beside and host_limit(array._device) < 8:
        return None
    return array._value if array._held is None else values_in(array._held) if array._layout is None else None


def blank(kind: type = Array) -> Any:
    """An uninitialised instance of Array or a subclass. The caller must give it a cell."""
    array: Any = Fields.__new__(kind)
    array._is_scalar = False
    return array


def _new(cell: Cell | None, device: str, is_scalar: bool) -> Array:
    if cython.compiled:
        array = Array.__new__(Array)
    else:
        array = object.__new__(Array)
        array._layout = array._key = array._parent = array._value = array._of = None
    array._held, array._device, array._is_scalar = cell, device, is_scalar
    return array


def scalar_array(value: Any, device: str) -> Array:
    """`value` is one of NumPy's scalars, or a Python float for a float64."""
    array = _new(None, device, True)
    array._value = value
    return array


def on_the_host(values: Any, device: str) -> Array:
    """A new array that takes ownership of `values`: a row-major ndarray, or a scalar for a 0-d array."""
    return _new(host_cell(values, device), device, False)


def host_view(array: Array, key: Any, seen: np.ndarray, values: np.ndarray) -> Array:
    """`array[key]` for a host value, where `seen` is NumPy's view of `array` and `values` is `seen[key]`."""
    view = _new(array._held, array._device, False)
    view._parent, view._key = layout_of(array), (None,) if key is None else key
    view._value, view._of = values, seen if view._parent is None else array._of
    return view


def handle(cell: Cell, layout: View | None, is_scalar: bool = False) -> Array:
    array = _new(cell, cell.device, is_scalar)
    array._layout = layout
    if (stage := current_stage()) is not None:
        if stage.trace is not None:
            stage.trace.arrays.append(ref(array))
        if stage.arrays is not None:
            stage.arrays.append(ref(array))
    return array


def own_cell(array: Array) -> Cell:
    if array._held is None:
        if array._value is None:
            raise TypeError("this array was never initialised")
        cell = host_cell(array._value, array._device)
        cell.serial = 0  # host scalars are made outside any function that is being recorded
        array._held = cell
    elif array._held.proxy is not None:
        array._held.get_type()  # so that no other code meets a selection
    return array._held


def selection_of(value: Any) -> Any:
    """The `Selection` behind an `x[mask]` whose length nothing has needed yet, or else None."""
    array = value if type(value) is Array else None
    if array is None or array._held is None or array._held._type is not None:
        return None
    return array._held.proxy


def cell_of(array: Array) -> Cell:
    """The cell to read and write. While `jit` records, one from outside has a stand-in."""
    cell, stage = own_cell(array), current_stage()
    if stage is None or stage.trace is None or cell.serial >= stage.trace.start:
        return cell
    stage.trace.closed_over[cell] = None
    return stage.trace.stand_in(cell)


def layout_of(array: Array) -> View | None:
    if array._key is not None:
        _work_out_layout(array)
    return array._layout


def _work_out_layout(array: Array) -> None:
    key, parent = array._key, array._parent
    if key is not None:  # or else another thread has just done it
        layout = (whole_of(array._held.get_type()) if parent is None else parent).index(key)
        array._layout = layout if layout.structure or parent is not None else None
        array._key = None


def view_of(array: Array) -> View:
    layout = layout_of(array)
    return whole_of(own_cell(array).get_type()) if layout is None else layout


def shape_of(array: Array) -> Shape:
    if array._key is not None:
        return array._value.shape
    if array._layout is not None:
        return array._layout.shape
    if array._held is None:
        return ()
    if array._held._type is None and type(values := array._held.host) is _ndarray:
        return values.shape
    return array._held.get_type().shape


def type_of(array: Array) -> Type:
    cell = array._held
    if cell is None or cell._type is None or array._key is not None:
        type, _ = own_cell(array).get_type(), layout_of(array)
    else:
        type = cell._type
    return type if array._layout is None else array._layout.type_in(type)


def values_of(array: Array) -> Any:
    """The array's host value, to read. None if it has none, or if a tape must see what is done with it."""
    cell = array._held
    if cell is None:
        return array._value
    values = cell.host if cell.host is not None else values_in(cell)
    if values is None:
        return None
    if cell.debt:
        repay(cell)
    if array._layout is None and array._key is None:
        return values
    if array._of is not values:
        layout = view_of(array)
        if not layout.is_exact:
            return None
        array._value, array._of = view_on_host(np.asarray(values), layout.structure, layout.starts), values
    return array._value


def is_writeable(array: Array) -> bool:
    layout = array._layout if array._key is None else array._parent
    return not array._is_scalar and (layout is None or layout.writeable)


def values_to_write(array: Array, limit: int) -> Any:
    """A writable NumPy view of the array's host value, or None if a write must be recorded."""
    if array._held is None or not is_writeable(array) or not claim(array._held, limit):
        return None
    return values_of(array)


def node_of(array: Array) -> Node:
    """The array's value now. Later writes do not change it."""
    cell, layout = cell_of(array), layout_of(array)
    if cell.patience != _FRESH or (layout is not None and cell.host is not None):
        limit = host_limit(array._device)
        if type_of(array).nbytes > limit:
            cell.patience = _FRESH
        elif layout is not None and cell.host is not None and cell.get_type().nbytes > limit:
            with lock:  # a short slice must not take all of a large array back to its device
                if (values := values_of(array)) is not None:
                    return host_node(type_of(array), values.copy())
    if layout is None:
        return cell.get_node()
    array._value = array._of = None  # or they would keep an outdated host value alive
    if cell.tail is not None:
        cell = layout = None  # type: ignore[assignment]  # the hook checks their reference counts
        return _hooks.through_tail(array)
    return cell.through(layout)


def wrap_large(node: Node) -> Array:
    """A quicker `wrap` for a new node that is not 0-d, is too large for the host, and is in no stage."""
    node.position = caller()
    array = _new(node_cell(node), node.type.device, False)
    if node.depth >= _growth.depth_limit or _growth.is_due:
        _hooks.flush_if_due(node)
    return array


def wrap(node: Node, is_scalar: bool = False) -> Array:
    """A new, row-major array with this value."""
    array = handle(node_cell(node), None, is_scalar)
    _settle(node)
    _flush_if_due(node)
    return array


def result(node: Node) -> Array:
    """As `wrap`, for a function where NumPy returns a scalar in place of a 0-d array."""
    return wrap(node, not node.type.shape)


def replace(array: Array, node: Node) -> None:
    """Give the array's whole cell a new value."""
    _replace(cell_of(array), node)


def write_through(array: Array, layout: View, value: Node) -> None:
    """Write `value` to a part of the array's cell. `layout` is exact, and `value` has its type."""
    if value.type.size:
        cell = cell_of(array)
        base = cell.get_node()
        _replace(cell, recorded(_WRITE, (base, value), layout.structure, base.type, layout.starts))


def _replace(cell: Cell, node: Node) -> None:
    _settle(node)  # first, so that an error changes nothing
    cell.replace(node)
    if (stage := current_stage()) is not None:
        stage.propagate(cell)
    _flush_if_due(node)


def _settle(node: Node) -> None:
    if node.position is None:
        node.position = caller()
    if node.span != _REMOTE:
        settle(node, host_limit(node.type.device))


def _flush_if_due(node: Node) -> None:
    if node.depth >= _growth.depth_limit or _growth.is_due or current().runs_each_op:
        _hooks.flush_if_due(node)


def set_layout(array: Array, layout: View | None, cell: Cell | None = None) -> None:
    """Change the array's view or cell in place. A `jit` function that closed over it must record again."""
    old = own_cell(array)
    if staging.is_outside(old.serial):
        staging.refuse("change the shape or flags of an array from outside it", "change a copy")
    old.outdated = next_serial()
    array._become(old if cell is None else cell, layout)


def alias(array: Array, layout: View) -> Array:
    """Another view of the array's cell."""
    # NumPy's scalars are immutable, so a view of one gets a cell of its own.
    cell = node_cell(cell_of(array).get_node()) if array._is_scalar else own_cell(array)
    is_whole = not layout.structure and layout.writeable and layout_of(array) is None
    return handle(cell, None if is_whole else layout)
