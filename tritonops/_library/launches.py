"""Turn a launcher into an op that torch can trace but not look into."""

import inspect
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any

import torch
from torch import Tensor

from tritonops._library import schemas
from tritonops.runtime.devices import runs_kernels
from tritonops.runtime.families import launchers_of
from tritonops.runtime.faults import raise_reported
from tritonops.runtime.operands import apart_from

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def launch_op(
    family: str, reference: Any, run: Callable[..., Any] | None = None, mutates: tuple[str, ...] = ()
) -> _Decorator:
    """Replace a function that only allocates a launcher's results by an op that computes them.

    The op calls the function of that name in the family's launchers or in `reference`, or else
    `run(one of those, *arguments)`. An argument that is a NamedTuple travels as its fields.
    """

    def register(allocate: Callable[..., Any]) -> Callable[..., Any]:
        signature, name = inspect.signature(allocate), allocate.__name__
        parameters = list(signature.parameters.values())
        records = [p.annotation if hasattr(p.annotation, "_fields") else None for p in parameters]
        targets = [i for i, parameter in enumerate(parameters) if parameter.name in mutates]

        def gathered(flat: tuple[Any, ...]) -> list[Any]:
            values = (tuple(value) if isinstance(value, list) else value for value in flat)
            return [next(values) if r is None else r(*[next(values) for _ in r._fields]) for r in records]

        def compute(*flat: Any) -> Any:
            args, lead = gathered(flat), next(value for value in flat if isinstance(value, Tensor))
            for target in targets:  # a tracer sees no addresses
                args = [x if i in targets else _apart(args[target], x) for i, x in enumerate(args)]
            engine = launchers_of(family) if runs_kernels(name, lead) else reference
            raise_reported()
            results = getattr(engine, name)(*args) if run is None else run(engine, *args)
            return _copied(results, allocate(*args)) if engine is reference else results

        def call(*args: Any) -> Any:
            return op(*[value for r, x in zip(records, args) for value in ((x,) if r is None else x)])

        op_name = f"{family}_{name.lstrip('_')}"
        op = schemas.define(op_name, _flattened(parameters), signature.return_annotation, mutates)
        schemas.LIBRARY.impl(op_name, compute, "CompositeExplicitAutograd")
        torch.library.register_fake(op, lambda *flat: allocate(*gathered(flat)), lib=schemas.LIBRARY)
        return call

    return register


def _flattened(parameters: list[Parameter]) -> Iterator[Parameter]:
    for parameter in parameters:
        if hasattr(parameter.annotation, "_fields"):
            for field, annotation in parameter.annotation.__annotations__.items():
                yield Parameter(field, parameter.kind, annotation=annotation)
        else:
            yield parameter


def _apart(destination: Tensor, value: Any) -> Any:
    return apart_from(destination, value) if isinstance(value, Tensor) else value


def _copied(results: Any, allocated: Any) -> Any:
    """A reference promises no strides, but compiled code relies on those that were declared."""
    if allocated is None or isinstance(allocated, Tensor):
        return None if allocated is None else allocated.copy_(results)
    return type(allocated)(map(_copied, results, allocated))
