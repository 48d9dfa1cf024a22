"""asv's results, as one number for each key."""

import ast
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple, TypeGuard

from asv.results import Results


class Key(NamedTuple):
    group: str  # the module and the class
    figure: str  # the method, without "track_"
    params: tuple[str, ...]  # the workload, the implementation, and for a ratio to a peer, that peer

    def __str__(self) -> str:
        return f"{self.group} {self.figure} ({', '.join(self.params)})"


Figures = dict[Key, float | None]  # NaN was skipped, and None failed


def is_measured(value: float | None) -> TypeGuard[float]:
    return value is not None and not math.isnan(value)


def figures_of(results: Results, names: Iterable[str] | None = None) -> Figures:
    figures: Figures = {}
    for name in results.get_all_result_keys() if names is None else names:
        group, _, method = name.rpartition(".")
        axes = results.get_result_params(name)
        for params, value in zip(itertools.product(*axes), results.get_result_value(name, axes)):
            figures[Key(group, method.removeprefix("track_"), tuple(map(_unquoted, params)))] = value
    return figures


def _unquoted(text: str) -> str:
    return str(ast.literal_eval(text)) if text[0] in "'\"" else text
