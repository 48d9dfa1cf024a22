"""Each op in plain torch, with the same arguments as its kernel. They run on any device."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tritonops._factored.api import ReferenceLayer
from tritonops._library.functions import declared, named_like
from tritonops._library.tensors import REFERENCE

if TYPE_CHECKING:
    from tritonops import *  # noqa: F403


def _on_the_reference(function: Callable[..., Any]) -> Callable[..., Any]:
    return named_like(function, lambda *args, **kwargs: function(REFERENCE, *args, **kwargs), __name__)


globals().update({name: _on_the_reference(function) for name, function in declared.items()})
globals()["FactoredLayer"] = ReferenceLayer
__all__ = sorted(["FactoredLayer", *declared])


def __dir__() -> list[str]:
    return __all__
