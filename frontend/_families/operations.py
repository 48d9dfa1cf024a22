"""A family's operation as a primitive, with its type, derivatives and batching taken from the declaration.

A node cannot have None as an operand, so a scalar stands in for it. A primitive's results are row-major, so a
result with another memory order is recorded with its axes in memory order, and returned as a transposed view.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from _tritonops.caches import remember
from frontend._array.conversion import convert
from frontend._backends.triton.tensors import numpy_dtype, torch_dtype
from frontend._core.array import Array, node_of, wrap
from frontend._core.cell import Cell
from frontend._core.dtypes import BOOL, FLOAT64
from frontend._core.node import Node, apply, scalar
from frontend._core.primitive import OUTPUT, Call, Kind, Primitive, Reverse
from frontend._core.types import Shape, Type, array_type, tuple_type
from frontend._families.lookup import on_numpy
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.elementwise import as_gradient
from frontend._ir.views import inverse_permutation, permute
from frontend._plugins.statics import Static
from tritonops.runtime.declaring import Library, Operation


class _Static(Static):
    """The static arguments by name, and `given`, which tells the operands that are not None."""

    arguments: tuple[Any, ...]
    given: tuple[bool, ...]
    order: Shape | None  # of the results' axes in memory, unless they are row-major


class Recorder:
    """Records calls of an operation. `library_on` gives a device's `Library`, for the operation's rules."""

    def __init__(self, operation: Operation, library_on: Callable[[str], Library]) -> None:
        self._operation, self._library_on, self._count = operation, library_on, len(operation.operands)
        self._statics: dict[Any, _Static] = {}
        kinds = [operation.signature.parameters[name].annotation for name in operation.operands]
        on_gpu, on_cpu = self._form(kernels=True), self._form(kernels=False)
        self._primitive = Primitive(
            operation.name,
            Kind.CALL,
            self._type,
            numpy=lambda static, needed, *xs: on_numpy(functools.partial(on_cpu, static, needed), xs),
            torch=on_gpu,
            reverse=operation.gradient and Reverse(self._saves, self._gradients),
            forward=operation.tangents and self._tangents,
            batch=operation.batch and self._batch,
            overwrites=operation.written[0] if operation.written else None,
            numbers=[place for place, kind in enumerate(kinds) if kind is not torch.Tensor],
            foreign=True,
            is_declared=True,
            hidden=operation.hidden,
            reports=True,
            replayable=True,
            saved_parts=lambda static, traits: operation.saves,
        )

    def __call__(self, *args: Any) -> Any:
        results = self._record(hidden := self._operation.hidden, *args)
        return results[0] if hidden and len(results) == 1 else results

    def _record(self, hidden: int, *args: Any) -> Any:
        operation, count = self._operation, self._count
        key = tuple([x is not None for x in args[:count]]), args[count : count + len(operation.static)]
        static = self._statics.get(key) or remember(self._statics, key, self._static(*key))
        device = args[operation.lead].device
        operands = [x if type(x) is Array else self._as_array(x, device) for x in args[:count]]
        node = apply(self._primitive, tuple(map(node_of, operands)), static)
        if not node.type.parts:
            return _viewed(wrap(node), static.order)
        held = [Cell(part) for part in outputs_of(node)]  # hold every output before one can start a flush
        return tuple([_viewed(wrap(cell.node), static.order) for cell in held[: len(held) - hidden]])

    @staticmethod
    def _as_array(x: Any, device: str) -> Array:
        if x is None:
            return wrap(scalar(False, BOOL, device))
        return x if isinstance(x, Array) else convert(x, FLOAT64, device)

    def _static(self, given: tuple[bool, ...], arguments: tuple[Any, ...]) -> _Static:
        static = _Static(zip(self._operation.static, arguments), given=given)
        order = self._operation.order and self._operation.order(*arguments)
        static.arguments, static.given = arguments, given
        static.order = order if order and list(order) != sorted(order) else None
        return static

    def _arguments(self, static: _Static, operands: Sequence[Any], needed: Any = None) -> list[Any]:
        args = [x if is_given else None for x, is_given in zip(operands, static.given)]
        return [*args, *static.arguments, *([needed] if needed and self._operation.takes_needed else ())]

    def _type(self, static: _Static, *types: Type) -> Type:
        outlines = [torch.empty(x.shape, dtype=torch_dtype(x.dtype), device="meta") for x in types]
        made = self._operation.allocate(*self._arguments(static, outlines, _ALL_NEEDED))
        if made is None:
            return types[self._operation.written[0]]
        device = types[self._operation.lead].device

        def type_of(x: torch.Tensor) -> Type:
            return array_type(tuple(_stored(x, static.order).shape), numpy_dtype(x.dtype), device)

        return tuple_type(tuple(map(type_of, made))) if isinstance(made, tuple) else type_of(made)

    def _form(self, kernels: bool) -> Callable[..., Any]:
        def run(static: _Static, needed: tuple[bool, ...], *operands: Any) -> Any:
            made = self._operation.implementation(kernels)(*self._arguments(static, operands, needed))
            if static.order is None:
                return made
            return (
                tuple([_stored(x, static.order) for x in made])
                if type(made) is tuple
                else _stored(made, static.order)
            )

        return run

    def _saves(self, wanted: Sequence[bool]) -> list[int]:
        operation = self._operation
        # A forward rule may read any operand. One that is read only for its shape must be saved too.
        read = operation.read_for([True] * self._count if operation.tangents else wanted)
        return [*read, *map(operation.operands.index, operation.outlines), *[OUTPUT] * (0 in operation.saves)]

    def _by_rule(self, rule: Any, first: Any, call: Call, *wanted: Any) -> Any:
        static, lib = call.params, self._library_on(call.types[self._operation.lead].device)
        operands = self._arguments(static, _arrays(call.args, None))
        return rule(lib, first, _arrays(call.out, static.order), *wanted, *operands)

    def _gradients(self, g: Any, call: Call, wanted: Sequence[bool]) -> list[Node | None]:
        made = self._by_rule(self._operation.gradient, _arrays(g, call.params.order), call, tuple(wanted))
        return [
            as_gradient(node_of(x), type.dtype) if want and x is not None else None
            for x, type, want in zip([*made, *[None] * self._count], call.types, wanted)
        ]

    def _tangents(self, moved: Sequence[Any], call: Call) -> list[Node | None]:
        made, whole = (
            self._by_rule(self._operation.tangents, _arrays(moved, None), call),
            self._type(call.params, *call.types),
        )
        tangents = [*made, *[None] * len(whole.parts)] if whole.parts else [made]
        return [
            None if x is None else as_gradient(_in_order(node_of(x), call.params.order), type.dtype)
            for x, type in zip(tangents, whole.parts or (whole,))
        ]

    def _batch(self, static: _Static, operands: Sequence[Node], mapped: Sequence[bool]) -> Any:
        assert self._operation.batch is not None
        lib = self._library_on(operands[self._operation.lead].type.device)
        args = self._arguments(static, _arrays(operands, None), _ALL_NEEDED)
        made = self._operation.batch(lib, functools.partial(self._record, 0), tuple(mapped), *args)
        if made is None:
            return None
        order = static.order and (0, *[axis + 1 for axis in static.order])
        if isinstance(made, tuple):
            return [_in_order(node_of(x), order) for x in made]
        return _in_order(node_of(made), order)


_ALL_NEEDED = (True,) * 8


def _arrays(nodes: Any, order: Shape | None) -> Any:
    if nodes is None or isinstance(nodes, Node):
        return None if nodes is None else _viewed(wrap(nodes), order)
    arrays = [None if node is None else wrap(node) for node in nodes]
    return [x if x is None else _viewed(x, order) for x in arrays] if order else arrays


def _viewed(x: Array, order: Shape | None) -> Array:
    return x.transpose(inverse_permutation(order)) if order and x.ndim == len(order) else x


def _stored(x: Any, order: Shape | None) -> Any:
    return x.permute(order) if order and x is not None and x.ndim == len(order) else x


def _in_order(x: Node, order: Shape | None) -> Node:
    return permute(x, order) if order and len(x.shape) == len(order) else x
