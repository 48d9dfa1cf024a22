"""Each op in plain torch, on any device, with the same arguments as in `tritonops`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tritonops._factored.api import ReferenceLayer
from tritonops._library.functions import declared, named_like
from tritonops._library.tensors import REFERENCE
from tritonops._ngram.model import NGramModel as NGramModel
from tritonops._search.phrases import BoostedPhrases as BoostedPhrases

if TYPE_CHECKING:
    from tritonops import *  # noqa: F403


def _on_the_reference(function: Callable[..., Any]) -> Callable[..., Any]:
    return named_like(function, lambda *args, **kwargs: function(REFERENCE, *args, **kwargs), __name__)


globals().update({name: _on_the_reference(function) for name, function in declared.items()})
globals()["FactoredLayer"] = ReferenceLayer
__all__ = sorted(["BoostedPhrases", "FactoredLayer", "NGramModel", *declared])


def __dir__() -> list[str]:
    return __all__
