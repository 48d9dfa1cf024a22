"""Comparisons and extrema in NumPy's order of complex numbers: by real part, then by imaginary part."""

from collections.abc import Callable

from frontend._core.node import Node
from frontend._ir import elementwise as ops


def has_nan(x: Node) -> Node:
    return ops.not_equal(x, x)


def _ordered(last: Callable[[Node, Node], Node]) -> Callable[[Node, Node], Node]:
    def compare(x: Node, y: Node) -> Node:
        if not ops.is_complex(x):
            return last(x, y)
        first = ops.less(ops.real(x), ops.real(y)) & ~has_nan(x) & ~has_nan(y)
        return first | (ops.equal(ops.real(x), ops.real(y)) & last(ops.imag(x), ops.imag(y)))

    return compare


less, less_equal = _ordered(ops.less), _ordered(ops.less_equal)


def _extremum(of_reals: ops.Elementwise, is_largest: bool, keeps_nan: bool) -> Callable[[Node, Node], Node]:
    def choose(x: Node, y: Node) -> Node:
        if not ops.is_complex(y):
            return of_reals(x, y)
        wins = less_equal(y, x) if is_largest else less_equal(x, y)
        return ops.where(wins | has_nan(x if keeps_nan else y), x, y)

    return choose


maximum, minimum = _extremum(ops.maximum, True, True), _extremum(ops.minimum, False, True)
fmax, fmin = _extremum(ops.fmax, True, False), _extremum(ops.fmin, False, False)
