"""Make each operation an op that torch can trace but not look into."""

from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any

import torch
from torch import Tensor

from tritonops._library import schemas
from tritonops.runtime.declaring import Operation
from tritonops.runtime.devices import runs_kernels
from tritonops.runtime.faults import raise_reported
from tritonops.runtime.operands import apart_from

traceable: dict[Operation, Callable[..., Any]] = {}


def operation(name: str, **rules: Any) -> Callable[[Callable[..., Any]], Operation]:
    """Declare an `Operation` by the function that allocates its results."""

    def declare(allocate: Callable[..., Any]) -> Operation:
        declared = Operation(name, allocate, **rules)
        traceable[declared] = _registered(declared)
        return declared

    return declare


def _registered(operation: Operation) -> Callable[..., Any]:
    """Register the op. A schema has no records or unions, so such an argument is split into plain ones."""
    parameters = list(operation.signature.parameters.values())
    written, allocate = operation.written, operation.allocate

    def gathered(flat: tuple[Any, ...]) -> list[Any]:
        values = (tuple(value) if isinstance(value, list) else value for value in flat)
        return [_joined(parameter.annotation, values) for parameter in parameters]

    def compute(*flat: Any) -> Any:
        args = gathered(flat)
        for target in written:  # a tracer sees no addresses
            args = [x if i in written else _apart(args[target], x) for i, x in enumerate(args)]
        kernels = runs_kernels(operation.name, args[operation.lead])
        raise_reported()
        results = operation.implementation(kernels)(*args)
        return results if kernels else _copied(results, allocate(*args))

    def call(*args: Any) -> Any:
        results = op(*[part for p, x in zip(parameters, args) for part in _parts(p.annotation, x)])
        return tuple(results) if isinstance(results, list) else results

    name, flat = f"_{operation.name}", [part for p in parameters for part in _declared(p)]
    op = schemas.define(name, flat, operation.signature.return_annotation, operation.overwrites)
    schemas.LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(op, lambda *flat: allocate(*gathered(flat)), lib=schemas.LIBRARY)
    return call


def _declared(parameter: Parameter) -> Iterator[Parameter]:
    kind = parameter.annotation
    if hasattr(kind, "_fields"):
        for field, annotation in kind.__annotations__.items():
            yield Parameter(field, parameter.kind, annotation=annotation)
    elif kind == Tensor | float:
        yield parameter.replace(annotation=Tensor | None)
        yield parameter.replace(name=parameter.name + schemas.NUMBER, annotation=float)
    else:
        yield parameter


def _parts(kind: Any, value: Any) -> tuple[Any, ...]:
    if kind == Tensor | float:
        return (value, 1) if isinstance(value, Tensor) else (None, value)
    return value if hasattr(kind, "_fields") else (value,)


def _joined(kind: Any, values: Iterator[Any]) -> Any:
    if kind == Tensor | float:
        tensor, number = next(values), next(values)
        return number if tensor is None else tensor
    return kind(*[next(values) for _ in kind._fields]) if hasattr(kind, "_fields") else next(values)


def _apart(destination: Tensor, value: Any) -> Any:
    return apart_from(destination, value) if isinstance(value, Tensor) else value


def _copied(results: Any, allocated: Any) -> Any:
    """Copy a reference's results to the declared strides, on which compiled code relies."""
    if allocated is None or isinstance(allocated, Tensor):
        return None if allocated is None else allocated.copy_(results)
    return tuple(map(_copied, results, allocated))
