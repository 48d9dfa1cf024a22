"""Learn a function's rule for some types, or its recipe for a pattern, by calling it on placeholders."""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend._core import staging
from frontend._core.array import Array, handle
from frontend._core.cell import Cell
from frontend._core.dtypes import BOOL
from frontend._core.hooks import hooks
from frontend._core.node import SCALAR, Node, placeholder
from frontend._core.primitive import Kind, Primitive
from frontend._core.program import Program
from frontend._core.types import Type
from frontend._core.views import View
from frontend._ir.program import LEARNING, between, can_be_repeated, program_between
from frontend._numpy.calls.generalising import reach_of, recipe_for, trial_sizes

# The stand-in for a number operand is this plus its position, so its literal can be found in the graph. Such
# values fit every dtype, and are too large for `power` to specialise on.
_FIRST_NUMBER = 101


class Fields(NamedTuple):
    """The fields of a rule, as the core takes them."""

    op: Primitive
    params: Any
    type: Type
    program: Program | None  # None for one op on each operand
    order: tuple[int, ...]  # the places of the operands that it reads
    number_types: tuple[Type | None, ...]  # for each operand in `order`: its type if it is a number
    is_scalar: bool
    view_step: tuple[Primitive, Any] | None  # the result is this permutation or reshape of its node


def learn(
    general: Callable[..., Any], joins: bool, specs: Sequence[Any], options: Sequence[Any],
    keywords: dict[str, Any], as_recipe: bool,
) -> Any:  # fmt: skip
    """A rule's `Fields`, a recipe for them, or None if there is none. `specs` come from `Rules._spec_of`."""

    def call(*operands: Any) -> Any:
        return general(*[[*operands]] if joins else operands, *options, **keywords)

    pairs = [spec if type(spec) is tuple else (spec, None) for spec in specs]
    types = [spec for spec, _ in pairs if isinstance(spec, Type)]
    settings = (*options, *keywords.values())
    asks_for_dtype = any(isinstance(x, type | np.dtype) for x in settings)
    if asks_for_dtype and any(x.dtype.kind == "c" for x in types):
        return None  # a cast may have to warn each time
    if not as_recipe:
        return _fields(call, pairs)
    sizes = [*dict.fromkeys(size for type in types for size in type.shape if size > 1)]
    trials, reach = [], reach_of(settings)
    for others in trial_sizes(len(sizes), reach):
        new = dict(zip(sizes, others))
        try:
            resized = {x: x.with_shape(tuple([new.get(size, size) for size in x.shape])) for x in types}
        except ValueError:  # too big
            return None
        if (fields := _fields(call, [(resized.get(spec, spec), ranks) for spec, ranks in pairs])) is None:
            return None
        trials.append(([*others, *[resized[x] for x in types]], fields))
    return recipe_for(trials, reach) if trials else None


def _stand_in(type: Type, ranks: tuple[int, ...] | None) -> Array:
    # Odd strides keep a strided stand-in from passing for contiguous.
    layout = View(type.shape, tuple([rank and 2 * rank + 1 for rank in ranks])) if ranks else None
    return handle(Cell(placeholder(type)), layout, ranks == ())


def _called(call: Callable[..., Any], pairs: Sequence[tuple[Any, Any]]) -> tuple[list[Any], Any]:
    """Call on stand-ins. In a stage, nothing runs on the host and no other rule is learnt meanwhile."""
    with staging.staged(LEARNING):
        given = [
            _stand_in(spec, ranks) if isinstance(spec, Type) else spec(_FIRST_NUMBER + place)
            for place, (spec, ranks) in enumerate(pairs)
        ]
        return given, call(*given)


def _fields(call: Callable[..., Any], pairs: Sequence[tuple[Any, Any]]) -> Fields | None:
    try:  # in a copy of the context, so that no interrupt can leave the program in that stage
        given, made = contextvars.copy_context().run(_called, call, pairs)
    except Exception:  # the call on the real operands will raise it again
        return None
    arrays = {place: x._cell for place, x in enumerate(given) if isinstance(x, Array)}
    if type(made) is not Array or made._cell in arrays.values():
        return None
    view, node, step = made._view, made._cell.node, None
    if view is not None:
        if not (view.is_exact and view.writeable and view.is_rearrangement() and len(view.structure) == 1):
            return None
        (step,) = view.structure

    inputs = {cell.node: place for place, cell in arrays.items()}
    inner = between([*inputs], [node])
    if not all(can_be_repeated(x) and not x.op.foreign for x in inner):  # a routine may raise at its call
        return None
    for place in range(len(given)):
        if place not in arrays:
            if (number := _node_of_number(_FIRST_NUMBER + place, inner)) is None:
                return None
            inputs[number] = place

    program = None
    if node.op.kind is Kind.ELEMENTWISE and len(node.args) == len(inputs) and {*node.args} == {*inputs}:
        read = [*node.args]
    else:
        used = {node, *(arg for x in inner for arg in x.args)}
        read = [x for x in inputs if x in used]
        program = program_between(read, [node])._replace(inputs=(), positions=())
    order = tuple([inputs[x] for x in read])
    number_types = tuple([x.type if x.op is SCALAR else None for x in read])
    return Fields(node.op, node.params, node.type, program, order, number_types, made._is_scalar, step)


def _node_of_number(value: int, nodes: Sequence[Node]) -> Node | None:
    """The one literal that holds `value`, if it is only ever an elementwise operand beside an array."""
    found = [x for x in nodes if x.op is SCALAR and x.dtype != BOOL and x.dynamic == value]
    readers = [x for x in nodes if found and found[0] in x.args]
    are_plain = all(
        x.op.kind is Kind.ELEMENTWISE and any(arg.op is not SCALAR for arg in x.args) for x in readers
    )
    return found[0] if len(found) == 1 and readers and are_plain else None


hooks.learn = learn
