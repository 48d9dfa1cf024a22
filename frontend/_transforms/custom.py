"""`custom_vjp`: a function whose reverse rule the user writes."""

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from frontend._array.atomic import held_value
from frontend._array.conversion import common_device, convert
from frontend._core import staging
from frontend._core.array import Array, node_of, result, wrap
from frontend._core.cell import Cell
from frontend._core.node import Node
from frontend._core.numbers import RunTimeNumber
from frontend._core.structures import children, leaves_like, outline
from frontend._core.trees import CONTAINERS, inside, leaves, like, tree_map, with_leaves
from frontend._core.views import zeros
from frontend._ir.autodiff.recording import is_followed
from frontend._ir.control.overrides import Nodes, Refused, closes_over, overridden
from frontend._ir.elementwise import as_gradient
from frontend._numpy.calls.foreign import would_change_meaning
from frontend._transforms.closures import Closure
from frontend._transforms.gradients import vjp
from frontend._transforms.tape import stop_gradient
from frontend._transforms.watching.repeating import call_rule

# Any other residual may have been computed from the inputs, out of sight of a tape.
_TRANSPARENT = (Array, int, str, slice, np.dtype, type)

# The functions whose `fwd` is running. If that calls the function itself, it gets the plain one.
_running: ContextVar[tuple["custom_vjp", ...]] = ContextVar("frontend custom_vjp", default=())


class custom_vjp:
    """Decorate a function, then give it a reverse rule with `defvjp(fwd, bwd)`.

    `fwd(*args)` returns `(result, residuals)`. `bwd(residuals, g)` returns a tuple with a gradient, or
    None, for each argument. Forward mode transposes `bwd`, which must then be linear in `g`. A second
    derivative needs residuals that are arrays, and may call `fwd` again.
    """

    def __init__(self, f: Callable[..., Any]) -> None:
        functools.update_wrapper(self, f)
        self._f, self._name = f, getattr(f, "__name__", type(f).__name__)
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        self._rules = fwd, bwd

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._f)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._rules is None:
            raise RuntimeError(f"{self._name}: call defvjp(fwd, bwd) before using a custom_vjp function")
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError(f"{self._name}: a custom_vjp function cannot have keyword-only arguments")
        if self in _running.get():
            return self._f(*bound.args)
        args = _sealed(bound.args, _needs_no_copy)
        inputs = [held_value(x) for x in leaves(args) if isinstance(x, Array)]
        if staging.current.get() is None and not any(is_followed(x.node) for x in inputs):
            returned = self._f(*bound.args)
            if any(is_followed(node_of(x)) for x in leaves(returned) if isinstance(x, Array)):
                raise closes_over(self._name)
            return returned

        stopped = tree_map(lambda x: stop_gradient(x) if isinstance(x, Array) else x, args)
        arrays = [x for x in leaves(stopped) if isinstance(x, Array)]
        before = [Cell(x._cell.node) for x in arrays]
        token = _running.set((*_running.get(), self))
        try:
            returned, residuals = _forward(self._name, self._rules[0], stopped)
        finally:
            _running.reset(token)
        if any(x._cell.node is not hold.node for x, hold in zip(arrays, before)):
            raise ValueError(f"{self._name}: a custom_vjp function cannot write to its arguments")
        results = leaves(returned)
        known = {id(x) for x in (*results, *arrays)}
        values = results + [
            *{id(x): x for x in leaves(residuals) if isinstance(x, Array) and id(x) not in known}.values()
        ]
        closure = Closure(self._name, (self._f, self._rules[0]), self._rules[1], common_device(values))
        inputs += map(Cell, closure.take_nodes())
        rule = _Rule(
            self._name, self._rules, closure, stopped, returned, residuals, [*values, *arrays], len(values)
        )
        made = overridden(self._name, rule, [node_of(x) for x in values], [x.node for x in inputs])
        holds = [Cell(node) for node in made]
        return with_leaves(returned, [wrap(hold.node, x._is_scalar) for hold, x in zip(holds, results)])


def _forward(name: str, fwd: Callable[..., Any], args: Sequence[Any]) -> tuple[Any, Any]:
    pair, device = fwd(*_unsealed(args)), common_device(leaves(args))
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise TypeError(f"{name}: fwd must return a pair (result, residuals)")

    sealed = {id(x.record) for x in leaves(args) if type(x) is _Sealed}
    residuals = _sealed(pair[1], lambda record: id(record) in sealed)

    def kept(x: Any) -> Any:
        if isinstance(x, np.ndarray) and would_change_meaning(x):
            return x.copy()
        return convert(x, None, device) if isinstance(x, np.ndarray) or type(x) is RunTimeNumber else x

    return tree_map(lambda x: convert(x, None, device), pair[0]), tree_map(kept, residuals)


class _Sealed:
    """A dataclass that the user's functions must get as it is, and not as a copy. It is a leaf."""

    def __init__(self, record: Any) -> None:
        self.record = record

    def __hash__(self) -> int:
        return id(self.record)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Sealed) and other.record is self.record


def _needs_no_copy(record: Any) -> bool:
    """While a function is recorded, a tape may yet follow its arrays. Only its identity outweighs that."""
    arrays = [x for x in leaves(record) if isinstance(x, Array)]
    may_be_followed = staging.current.get() is not None and type(record).__eq__ is not object.__eq__
    return not (arrays and may_be_followed) and not any(is_followed(node_of(x)) for x in arrays)


def _sealed(tree: Any, stays_whole: Callable[[Any], bool], within: tuple[int, ...] = ()) -> Any:
    if (parts := children(tree, within)) is None:
        return tree
    if not isinstance(tree, CONTAINERS) and stays_whole(tree):
        return _Sealed(tree)
    return like(tree, [_sealed(x, stays_whole, inside(tree, within)) for x in parts.values()])


def _unsealed(tree: Any) -> Any:
    return tree_map(lambda x: x.record if type(x) is _Sealed else x, tree)


class _Place(int):
    """Stands for an array in a tree: its place among the values and the inputs."""

    def __repr__(self) -> str:
        return f"<array {int(self)}>"


class _Rule:
    """The values are the results, and then the residuals that are neither results nor inputs."""

    passes_on = False

    def __init__(
        self, name: str, rules: Any, closure: Closure, args: Any, returned: Any, residuals: Any,
        arrays: list[Array], count: int,
    ) -> None:  # fmt: skip
        self._closure = closure
        places = {id(x): _Place(place) for place, x in reversed([*enumerate(arrays)])}
        inputs = iter(range(count, len(arrays)))
        self._name, (self._fwd, self._bwd), self._count = name, rules, count
        self._args = tree_map(
            lambda x: (
                _Place(next(inputs)) if isinstance(x, Array) else x.copy() if isinstance(x, np.ndarray) else x
            ),
            args,
        )
        given = set(map(id, leaves(args)))
        self._hides = not all(
            isinstance(x, (*_TRANSPARENT, _Sealed)) or id(x) in given for x in leaves(residuals)
        )
        self._returned = with_leaves(returned, map(_Place, range(count)))
        self._residuals = tree_map(lambda x: places[id(x)] if isinstance(x, Array) else x, residuals)
        self._types = [x._cell.type.with_shape(x.shape) for x in arrays]
        self.saved = sorted({x for x in leaves(self._residuals) if isinstance(x, _Place) and x < count})
        trees = self._args, self._returned, self._residuals
        statics = [(type(x), x) if _is_hashable(x) else id(x) for x in leaves(trees)]
        self._key = (*rules, closure.key, outline(trees), *statics, *self._types)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Rule) and self._key == other._key

    def gradients(self, g: Nodes, values: Nodes, inputs: Nodes, wanted: Sequence[bool]) -> Nodes:
        count = len(self._types) - self._count  # the closure's arrays follow the arguments
        with self._closure.as_it_was(inputs):
            return [*self._for_arguments(g, values, inputs[:count], wanted), *[None] * (len(inputs) - count)]

    def _for_arguments(self, g: Nodes, values: Nodes, inputs: Nodes, wanted: Sequence[bool]) -> Nodes:
        arrays = [x and result(x) for x in (*values, *inputs)]
        incoming, results = [x and result(x) for x in g], len(leaves(self._returned))
        found: list[Any] = [None] * len(inputs)
        if any(x is not None for x in incoming[:results]):
            whole = [result(zeros(type)) if x is None else x for x, type in zip(incoming, self._types)]
            found = self._by_bwd(_filled(self._residuals, arrays), _filled(self._returned, whole))
        if any(x is not None for x in incoming[results:]):
            for place, more in self._through_residuals(incoming, results, arrays).items():
                found[place] = more if found[place] is None else found[place] + more
        made = [
            self._checked(x, place) if want else None for place, (x, want) in enumerate(zip(found, wanted))
        ]
        return self._first_order_only(made, inputs) if self._hides else made

    def _first_order_only(self, gradients: list[Any], inputs: Nodes) -> list[Any]:
        message = f"{self._name} has no second derivative, as its residuals are not all frontend arrays"
        present = [x for x in gradients if x is not None]
        tied = iter(overridden("first derivative", Refused(message), present, inputs) if present else ())
        return [x and next(tied) for x in gradients]

    def _by_bwd(self, residuals: Any, g: Any) -> list[Any]:
        made = call_rule(self._bwd, _unsealed(residuals), g)
        if not isinstance(made, tuple | list) or len(made) != len(self._args):
            raise TypeError(f"{self._name}: bwd must return a tuple of {len(self._args)} gradients, or Nones")
        found = []
        for model, tree in zip(self._args, made):
            places = leaves(model)
            some = [None] * len(places) if tree is None else leaves_like(f"{self._name}: bwd", model, tree)
            found += [x for place, x in zip(places, some) if isinstance(place, _Place)]
        return found

    def _through_residuals(self, g: list[Any], results: int, arrays: list[Any]) -> dict[int, Array]:
        """For a second derivative: how the residuals that `fwd` computed vary with the inputs."""
        floats = {i: arrays[i] for i in range(self._count, len(arrays)) if self._types[i].is_float}
        places = [i for i in range(results, self._count) if g[i] is not None]

        def residuals(floats: dict[int, Array]) -> list[Array]:
            args = _filled(self._args, [floats.get(place, x) for place, x in enumerate(arrays)])
            again = leaves(_forward(self._name, self._fwd, args)[1])
            known = {
                place: x for place, x in zip(leaves(self._residuals), again) if isinstance(place, _Place)
            }
            return [known[place] for place in map(_Place, places)]

        with staging.staged(f"the second derivative of {self._name}"):  # new random draws would be wrong
            (found,) = vjp(residuals, floats)[1]([g[place] for place in places])
        return {place - self._count: x for place, x in found.items()}

    def _checked(self, gradient: Any, place: int) -> Node | None:
        if gradient is None:
            return None
        type = self._types[self._count + place]
        gradient = convert(gradient, None, type.device)
        if gradient.shape != type.shape:
            raise ValueError(
                f"{self._name}: bwd gave a gradient of shape {gradient.shape} for an array of "
                f"shape {type.shape}"
            )
        return as_gradient(node_of(gradient), type.dtype)


def _filled(tree: Any, arrays: Sequence[Any]) -> Any:
    return tree_map(lambda x: arrays[x] if isinstance(x, _Place) else x, tree)


def _is_hashable(value: Any) -> bool:
    return isinstance(value, Hashable) and type(value) is not RunTimeNumber
