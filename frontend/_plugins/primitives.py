"""`primitive`: the one public way to add an op."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from frontend._array.conversion import convert_all
from frontend._backends.backend import mark_unwritten
from frontend._core import staging
from frontend._core.array import node_of, result
from frontend._core.cell import Cell
from frontend._core.dtypes import as_dtype
from frontend._core.node import apply
from frontend._core.primitive import OUTPUT, Kind, Primitive, Reverse
from frontend._core.types import Type, array_type, tuple_type
from frontend._ir.autodiff.recording import outputs_of
from frontend._numpy.calls.arguments import as_shape
from frontend._plugins.isolation import Isolated, OnArrays
from frontend._plugins.rewrites import is_rewriting
from frontend._plugins.rules import run_batch, run_jvp, run_vjp
from frontend._plugins.statics import Static, interned
from frontend._plugins.variables import Variables
from frontend._runtime.plans import forget_plans
from frontend._runtime.triggers import take_effect
from frontend._transforms.effects import refuse_unless_replayed


class ArraySpec(NamedTuple):
    """An array's shape and dtype, as type rules take and return them."""

    shape: tuple[int, ...]
    dtype: Any

    @property
    def ndim(self) -> int:
        return len(self.shape)


def primitive(
    name: str,
    *,
    type_rule: Callable[..., Any],
    gpu: Callable[..., Any],
    reference: Callable[..., Any],
    vjp: Callable[..., Sequence[Any]] | None = None,
    jvp: Callable[..., Any] | None = None,
    batch: Callable[..., Any] | None = None,
    saves_inputs: Sequence[int] | None = None,
    saves_outputs: Sequence[int] | None = None,
    overwrites: int | None = None,
    numbers: Sequence[int] = (),
    skips_outputs: bool = False,
    effect: bool = False,
) -> Callable[..., Any]:
    """Define an op, and return the function that records it: `op(*arrays, **static)`.

    Keyword arguments of a call are static, and must be hashable. Every rule receives them. If one is changed
    before the op or its derivative has run, that raises. So does a number, string or array that an
    implementation reads from its globals or its closure.

    type_rule(*specs, **static): the result's `ArraySpec`, or a list of them. It raises on bad input.
    gpu(*tensors, **static): torch tensors, from operands with any non-negative strides. A result that
        it keeps is copied. If it keeps or writes an operand, it is given copies.
    reference(*arrays, **static): the same on NumPy arrays, for the `cpu` device.
    vjp(g, inputs, output, **static): a gradient or None for each input, written with frontend's
        functions. For several outputs `g` and `output` are tuples, and `g` has None for unused ones.
    jvp(tangents, inputs, output, **static): the result's tangent, or a tuple of them. None stands for zero,
        both ways. By default `vjp` is transposed, which needs its own ops to have derivatives.
    batch(inputs, mapped, **static): for `vmap`, the results with the batch axis first. The inputs for which
        `mapped` is true have it first too. By default, or if it returns None, the op runs in a loop.
    saves_inputs, saves_outputs: the positions that `vjp` and `jvp` read; they get None for the rest.
        Default: all.
    overwrites: the input that both implementations change in place, to make the result. They are
        given a copy of it if its old value is still needed.
    numbers: inputs that the implementations accept as Python numbers, when they are known on the host.
    skips_outputs: the implementations take `needed`, a bool for each output, and may return None for
        those that nothing will read.
    effect: run at the call, exactly once.
    """

    def infer(static: Static, *types: Type) -> Type:
        declared = static.given_to(name, type_rule, *(ArraySpec(type.shape, type.dtype) for type in types))
        several = not isinstance(declared, ArraySpec)
        specs = declared if several else [declared]
        if (
            not isinstance(specs, list | tuple)
            or not specs
            or not all(isinstance(s, ArraySpec) for s in specs)
        ):
            raise TypeError(
                f"{name}: the type rule must return an ArraySpec or a list of them, got {declared!r}"
            )
        parts = tuple(array_type(as_shape(name, s.shape), as_dtype(s.dtype), types[0].device) for s in specs)
        if overwrites is not None and (several or parts[0] is not types[overwrites]):
            raise TypeError(
                f"{name}: it overwrites input {overwrites}, so its one result must be a {types[overwrites]}"
            )
        return tuple_type(parts) if several else parts[0]

    is_built_in = str(getattr(gpu, "__module__", "")).startswith("frontend.")
    variables = None if is_built_in or effect else Variables(gpu, reference)

    def form(function: Callable[..., Any], library: Callable[[], type[Isolated]]) -> Callable[..., Any]:
        if is_built_in and not skips_outputs:
            return lambda static, needed, *operands: function(*operands, **static)
        isolated = functools.cache(lambda: library()(name, overwrites, effect))

        def call(static: Static, needed: Any, *operands: Any) -> Any:
            more = {"needed": needed} if skips_outputs else {}

            has_started = False

            def start(*args: Any, **kwargs: Any) -> Any:
                nonlocal has_started
                has_started = True
                return function(*args, **kwargs)

            def run(given: Sequence[Any]) -> Any:
                if variables is None or not static.variables:
                    return static.given_to(name, start, *given, **more)
                with variables.as_they_were(name, static.variables):
                    return static.given_to(name, start, *given, **more)

            try:
                return isolated()(run, static, operands)
            except Exception as error:
                if not has_started:
                    mark_unwritten(error)
                raise

        return call

    def saves(wanted: Sequence[bool]) -> list[int]:
        inputs = range(len(wanted)) if saves_inputs is None else saves_inputs
        return [*inputs, *[OUTPUT] * (saves_outputs is None or 0 in saves_outputs)]

    op: Primitive = Primitive(
        name,
        Kind.CALL,
        infer,
        numpy=form(reference, lambda: OnArrays),
        torch=form(gpu, _on_tensors),
        reverse=Reverse(saves, functools.partial(run_vjp, name, vjp)) if vjp or jvp else None,
        forward=jvp and (lambda tangents, call: run_jvp(op, jvp, tangents, call)),
        batch=batch and (lambda *operands: run_batch(op, batch, *operands)),
        overwrites=overwrites,
        numbers=tuple(numbers),
        foreign=True,
        is_ours=hasattr(gpu, "_replayable"),  # see `_families.lookup.implementations`
        is_built_in=is_built_in,
        effect=effect,
        reports=True,
        replayable=getattr(gpu, "_replayable", False),
        saved_parts=None if saves_outputs is None else lambda static, traits: saves_outputs,
    )
    forget_plans()  # a rewrite may have put an earlier definition of this op in a cached plan

    # An effect runs at the call, and may be meant to change its arguments.
    is_watched = not is_built_in and bool(vjp or jvp or not effect)

    def record(*operands: Any, **static: Any) -> Any:
        if not operands:
            raise TypeError(f"{name}: an op needs at least one array, to know its device")
        if effect:
            refuse_unless_replayed(name)
        arrays = convert_all(*operands)
        # What a rewrite records serves every later run of its plan.
        read = () if variables is None or is_rewriting.get() else variables.now()
        given = interned(name, static, is_watched, read)
        if (given.states or read) and (trace := staging.current_trace()) is not None:
            # `jit` cannot see what the implementation will read.
            trace.checks.append(lambda: given.is_unchanged() and not (variables and variables.changed(read)))
        node = apply(op, tuple(map(node_of, arrays)), given)
        nodes = outputs_of(node) if node.type.parts else [node]
        holds = [Cell(output) for output in nodes]  # hold every output before one can start a flush
        outputs = tuple(result(hold.node) for hold in holds)
        if effect:
            take_effect(nodes)
        return outputs if node.type.parts else outputs[0]

    record.__name__ = record.__qualname__ = name
    op.public = record
    record._primitive = op  # type: ignore[attr-defined]
    return record


def _on_tensors() -> type[Isolated]:
    from frontend._plugins.tensor_isolation import OnTensors  # only now, as it imports torch

    return OnTensors
