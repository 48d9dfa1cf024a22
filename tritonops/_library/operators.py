"""Make a family's function public: it follows autocast, and `torch.compile` sees it as one op.

The op, `torch.ops.tritonops.<name>`, is the function itself. So the checks and the gradients are traced from
the code that runs eagerly, down to the launches, for which `engines` has ops. An eager call uses neither.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_compiling

from tritonops._library import autocast, schemas
from tritonops._library.schemas import is_kind
from tritonops.runtime.operands import Integers, Reals
from tritonops.runtime.shapes import PerAxis

_Function = TypeVar("_Function", bound=Callable[..., Any])
# A schema has no unions. Where a tensor or a number may stand, a second argument takes the number.
_NUMBER = "_number"
_GENERATOR = "rng"  # torch cannot put one in a graph


def public(
    function: _Function,
    rule: autocast.Rule | None = None,
    mutates: tuple[str, ...] = (),
    reverses: bool = False,
) -> _Function:
    """With `reverses`, the op's results come last first: `opcheck` cannot take integers before floats."""
    operator = _Operator(function, rule, mutates, reverses)
    follows_autocast = rule is not None

    def call(*args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return operator.traced(args, kwargs)
        if follows_autocast and _is_any_autocast_enabled():
            return operator.autocast(args, kwargs)
        return function(*args, **kwargs)

    # torch.compile limits its compilations for each code object, which all the ops would share.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    functools.update_wrapper(call, function).__module__ = "tritonops"
    return cast(_Function, call)


class _Operator:
    def __init__(
        self,
        function: Callable[..., Any],
        rule: autocast.Rule | None,
        mutates: tuple[str, ...],
        reverses: bool,
    ) -> None:
        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.name != _GENERATOR]

        def named(*kinds: Any) -> tuple[str, ...]:
            return tuple(p.name for p in parameters if any(is_kind(p.annotation, kind) for kind in kinds))

        self._function, self._rule, self._mutates = function, rule, mutates
        self._order = -1 if reverses else 1
        self._positional = tuple(p.name for p in parameters if p.kind is not Parameter.KEYWORD_ONLY)
        self._integers, self._reals, self._per_axis = named(Integers), named(Reals), named(PerAxis)
        self._scalars, self._either = named(float), named(Tensor | float)
        # A scale keeps its digits.
        self._operands = tuple(name for name in named(Tensor, Tensor | float) if name != "alpha")
        returns = signature.return_annotation
        self._returns_operand, self._returns_list = returns is Tensor and bool(mutates), returns is not Tensor
        results = None if self._returns_operand else list[Tensor] if self._returns_list else Tensor
        self._op = schemas.define(function.__name__, self._declared(parameters), results, mutates)
        schemas.LIBRARY.impl(function.__name__, self._implementation, "CompositeImplicitAutograd")

    def autocast(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = self._by_name(args, kwargs)
        if self._rule is not None:
            given = autocast.cast(self._rule, given, self._operands, self._mutates)
        return self._function(**given)

    def traced(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the op. Dynamo reads this code, so it stays plain."""
        if kwargs.get(_GENERATOR) is not None:
            return torch.compiler.disable(self.autocast)(args, kwargs)
        given: dict[str, Any] = {}
        arguments = self._by_name(args, kwargs)
        for name, value in arguments.items():
            if name == _GENERATOR:
                continue
            if value is None or isinstance(value, Tensor):
                given[name] = value
            elif name in self._either:
                given[name], given[name + _NUMBER] = None, value
            elif name in self._integers or name in self._reals:
                data, dtype = arguments[self._operands[0]], torch.float64 if name in self._reals else None
                # `as_tensor` would fix each entry of a list, and compile again for the next batch.
                convert = torch.tensor if isinstance(value, (tuple, list, int)) else torch.as_tensor
                given[name] = convert(value, dtype=dtype, device=data.device)
            elif name in self._per_axis:
                given[name] = list(value) if isinstance(value, (tuple, list)) else [value]
            else:
                given[name] = value
        results = self._op(**given)
        if self._returns_list:
            return results[0] if len(results) == 1 else tuple(results[:: self._order])
        return given[self._mutates[0]] if self._returns_operand else results

    def _implementation(self, *args: Any, **kwargs: Any) -> Any:
        given = {name: value for name, value in self._by_name(args, kwargs).items() if value is not None}
        given |= {name: given.pop(name + _NUMBER) for name in self._either if name + _NUMBER in given}
        given |= {
            name: schemas.specialised(given[name]) for name in self._scalars + self._either if name in given
        }
        results = self.autocast((), given)
        if self._returns_list:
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
            yield parameter
        for name in self._either:
            yield Parameter(name + _NUMBER, Parameter.KEYWORD_ONLY, annotation=float | None, default=None)
