"""Declare an op to torch from the annotations of a function."""

import json
from collections.abc import Collection, Iterable
from inspect import Parameter
from types import NoneType, UnionType
from typing import Any, get_args

import torch
from torch import Tensor

from tritonops.runtime.declaring import Needed
from tritonops.runtime.operands import Integers, Labels, Reals
from tritonops.runtime.shapes import PerAxis, Shape, Sizes

LIBRARY = torch.library.Library("tritonops", "DEF")
# A schema has no unions. Where a tensor or a number may stand, a second argument takes the number.
NUMBER = "_number"
NAMES = "_names"  # a schema has no mappings, so a second argument takes the keys

_TYPES: dict[Any, str] = {
    Tensor: "Tensor", Integers: "Tensor", Reals: "Tensor", int: "SymInt", float: "Scalar", bool: "bool",
    str: "str", PerAxis: "SymInt[]", Shape: "SymInt[]", torch.dtype: "ScalarType", list[Tensor]: "Tensor[]",
    tuple[Tensor, ...]: "Tensor[]", Labels: "Tensor", Needed: "bool[]", Sizes: "SymInt[]",
}  # fmt: skip


def is_kind(annotation: Any, kind: Any) -> bool:
    """Whether it is `kind`, optional or not."""
    return annotation in (kind, kind | None)


def define(name: str, parameters: Iterable[Parameter], returns: Any, mutates: Collection[str]) -> Any:
    """The new op, which has no implementation yet."""
    arguments: list[str] = []
    for parameter in parameters:
        if parameter.kind is Parameter.KEYWORD_ONLY and "*" not in arguments:
            arguments.append("*")
        kind = f"Tensor(a{len(arguments)}!)" if parameter.name in mutates else _type(parameter.annotation)
        arguments.append(f"{kind} {parameter.name}{_default(parameter.default, kind)}")
    if returns is None or isinstance(returns, UnionType) or returns in _TYPES:
        results = "()" if returns is None else _type(returns)
    else:
        results = f"({', '.join(map(_type, get_args(returns)))})"
    LIBRARY.define(f"{name}({', '.join(arguments)}) -> {results}", tags=(torch.Tag.needs_exact_strides,))
    name, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.tritonops, name), overload or "default")


def specialised(value: Any) -> Any:
    """A symbolic Scalar as the plain number that checks and kernels need. Each new value recompiles."""
    if isinstance(value, torch.SymFloat | torch.SymInt):
        return float(value) if isinstance(value, torch.SymFloat) else int(value)
    return value


def _type(annotation: Any) -> str:
    (name,) = (name for kind, name in _TYPES.items() if is_kind(annotation, kind))
    return f"{name}?" if NoneType in get_args(annotation) else name


def _default(value: Any, kind: str) -> str:
    if value is Parameter.empty:
        return ""
    if isinstance(value, str):
        return f"={json.dumps(value)}"
    return f"=[{value}]" if kind.endswith("[]") else f"={value}"
