"""Views: the steps that lead from a cell to an array, and the memory layout that NumPy would give that.

A cell's node is row-major in NumPy's terms, and any other axis order is a view of it. This nominal
layout alone decides what is a view and what a copy; buffers are the compiler's business.
"""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple
from weakref import ref

import cython
import numpy as np

from _tritonops.caches import remember
from frontend._core.hooks import hooks
from frontend._core.node import SCALAR
from frontend._core.primitive import Kind, Primitive
from frontend._core.types import Shape

if not cython.compiled:
    from frontend._core.node import Node, new_node, recorded, scalar_value
    from frontend._core.types import Type, broadcasts_to, dense_strides


def _reshaped(shape: Shape, x: Type) -> Type:
    assert math.prod(shape) == x.size
    return x.with_shape(shape)


def _broadcast(shape: Shape, x: Type) -> Type:
    if not broadcasts_to(x.shape, shape):
        raise ValueError(f"broadcast_to: could not broadcast shape {x.shape} to {shape}")
    return x.with_shape(shape)


def _sliced(cuts: tuple[tuple[int, int] | None, ...], x: Type) -> Type:
    return x.with_shape(_cut_shape(x.shape, cuts))


def _cut_shape(shape: Shape, cuts: tuple[Any, ...]) -> Shape:
    return tuple([shape[axis] if cuts[axis] is None else cuts[axis][0] for axis in range(len(cuts))])


def _picked(values: Shape, axes: Any) -> Shape:
    return tuple([values[axis] for axis in axes])


def _write(params: Any, destination: np.ndarray, value: np.ndarray) -> None:
    destination[...] = value


class Reindexing(NamedTuple):
    """A view of any `shape`. Its index times each row of `weights` is an index of the operand."""

    shape: Shape
    weights: tuple[Shape, ...]  # none is negative


# `_ir` gives these their gradients.
IDENTITY = _IDENTITY = Primitive("identity", Kind.VIEW, lambda params, x: x)
RESHAPE = _RESHAPE = Primitive("reshape", Kind.VIEW, _reshaped)
PERMUTE = _PERMUTE = Primitive("permute", Kind.VIEW, lambda axes, x: x.with_shape(_picked(x.shape, axes)))
BROADCAST = Primitive("broadcast", Kind.VIEW, _broadcast)
# For each axis, None to keep it whole or (length, step). The starts are dynamic.
SLICE = _SLICE = Primitive("slice", Kind.VIEW, _sliced)
# Diagonals and sliding windows.
REINDEX = Primitive("reindex", Kind.VIEW, lambda params, x: x.with_shape(params.shape))
# Its parameters and dynamic values are a view's `structure` and `starts`.
WRITE = Primitive("write", Kind.UPDATE, lambda params, base, value: base, _write, overwrites=0)

KNOWN_ZERO = "zero"  # a scalar's parameter
STOPS_GRADIENT = "stops gradient"  # an identity's parameter
_SCALAR = SCALAR
_MOST_STEPS = 8  # or views of views would cost more and more
_EVERYTHING = slice(None)
# A model is a cached view. Slices that differ from it only in their starts are made as copies of it.
_MOST_MODELS = 32
_MOST_STEPS_TO_A_MODEL = 2  # so that models do not nest without bound
MOST_AXES = _MOST_AXES = 64  # as in NumPy
_ALL, _ONE = "all", "one"  # in a key's pattern: a whole axis, and an integer


class ViewStep(NamedTuple):
    op: Primitive
    params: Any
    starts: tuple[Any, ...] | None = None  # a slice's, for the axes that it cuts


Steps = tuple[ViewStep, ...]


@cython.no_gc
@cython.freelist(32)
class View:
    """Immutable. `View(shape, strides)` has no steps, and whatever layout it is given."""

    __slots__ = (
        "__weakref__", "_is_in_order", "_last", "_last_length", "_last_step", "_model", "_models",
        "_transposed", "_types", "is_exact", "offset", "shape", "source", "starts", "strides", "structure",
        "writeable",
    )  # fmt: skip

    def __init__(self, shape: Shape, strides: Shape, offset: int = 0, writeable: bool = True) -> None:
        self.structure: tuple[tuple[Primitive, Any], ...] = ()  # each step's op and parameters
        self.starts: tuple[Any, ...] = ()
        self.source = self.shape = shape  # the cell's shape, and the view's
        self.strides = strides  # in elements
        self.offset, self.writeable = offset, writeable
        self.is_exact = not offset and strides == dense_strides(shape)  # the steps alone give this layout
        self._models: Any = None  # views that `index` and `reshaped` have made, to use again
        self._model: Any = None
        self._is_in_order = False  # only a model's is set
        self._last: Any = None  # the model for the last cut of the first axis, which spares the look-up
        self._last_length = self._last_step = 0  # an integer has the step 0
        self._types: Any = None
        self._transposed: Any = None

    @property
    def steps(self) -> Steps:
        return tuple([ViewStep(*step, starts) for step, starts in zip(self.structure, self.starts)])

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, View) and self.equals(other)

    def equals(self, other: "View") -> bool:
        return self is other or (
            self.offset == other.offset
            and self.writeable == other.writeable
            and self.starts == other.starts
            and self.shape == other.shape
            and self.strides == other.strides
            and self.structure == other.structure
        )

    def copy(self) -> "View":
        view = View.__new__(View)
        view.structure, view.starts, view.source = self.structure, self.starts, self.source
        view.shape, view.strides, view.offset = self.shape, self.strides, self.offset
        view.writeable, view.is_exact = self.writeable, self.is_exact
        if not cython.compiled:  # compiled, fields start as this
            view._models = view._model = view._last = view._types = view._transposed = None
        return view

    def changed(self, strides: Shape | None = None, writeable: bool | None = None) -> "View":
        view = self.copy()
        if strides is not None and strides != self.strides:
            view.strides, view.is_exact = strides, False
        if writeable is not None:
            view.writeable = writeable
        return view

    def then(self, step: ViewStep) -> "View | None":
        """The view after one more step. None if `step` is a reshape that needs a copy."""
        op, params, starts = step
        strides = strides_after(op, params, self.shape, self.strides)
        if strides is None:
            return None
        view = self.copy()
        view.strides = strides
        if op is _SLICE:
            view.shape = _cut_shape(self.shape, params)
            moved = [stride for cut, stride in zip(params, self.strides) if cut]
            view.offset += sum([start * stride for start, stride in zip(starts or (), moved)])
        elif op is PERMUTE:
            view.shape = _picked(self.shape, params)
        else:
            view.shape = params.shape if op is REINDEX else params
            view.writeable = self.writeable and op is _RESHAPE
        view._append(op, params, starts)
        return view._kept_short()

    def permuted(self, axes: tuple[int, ...]) -> "View":
        view = self.copy()
        view.shape, view.strides = _picked(self.shape, axes), _picked(self.strides, axes)
        view._append(_PERMUTE, axes, None)
        return view._kept_short()

    def transposed(self) -> "View":
        if self._transposed is not None:
            return self._transposed
        view = self.permuted(tuple(range(len(self.shape) - 1, -1, -1)))
        if not self.structure or self.structure[-1][0] is not PERMUTE:  # or `x = x.T` in a loop would leak
            self._transposed = view
        return view

    def reshaped(self, shape: Shape) -> "View":
        """The view must be contiguous."""
        if shape == self.shape:
            return self
        key = (_RESHAPE, shape)
        view = None if self._models is None else self._models.get(key)
        if view is None:
            view = self.copy()
            view.shape, view.strides = shape, dense_strides(shape)
            view._append(_RESHAPE, shape, None)
            view = view._kept_short()
            if not self.structure:
                self._keep_model(key, view)
        return view

    def _keep_model(self, key: tuple[Any, ...], model: "View") -> None:
        if self._models is None:
            self._models = {}
        if len(self._models) < _MOST_MODELS:
            self._models[key] = model
        else:
            remember(self._models, key, model, _MOST_MODELS)

    def index(self, key: Any) -> "View":
        """For a key of integers, slices, None and an ellipsis."""
        if self.structure or not self.shape or not (type(key) is int or type(key) is slice):
            return self._index(key)
        size = self.shape[0]
        if type(key) is slice:
            start, length, step = _range_of(key, size)
        else:
            start, length, step = _clipped(key), 1, 0
            start += size if start < 0 else 0
        if (
            self._last is None
            or length != self._last_length
            or step != self._last_step
            or not 0 <= start < size
        ):
            view = self._index(key)
            self._last, self._last_length, self._last_step = view._model, length, step
            return view
        stride = self.strides[0]
        view = _at(self._last, (), (start,))
        view.offset = self.offset + start * stride
        return view

    def _index(self, key: Any) -> "View":
        items = key if isinstance(key, tuple) else (key,)
        rank, used, dots = len(self.shape), 0, 0
        for item in items:
            if item is Ellipsis:
                dots += 1
            elif item is not None:
                used += 1
        if dots > 1:
            raise IndexError("an index can only have a single ellipsis ('...')")
        if used > rank:
            raise IndexError(
                f"too many indices: array of shape {self.shape} is {rank}-dimensional, but {used} were "
                "indexed"
            )
        pattern: list[Any] = []  # the key with no starts, and an item for each axis under an ellipsis
        starts, offset, axis = [], self.offset, 0
        for item in items:
            if item is None:
                pattern.append(None)
                continue
            if item is Ellipsis:
                pattern += [_ALL] * (rank - used)
                axis += rank - used
                continue
            size, stride = self.shape[axis], self.strides[axis]
            if type(item) is slice:
                start, length, step = _range_of(item, size)
                cut = (length, step) if step != 1 else _ALL if length == size else length
            elif -size <= (start := _clipped(item)) < size:
                start, cut = start + size if start < 0 else start, _ONE
            else:
                raise IndexError(f"index: {item} is out of bounds for axis {axis} with size {size}")
            pattern.append(cut)
            if cut is not _ALL:
                starts.append(start)
                offset += start * stride
            axis += 1
        steps = len(self.structure)
        if not starts or steps > _MOST_STEPS_TO_A_MODEL or (steps and self.structure[-1][0] is _SLICE):
            view = self._indexed(pattern, tuple(starts))
        else:  # a loop's slices differ only in their starts
            owner, cuts = self if self._model is None else self._model, tuple(pattern)
            model = None if owner._models is None else owner._models.get(cuts)
            if model is None:
                model = self._indexed(pattern, tuple(starts))
                model._is_in_order = model.is_in_order()
                owner._keep_model(cuts, model)
            view = _at(model, self.starts, tuple(starts))
        view.offset = offset
        return view._kept_short()

    def _indexed(self, pattern: list[Any], starts: tuple[int, ...]) -> "View":
        cuts: list[tuple[int, int] | None] = []
        shape, strides, keeps_axes = [], [], True
        for cut in pattern:
            axis = len(cuts)
            if cut is None:
                shape.append(1)
                strides.append(0)
            elif cut is _ONE:
                cuts.append((1, 1))
            elif type(cut) is tuple:
                cuts.append(cut)
                shape.append(cut[0])
                strides.append(self.strides[axis] * cut[1])
            else:
                cuts.append(None if cut is _ALL else (cut, 1))
                shape.append(self.shape[axis] if cut is _ALL else cut)
                strides.append(self.strides[axis])
            keeps_axes = keeps_axes and cut is not None and cut is not _ONE
        for axis in range(len(cuts), len(self.shape)):
            cuts.append(None)
            shape.append(self.shape[axis])
            strides.append(self.strides[axis])
        if len(shape) > _MOST_AXES:
            raise IndexError(f"index: the result would have {len(shape)} axes, and {_MOST_AXES} is the most")
        view = self.copy()
        view.shape, view.strides = tuple(shape), tuple(strides)
        if starts:
            view._append(_SLICE, tuple(cuts), starts)
        if not keeps_axes:
            view._append(_RESHAPE, view.shape, None)
        return view

    def _append(self, op: Primitive, params: Any, starts: Any) -> None:
        """Neighbours of one kind merge, so `x = x[1:]` in a loop stays one step."""
        if not self.structure:
            self.structure, self.starts = ((op, params),), (starts,)
            return
        last_op, last = self.structure[-1]
        if last_op is op and op is not REINDEX:
            if op is _SLICE:
                params, starts = _slice_of_slice(last, self.starts[-1], params, starts)
            elif op is PERMUTE:
                params = _picked(last, params)
            self.structure, self.starts = self.structure[:-1], self.starts[:-1]
            if op is PERMUTE and params == tuple(range(len(params))):
                return
        self.structure, self.starts = self.structure + ((op, params),), self.starts + (starts,)

    def _kept_short(self) -> "View":
        if len(self.structure) > _MOST_STEPS and (short := hooks.shortened(self)) is not None:
            self.structure, self.starts = short.structure, short.starts
        return self

    def is_in_order(self) -> bool:
        """Whether NumPy would make a copy of this view, or an elementwise result of it, row-major."""
        if self._model is not None:
            return self._model._is_in_order
        last = 0
        for axis in range(len(self.shape)):
            size, stride = self.shape[axis], self.strides[axis]
            if size > 1:
                if not stride or (last and abs(stride) > last):
                    return False
                last = abs(stride)
        return True

    def is_contiguous(self) -> bool:
        expected = 1
        for axis in range(len(self.shape) - 1, -1, -1):
            size, stride = self.shape[axis], self.strides[axis]
            if size > 1 and stride != expected:
                return False
            expected *= size
        return True

    def stride_ranks(self) -> tuple[int, ...]:
        """Each stride's rank by magnitude, 0 only for 0. With the shape, they fix a result's axis order."""
        distinct = [0]
        for stride in self.strides:
            if abs(stride) not in distinct:
                distinct.append(abs(stride))
        distinct.sort()
        return tuple([distinct.index(abs(stride)) for stride in self.strides])

    def is_rearrangement(self) -> bool:
        """Whether it shows each element of its cell exactly once."""
        if self._model is not None:  # only a slice has a model
            return False
        for step in self.structure:
            if step[0] is not _RESHAPE and step[0] is not _PERMUTE:
                return False
        return True

    def types(self, source: Type) -> tuple[Type, ...]:
        """The cell's type `source`, then the type after each step."""
        view = self if self._model is None else self._model
        types = view._types
        if types is None or types[0] is not source:
            found, type = [source], source
            for step in self.structure:
                op, params = step
                type = type.with_shape(shape_after(op, params, type.shape))
                found.append(type)
            view._types = types = tuple(found)
        return types

    def type_in(self, source: Type) -> Type:
        """The view's type, in a cell of type `source`."""
        return self.types(source)[len(self.structure)]

    def of(self, node: Node) -> Node:
        """Record the view's steps on `node`."""
        types = self.types(node.type)
        for place in range(len(self.structure)):
            step = self.structure[place]
            node = recorded(step[0], (node,), step[1], types[place + 1], self.starts[place])
        return node

    def as_phantom(self) -> np.ndarray:
        return phantom(self.shape, self.strides, self.offset)


def _at(model: View, earlier: tuple[Any, ...], starts: tuple[int, ...]) -> View:
    """A copy of `model` whose last slice has `starts`. `earlier` has the starts of the steps before that."""
    view = model.copy()
    view._model = model
    view.starts = earlier + ((starts,) if len(model.structure) == len(earlier) + 1 else (starts, None))
    return view


def _range_of(item: slice, size: int) -> tuple[int, int, int]:
    """The slice's start, length and step. With fewer than two elements, the step is 1."""
    start = stop = step = length = 0
    if cython.compiled:
        PySlice_GetIndicesEx(
            item,
            size,
            cython.address(start),
            cython.address(stop),
            cython.address(step),
            cython.address(length),
        )
    else:
        start, stop, step = item.indices(size)
        length = len(range(start, stop, step))
    if length < 2:
        start, length, step = start if length == 1 else 0, length, 1
    return start, length, step


def _clipped(index: int) -> int:
    """The index, clamped to the range of a C integer."""
    return PyNumber_AsSsize_t(index, cython.NULL) if cython.compiled else index


def _slice_of_slice(first: Any, first_starts: Any, second: Any, second_starts: Any) -> tuple[Any, Any]:
    cuts, starts, outers, inners = [], [], 0, 0
    for axis in range(len(first)):
        outer, inner = first[axis], second[axis]
        if outer and inner:
            starts.append(first_starts[outers] + outer[1] * second_starts[inners])
            cuts.append((inner[0], outer[1] * inner[1] if inner[0] > 1 else 1))
        else:
            cuts.append(outer or inner)
            if outer or inner:
                starts.append(first_starts[outers] if outer else second_starts[inners])
        outers += outer is not None
        inners += inner is not None
    return tuple(cuts), tuple(starts)


_wholes: dict[Shape, View] = {}
_structures: dict[Any, tuple[Any, ...]] = {}


def whole(shape: Shape) -> View:
    view = _wholes.get(shape)
    if view is None:
        view = View.__new__(View)
        if not cython.compiled:  # compiled, fields start as this
            view._models = view._model = view._last = view._types = view._transposed = None
        view.structure, view.starts, view.source, view.shape = (), (), shape, shape
        view.strides, view.offset, view.writeable, view.is_exact = dense_strides(shape), 0, True, True
        remember(_wholes, shape, view, 1024)
    return view


def whole_of(type: Type) -> View:
    """As `whole`, cached on the type. The link is weak, as the view's caches keep types alive."""
    view = None if type.whole is None else type.whole()
    if view is None:
        type.whole = ref(view := whole(type.shape))
    return view


def zeros(type: Type) -> Node:
    """Zeros that the compiler knows to be zero, while other scalars are symbols to it."""
    zero = new_node(_SCALAR, (), KNOWN_ZERO, type.element(), type.scalar_class(0))
    return new_node(BROADCAST, (zero,), type.shape, type) if type.shape else zero


def ones(type: Type) -> Node:
    one = new_node(_SCALAR, (), (), type.element(), scalar_value(1.0, type.element()))
    return new_node(BROADCAST, (one,), type.shape, type) if type.shape else one


def detached(x: Node, stops_gradient: bool = False) -> Node:
    """A new node with x's value that no tape follows. `stops_gradient` keeps that so when it is inlined."""
    args = x.args  # read once: another thread may be storing x
    if x.op is _IDENTITY and args:
        return new_node(_IDENTITY, args, STOPS_GRADIENT if stops_gradient else x.params, x.type)
    return new_node(_IDENTITY, (x,), STOPS_GRADIENT if stops_gradient else (), x.type)


def is_a_part(part: Type, whole: Type) -> bool:
    """Whether `part` is small enough to be worth its own update. A stencil's slices are better fused."""
    return 0 < 16 * part.size <= whole.size


def interned(structure: tuple[Any, ...]) -> tuple[Any, ...]:
    """One copy for all equal structures. The cycle collector tracks each copy, as it holds primitives."""
    known = _structures.get(structure)
    return remember(_structures, structure, structure) if known is None else known


def write_slice(base: Node, value: Node, cuts: Any, starts: Any) -> Node:
    return recorded(WRITE, (base, value), interned(((_SLICE, cuts),)), base.type, (starts,))


def slice_gradient(g: Node, source: Type, cuts: Any, starts: Any) -> Node:
    return write_slice(zeros(source), g, cuts, starts)


def holder(node: Node) -> Node:
    """The node whose buffer holds, or will hold, the elements of `node` in their order."""
    while (node.op is _IDENTITY or node.op is _RESHAPE) and (args := node.args):
        node = args[0]
    return node


def phantom(shape: Shape, strides: Shape, offset: int = 0) -> np.ndarray:
    """An array of bytes with this layout and no memory, to ask NumPy about. Never read it."""
    interface = {"shape": shape, "strides": strides, "typestr": "|u1", "data": (2**40 + offset, True)}
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))


def shape_after(op: Primitive, params: Any, shape: Shape) -> Shape:
    if op is _SLICE:
        return _cut_shape(shape, params)
    if op is _PERMUTE:
        return _picked(shape, params)
    return params if op is _RESHAPE or op is BROADCAST else params.shape if op is REINDEX else shape


def strides_after(op: Primitive, params: Any, shape: Shape, strides: Shape) -> Shape | None:
    """The strides of a view of memory laid out by `shape` and `strides`, or None if it needs a copy."""
    if op is PERMUTE:
        return _picked(strides, params)
    if op is SLICE:
        return tuple([stride * cut[1] if cut else stride for cut, stride in zip(params, strides)])
    if op is BROADCAST:
        kept = [0 if size == 1 else stride for size, stride in zip(shape, strides)]
        return (0,) * (len(params) - len(shape)) + tuple(kept)
    if op is REINDEX:
        rows = list(zip(params.weights, strides))
        return tuple([sum([row[axis] * stride for row, stride in rows]) for axis in range(len(params.shape))])
    if op is RESHAPE:
        try:
            return phantom(shape, strides).reshape(params, copy=False).strides
        except ValueError:
            return None
    return strides


def step_on_host(values: Any, op: Primitive, params: Any, starts: Any) -> np.ndarray:
    """NumPy's view for one step. A reshape that needs a copy makes one."""
    if op is _SLICE:
        key, taken = [], 0
        for cut in params:
            if cut is None:
                key.append(_EVERYTHING)
                continue
            start, (length, step) = starts[taken], cut
            stop = start + length * step
            key.append(slice(start, None if stop < 0 else stop, None if step == 1 else step))
            taken += 1
        return values[key[0] if len(key) == 1 else tuple(key)]
    if op is _RESHAPE:
        return values.reshape(params)
    if op is PERMUTE:
        return values.transpose(params)
    if op is BROADCAST:
        if values.ndim:
            return np.broadcast_to(values, params)
        return np.ndarray(params, values.dtype, values.copy(), 0, (0,) * len(params))  # ten times as quick
    if op is REINDEX:
        strides = strides_after(op, params, values.shape, values.strides)
        raw = values.view(f"V{values.itemsize}")  # as_strided would lose bfloat16
        return np.lib.stride_tricks.as_strided(raw, params.shape, strides).view(values.dtype)
    return values


def view_on_host(values: Any, structure: tuple[Any, ...], starts: tuple[Any, ...]) -> np.ndarray:
    for place in range(len(structure)):
        op, params = structure[place]
        values = step_on_host(values, op, params, starts[place])
    return values
