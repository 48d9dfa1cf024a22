"""`einsum`: operands are contracted in pairs, each by one matrix product or one fused sum."""

import functools
import math
import operator
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend._array.conversion import convert_all
from frontend._core.array import Array
from frontend._core.dtypes import as_dtype
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_order, deliver
from frontend._numpy.calls.axes import as_scalar
from frontend._numpy.calls.remembering import remembering
from frontend._numpy.manipulation.strided import reindexed

__all__ = ["einsum", "einsum_path"]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    array: Array
    labels: str  # one for each axis, and none twice


def _as_text(sublist: Sequence[Any]) -> str:
    if not all(item is Ellipsis or 0 <= operator.index(item) < len(_LETTERS) for item in sublist):
        raise ValueError(f"einsum: subscripts must lie in 0 to {len(_LETTERS) - 1}, got {sublist}")
    return "".join("..." if item is Ellipsis else _LETTERS[item] for item in sublist)


def _split(operands: Sequence[Any]) -> tuple[str, list[Array]]:
    if len(operands) < 2:
        raise ValueError("einsum: needs subscripts and at least one operand")
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), convert_all(*operands[1:])
    count = len(operands) // 2 * 2
    output = f"->{_as_text(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(_as_text, operands[1:count:2])) + output, convert_all(*operands[:count:2])


@functools.lru_cache(1024)
def _parsed(
    text: str, shapes: tuple[tuple[int, ...], ...], may_sum_dots: bool
) -> tuple[list[str], str, dict[str, int]]:
    """The labels of each operand and of the result, with the dots spelt out; and each label's size."""
    left, arrow, right = text.partition("->")
    parts = left.split(",")
    if len(parts) != len(shapes):
        raise ValueError(f"einsum: {text!r} has subscripts for {len(parts)} operands, but got {len(shapes)}")
    if any(set(part.replace("...", "", 1)) - set(_LETTERS) for part in (*parts, right)):
        raise ValueError(f"einsum: subscripts must be letters, with at most one '...' each, got {text!r}")
    spare = [len(shape) - len(part.replace("...", "")) for part, shape in zip(parts, shapes)]
    if any(count < 0 or (count and "..." not in part) for part, count in zip(parts, spare)):
        raise ValueError(f"einsum: {text!r} does not fit the shapes {' '.join(map(str, shapes))}")
    dots = "".join(letter for letter in _LETTERS if letter not in text)[: max(spare)]
    inputs = [part.replace("...", dots[len(dots) - count :]) for part, count in zip(parts, spare)]
    once = "".join(sorted(letter for letter in set(left) - set(".,") if left.count(letter) == 1))
    output = right.replace("...", dots) if arrow else dots + once
    sizes: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes):
        for label, size in zip(labels, shape):
            if size != shape[labels.index(label)] or 1 != size != sizes.get(label, 1) != 1:
                raise ValueError(f"einsum: {text!r} does not fit the shapes {' '.join(map(str, shapes))}")
            sizes[label] = sizes.get(label, 1) if size == 1 else size
    if len(set(output)) < len(output) or not set("" if may_sum_dots else dots) <= set(output) <= set(sizes):
        raise ValueError(
            f"einsum: the output of {text!r} must name axes of the operands, once, and keep '...'"
        )
    return inputs, output, sizes


def _stand_ins(shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    return [np.broadcast_to(0.0, shape) for shape in shapes]


@functools.lru_cache(1024)
def _path(inputs: tuple[str, ...], output: str, shapes: tuple[tuple[int, ...], ...], search: str) -> Any:
    path, _ = np.einsum_path(f"{','.join(inputs)}->{output}", *_stand_ins(shapes), optimize=(search, 2**62))
    return path[1:]


def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    text, arrays = _split(operands)
    return np.einsum_path(text, *_stand_ins([a.shape for a in arrays]), optimize=optimize)


def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: str = "safe",
    optimize: Any = False,
) -> Array:
    """A good order of contraction is always sought. `optimize` may ask for "optimal", or give a path."""
    text, arrays = _split(operands)
    inputs, output, sizes = _parsed(text, tuple(a.shape for a in arrays), bool(optimize))
    dtype = xp.result_type(*arrays, *[out] * (out is not None)) if dtype is None else as_dtype(dtype)
    terms = [
        _term(a if a.dtype == dtype else a.astype(dtype, casting=casting), labels, sizes)
        for a, labels in zip(arrays, inputs)
    ]
    if isinstance(optimize, list) and optimize[:1] == ["einsum_path"]:
        path = optimize[1:]
    elif len(terms) > 2 and all(sizes.values()):
        given = tuple(term.labels for term in terms), output, tuple(term.array.shape for term in terms)
        path = _path(*given, "optimal" if optimize == "optimal" else "greedy")
    else:
        path = []
    for places in [*path, None]:
        group = [terms.pop(i) for i in sorted(range(len(terms)) if places is None else places, reverse=True)]
        total = group.pop()
        while group:
            other = group.pop()
            total = _contracted(total, other, output + "".join(term.labels for term in (*terms, *group)))
        terms.append(total)
    value = _arranged(_summed(terms[0], output), output)
    order = as_order("einsum", order) or "K"
    return deliver(
        "einsum", as_scalar(value if order == "K" else xp.asarray(value, order=order)), out, casting=casting
    )


def _term(a: Array, labels: str, sizes: dict[str, int]) -> _Term:
    """Repeated labels take a diagonal. An axis that would be broadcast is dropped."""
    kept = "".join(dict.fromkeys(label for label, size in zip(labels, a.shape) if size == sizes[label]))
    if kept != labels:
        sources = [[kept.index(label)] if label in kept else [] for label in labels]
        a = reindexed(a, [sizes[label] for label in kept], sources, writeable=True)
    return _Term(a, kept)


def _summed(term: _Term, needed: str) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in needed)
    labels = "".join(label for label in term.labels if label in needed)
    return _Term(term.array.sum(axes, term.array.dtype), labels) if axes else term


def _arranged(term: _Term, labels: str) -> Array:
    """The term's array with its axes in the order of `labels`, and a unit axis for each that it lacks."""
    moved = term.array.transpose([term.labels.index(label) for label in labels if label in term.labels])
    missing = [place for place, label in enumerate(labels) if label not in term.labels]
    return xp.expand_dims(moved, missing) if missing else moved


def _contracted(a: _Term, b: _Term, needed: str) -> _Term:
    a, b = _summed(a, needed + b.labels), _summed(b, needed + a.labels)
    sizes = dict(zip(a.labels + b.labels, a.array.shape + b.array.shape))
    batch, inner = (
        "".join(x for x in a.labels if x in b.labels and (x in needed) == keeps) for keeps in (True, False)
    )
    left, right = ("".join(x for x in one.labels if x not in other.labels) for one, other in ((a, b), (b, a)))
    B, M, K, N = (math.prod(sizes[label] for label in group) for group in (batch, left, inner, right))
    if K == 1 or (B > 1 and 1 in (M, N) and (a.array.device != "cpu" or M == N)):
        labels = "".join(
            dict.fromkeys(a.labels + b.labels if a.array.size >= b.array.size else b.labels + a.labels)
        )
        return _summed(_Term(_arranged(a, labels) * _arranged(b, labels), labels), needed)
    groups = batch, left, inner, right
    return _Term(_product(a.array, b.array, labels=(a.labels, b.labels), groups=groups), batch + left + right)


@remembering
def _product(a: Array, b: Array, *, labels: tuple[str, str], groups: tuple[str, str, str, str]) -> Array:
    (batch, left, inner, right), sizes = groups, dict(zip("".join(labels), a.shape + b.shape))
    B, M, K, N = (math.prod(sizes[label] for label in group) for group in groups)
    stack = (B,) * (B != 1)
    first = _arranged(_Term(a, labels[0]), batch + left + inner).reshape(*stack, M, K)
    second = _arranged(_Term(b, labels[1]), batch + inner + right).reshape(*stack, K, N)
    return (first @ second).reshape([sizes[label] for label in batch + left + right])
