"""Make a family's function public: it follows autocast, and `torch.compile` sees it as one op.

The op, `torch.ops.tritonops.<name>`, is the function itself. So the checks and the gradients are traced from
the code that runs eagerly, down to its operations, which are ops too. An eager call uses neither.
"""

import inspect
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_compiling

from tritonops._library import autocast, schemas
from tritonops._library.schemas import NAMES, NUMBER, is_kind
from tritonops._library.tensors import KERNELS
from tritonops.runtime.declaring import Library
from tritonops.runtime.faults import raise_reported
from tritonops.runtime.operands import Integers, Labels, Reals, Weights, padded
from tritonops.runtime.shapes import PerAxis, Sizes
from tritonops.runtime.tracing import hidden_from_dynamo, is_transformed

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Every public function by name, undecorated: it still takes a `Library` first.
declared: dict[str, Callable[..., Any]] = {}


def public(
    rule: autocast.Rule | None = None,
    mutates: tuple[str, ...] = (),
    opaque: tuple[str, ...] = (),
    reverses: bool = False,
    adds: str = "",
) -> Callable[[Callable[Concatenate[Library, _Arguments], _Result]], Callable[_Arguments, _Result]]:
    """Decorate a function whose first argument is a `Library`. The result runs it on tensors.

    rule: how autocast changes its operands. With none they keep their dtype.
    mutates: the operands that it overwrites.
    opaque: keyword arguments that torch cannot put in a graph. A call that gives one ends the graph.
    reverses: the op's results come last first, as `opcheck` cannot take integers before floats.
    adds: a flag that adds results to the one tensor. Only an overload of the op, named for it, takes it.
    """

    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        declared[function.__name__] = function
        operator = _Operator(function, rule, mutates, opaque, reverses, adds)
        follows_autocast = rule is not None

        def call(*args: Any, **kwargs: Any) -> Any:
            if is_compiling():
                return operator.traced(args, kwargs)
            raise_reported()
            if is_transformed():
                return hidden_from_dynamo(operator.autocast)(args, kwargs)
            if follows_autocast and _is_any_autocast_enabled():
                return operator.autocast(args, kwargs)
            return function(KERNELS, *args, **kwargs)

        # torch.compile limits its compilations for each code object, which all the ops would share.
        call.__code__ = call.__code__.replace(co_name=function.__name__)
        return named_like(function, call, "tritonops")

    return declare


def named_like(function: Callable[..., Any], call: Any, module: str) -> Callable[..., Any]:
    """Give `call` the name, help and signature of a declared function, as a member of `module`."""
    call.__name__ = call.__qualname__ = function.__name__
    call.__module__, call.__doc__, call.__signature__ = module, function.__doc__, _signature(function)
    call.__annotations__ = {name: kind for name, kind in function.__annotations__.items() if name != "lib"}
    return call


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    signature = inspect.signature(function)
    return signature.replace(parameters=list(signature.parameters.values())[1:])


class _Operator:
    def __init__(
        self,
        function: Callable[..., Any],
        rule: autocast.Rule | None,
        mutates: tuple[str, ...],
        opaque: tuple[str, ...],
        reverses: bool,
        adds: str,
    ) -> None:
        signature = _signature(function)
        parameters = [p for p in signature.parameters.values() if p.name not in opaque]

        def named(*kinds: Any) -> tuple[str, ...]:
            return tuple(p.name for p in parameters if any(is_kind(p.annotation, kind) for kind in kinds))

        self._function, self._rule, self._mutates, self._opaque = function, rule, mutates, opaque
        self._order, self._adds = -1 if reverses else 1, adds
        self._positional = tuple(p.name for p in parameters if p.kind is not Parameter.KEYWORD_ONLY)
        self._integers, self._labels = named(Integers, Labels), named(Labels)
        self._reals, self._per_axis, self._sizes = named(Reals), named(PerAxis, Sizes), named(Sizes)
        self._scalars, self._either = named(float), named(Tensor | float)
        self._weights = named(Weights)
        # Autocast leaves `alpha` alone, so that a scale keeps its precision.
        self._operands = tuple(name for name in named(Tensor, Tensor | float, Weights) if name != "alpha")
        returns = Tensor if adds else signature.return_annotation
        self._returns_operand, self._returns_list = returns is Tensor and bool(mutates), returns is not Tensor
        self._record = returns if hasattr(returns, "_fields") else None
        results = None if self._returns_operand else list[Tensor] if self._returns_list else Tensor
        self._op = self._defined(function.__name__, [p for p in parameters if p.name != adds], results)
        if adds:
            flagged = [p.replace(default=p.empty) if p.name == adds else p for p in parameters]
            self._overload = self._defined(f"{function.__name__}.{adds}", flagged, list[Tensor])

    def _defined(self, name: str, parameters: list[Parameter], results: Any) -> Any:
        op = schemas.define(name, self._declared(parameters), results, self._mutates)
        schemas.LIBRARY.impl(name, self._implementation, "CompositeImplicitAutograd")
        return op

    def autocast(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = self._by_name(args, kwargs)
        if self._rule is not None:
            given = autocast.cast(self._rule, given, self._operands, self._mutates)
        return self._function(KERNELS, **given)

    def traced(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the registered op. Dynamo traces this method, so it uses only simple Python."""
        if is_transformed() or [name for name in self._opaque if kwargs.get(name) is not None]:
            return torch.compiler.disable(self.autocast)(args, kwargs)
        given: dict[str, Any] = {}
        arguments = self._by_name(args, kwargs)
        for name, value in arguments.items():
            if name in self._opaque:
                continue
            if value is None or isinstance(value, Tensor):
                given[name] = value
            elif name in self._either:
                given[name], given[name + NUMBER] = None, value
            elif name in self._integers or name in self._reals:
                data, dtype = arguments[self._operands[0]], torch.float64 if name in self._reals else None
                value = padded(value) if name in self._labels else value
                # `as_tensor` would specialise on a list's values, and recompile for the next batch.
                convert = torch.tensor if isinstance(value, (tuple, list, int)) else torch.as_tensor
                given[name] = convert(value, dtype=dtype, device=data.device)
            elif name in self._weights:
                given[name], given[name + NAMES] = list(value.values()), " ".join(value.keys())
            elif name in self._sizes and isinstance(value, (tuple, list)) and len(value) > 1:
                own = arguments[self._operands[0]].shape[-len(value) :]
                given[name] = [own[axis] if size is None else size for axis, size in enumerate(value)]
            elif name in self._per_axis:
                given[name] = list(value) if isinstance(value, (tuple, list)) else [value]
            else:
                given[name] = value
        if given.pop(self._adds, False):
            return tuple(self._overload(**given, **{self._adds: True}))
        results = self._op(**given)
        if self._record is not None:
            return self._record(*results[:: self._order])
        if self._returns_list:
            return results[0] if len(results) == 1 else tuple(results[:: self._order])
        return given[self._mutates[0]] if self._returns_operand else results

    def _implementation(self, *args: Any, **kwargs: Any) -> Any:
        given = {name: value for name, value in self._by_name(args, kwargs).items() if value is not None}
        given |= {name: given.pop(name + NUMBER) for name in self._either if name + NUMBER in given}
        given |= {name: dict(zip(given.pop(name + NAMES).split(), given[name])) for name in self._weights}
        given |= {
            name: schemas.specialised(given[name]) for name in self._scalars + self._either if name in given
        }
        results = self.autocast((), given)
        if self._returns_list or self._adds in given:
            return [results] if isinstance(results, Tensor) else list(results[:: self._order])
        return None if self._returns_operand else results

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        op, most = self._function.__name__, len(self._positional)
        if len(args) > most:
            raise TypeError(f"{op}: takes at most {most} positional arguments, got {len(args)}")
        given = dict(zip(self._positional, args))
        for name in kwargs:
            if name in given:
                raise TypeError(f"{op}: got two values for {name}")
        return {**given, **kwargs}

    def _declared(self, parameters: list[Parameter]) -> Iterator[Parameter]:
        for parameter in parameters:
            if parameter.name in self._either:
                default = Parameter.empty if parameter.default is Parameter.empty else None
                parameter = parameter.replace(annotation=Tensor | None, default=default)
            yield parameter.replace(annotation=list[Tensor]) if parameter.name in self._weights else parameter
        for name in self._weights:
            yield Parameter(name + NAMES, Parameter.KEYWORD_ONLY, annotation=str)
        for name in self._either:
            yield Parameter(name + NUMBER, Parameter.KEYWORD_ONLY, annotation=float | None, default=None)
