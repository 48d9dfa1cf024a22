"""An operation's rules as `torch.autograd.Function`s: a lean one, and one for `torch.func`."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor
from torch._C._functorch import unwrap_if_dead
from torch.autograd import Function

from tritonops.runtime.declaring import Library, Operation
from tritonops.runtime.tracing import hidden_from_dynamo

Call = Callable[..., Any]


def recorded(lib: Library, operation: Operation, launch: Call) -> Call:
    """The operation on a tape. torch's Python preambles, which cost as much as a launch, are left out."""
    record, hidden, written = _Record(lib, operation), operation.hidden, operation.written
    save, for_a_tape = record.save, record.for_a_tape if operation.takes_needed else None
    constants = operation.constants

    def forward(ctx: Any, *args: Any) -> Any:
        results = launch(*args) if for_a_tape is None else launch(*args[:-1], for_a_tape(args[-1]))
        if written:
            ctx.mark_dirty(results := args[written[0]])
        if constants:
            ctx.mark_non_differentiable(*[results[i] for i in constants if i < len(results)])
        save(ctx, args, results)
        return visible(results, hidden) if hidden else results

    function = _function(operation, forward=forward, backward=record.gradients)
    function._backward_cls.apply = record.gradients
    return super(Function, function).apply  # type: ignore[misc]


def transformed(lib: Library, operation: Operation, launch: Call) -> Call:
    """The operation under `torch.func`, which passes it plain tensors. In-place updates go to a copy."""
    record, count = _Record(lib, operation), len(operation.operands)

    def forward(*args: Any) -> Any:
        if not operation.written:
            return launch(*args)
        given = [x.clone() if place in operation.written else x for place, x in enumerate(args)]
        launch(*given)
        return given[operation.written[0]]

    def setup_context(ctx: Any, args: tuple[Any, ...], results: Any) -> None:
        record.save(ctx, args, results)
        listed = results if isinstance(results, tuple) else (results,)
        first = 0 if operation.gradient is None else len(listed) - operation.hidden
        constants = [x for i, x in enumerate(listed) if i >= first or i in operation.constants]
        ctx.mark_non_differentiable(*[x for x in constants if x is not None])

    def backward(ctx: Any, *g: Tensor | None) -> Any:
        return hidden_from_dynamo(record.gradients)(_Outlived(ctx), *g[: len(g) - operation.hidden])

    def vmap(info: Any, axes: Sequence[Any], *args: Any) -> tuple[Any, Any]:
        mapped = [axis is not None for axis in axes[:count]]
        args = (
            *[x if axis is None else x.movedim(axis, 0) for x, axis in zip(args, axes[:count])],
            *args[count:],
        )
        if not info.batch_size:
            made = _of_no_examples(operation, mapped, args)
        elif operation.batch is None or (made := operation.batch(lib, run, mapped, *args)) is None:
            made = _looped(run, info.batch_size, mapped, args)
        return made, tuple(None if y is None else 0 for y in made) if isinstance(made, tuple) else 0

    run = _function(
        operation, forward=forward, setup_context=setup_context, backward=backward, vmap=vmap
    ).apply

    def call(*args: Any) -> Any:
        if len(operation.written) > 1:
            raise NotImplementedError(
                f"{operation.name} updates its operands in place, which torch.func cannot"
            )
        if operation.takes_needed:  # a mapped tensor does not tell whether it is on a tape
            args = *args[:-1], record.for_a_tape(args[-1])
        return visible(run(*args), operation.hidden)

    return call


def visible(results: Any, hidden: int) -> Any:
    if not hidden:
        return results
    return results[0] if len(results) == hidden + 1 else results[:-hidden]


def _function(operation: Operation, **methods: Call) -> type[Function]:
    def jvp(*args: Any) -> NoReturn:
        raise NotImplementedError(
            f"{operation.name}: forward mode is not implemented here; frontend.jvp has it"
        )

    name, methods = operation.name.title().replace("_", ""), methods | {"jvp": jvp}
    return type(Function)(name, (Function,), {key: staticmethod(x) for key, x in methods.items()})  # type: ignore[misc]


def _of_no_examples(operation: Operation, mapped: Sequence[bool], args: Sequence[Any]) -> Any:
    example = [x.new_empty(x.shape[1:]) if is_mapped else x for x, is_mapped in zip(args, mapped)]
    made = (
        example[operation.written[0]]
        if operation.written
        else operation.allocate(*example, *args[len(mapped) :])
    )
    if not isinstance(made, tuple):
        return made.new_empty((0, *made.shape))
    return tuple(None if y is None else y.new_empty((0, *y.shape)) for y in made)


def _looped(run: Call, size: int, mapped: Sequence[bool], args: Sequence[Any]) -> Any:
    def example(pick: Call) -> Any:
        return run(*[pick(x) if is_mapped else x for x, is_mapped in zip(args, mapped)], *args[len(mapped) :])

    rows = [example(operator.itemgetter(row)) for row in range(size)]
    if not isinstance(rows[0], tuple):
        return torch.stack(rows)
    return tuple(None if parts[0] is None else torch.stack(parts) for parts in zip(*rows))


class _Outlived:
    """An autograd context with dead `torch.func` wrappers removed, as after `vjp` they have no addresses."""

    def __init__(self, ctx: Any) -> None:
        self.saved_tensors = tuple(x if x is None else unwrap_if_dead(x) for x in ctx.saved_tensors)
        self.needs_input_grad, self.unsaved = ctx.needs_input_grad, ctx.unsaved


class _Layout(NamedTuple):
    saved: list[int]  # positions in (*arguments, *results)
    spread: Call  # maps (*saved tensors, None) to all operands and results, None where unread
    has_several: bool


class _Record:
    """What a call leaves in its context, and the gradients from that."""

    def __init__(self, lib: Library, operation: Operation) -> None:
        self._lib, self._operation, self._count = lib, operation, len(operation.operands)
        self._end = self._count + len(operation.static)
        self._outlines = [operation.operands.index(name) for name in operation.outlines]
        self._has_stand_ins = bool(self._outlines or operation.numbers)
        self.for_a_tape = functools.cache(self._with_saved)
        self._layout = functools.cache(self._layout_for)

    def _with_saved(self, needed: tuple[bool, ...]) -> tuple[bool, ...]:
        return tuple(need or place in self._operation.saves for place, need in enumerate(needed))

    def _layout_for(self, wanted: tuple[bool, ...], results: int) -> _Layout:
        count, read, saves = self._count, self._operation.read_for(wanted), self._operation.saves
        places = [*read, *[count + i for i in saves]]
        spread = [places.index(place) if place in places else -1 for place in range(count + results)]
        pick = [*read, *[len(wanted) + i for i in saves]]
        return _Layout(pick, operator.itemgetter(*spread), results > 1)

    def save(self, ctx: Any, args: tuple[Any, ...], results: Any) -> None:
        if type(results) is not tuple:
            results = (results,)
        elif len(results) > self._operation.hidden + 1:
            ctx.set_materialize_grads(False)
        layout, stand_ins = self._layout(ctx.needs_input_grad, len(results)), None
        if self._has_stand_ins:
            args, stand_ins = self._with_stand_ins(args, ctx.needs_input_grad, layout)
        if layout.saved:
            ctx.save_for_backward(*map((args + results).__getitem__, layout.saved))
        ctx.unsaved = args[self._count : self._end], stand_ins, layout

    def _with_stand_ins(self, args: Sequence[Any], wanted: Sequence[bool], layout: _Layout) -> Any:
        """The arguments with None for Python numbers, which torch cannot save, and a dict of stand-ins.

        By position, it holds those numbers, and a meta tensor for each operand whose layout alone is needed.
        """
        stand_ins = {i: args[i] for i in self._operation.numbers if not isinstance(args[i], Tensor)}
        tensors = tuple([None if i in stand_ins else x for i, x in enumerate(args)]) if stand_ins else args
        for i in self._outlines:
            if wanted[i] and i not in layout.saved:
                stand_ins[i] = torch.empty_like(args[i], device="meta")
        return tensors, stand_ins

    @functools.cached_property
    def gradients(self) -> Call:
        lib, count = self._lib, self._count
        rule: Any = self._operation.gradient

        def gradients(ctx: Any, g: Any, *more: Any) -> Any:
            wanted, (static, stand_ins, (is_saved, spread, several)) = ctx.needs_input_grad, ctx.unsaved
            saved = spread((*ctx.saved_tensors, None) if is_saved else (None,))
            if stand_ins:
                saved = [stand_ins.get(place, x) for place, x in enumerate(saved)]
            if g is not None and g.is_neg():
                g = g.resolve_neg()
            if more:
                if g is None and all(x is None for x in more):
                    return (None,) * len(wanted)
                more = tuple([x if x is None else x.resolve_neg() for x in more])
            if several:
                made = rule(lib, (g, *more), saved[count:], wanted, *saved[:count], *static)
            else:
                made = rule(lib, g, saved[count], wanted, *saved[:count], *static)
            return tuple(made) + (None,) * (len(wanted) - len(made))

        return gradients
