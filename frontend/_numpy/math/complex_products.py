"""The running product of complex numbers, kept in range by a scan of real ones."""

import math
from collections.abc import Sequence

from frontend._core.dtypes import FLOAT64, INT64
from frontend._core.node import Node
from frontend._core.views import detached, zeros
from frontend._ir.control.associative import associative_scan
from frontend._ir.elementwise import (
    absolute,
    absorbs,
    cast,
    equal,
    from_parts,
    imag,
    less,
    log,
    magnitude,
    real,
    rint,
    where,
)
from frontend._ir.scans import CUMMAX, CUMSUM, RECURRENCE, Direction, scan
from frontend._numpy.math.floats import saturating_ldexp


def complex_cumprod(z: Node, direction: Direction, *resets: Node) -> Node:
    if not z.type.size:
        return z

    def product(earlier: Sequence[Node], later: Sequence[Node]) -> list[Node]:
        (a, b), (c, d) = earlier, later
        return [a * c - b * d, a * d + b * c]

    def before(x: Node, first: int) -> Node:
        delayed = direction.delayed(x, first)
        return where(resets[0], first, delayed) if resets else delayed

    def scaled(parts: Sequence[Node], power: Node) -> list[Node]:
        return [saturating_ldexp(part, power) for part in parts]

    # Powers of two keep every running product near 1, so that no stretch of factors leaves the range.
    logs = log(cast(magnitude(detached(z, stops_gradient=True)), FLOAT64)) / math.log(2)
    logs = where(less(absolute(logs), math.inf), logs, 0)
    powers = cast(rint(scan(CUMSUM, direction._replace(exclusive=False), logs, *resets)), INT64)
    factors = scaled([real(z), imag(z)], before(powers, 0) - powers)
    if resets:
        products = _between_resets(from_parts(*factors), direction._replace(exclusive=False), *resets)
    else:
        products = associative_scan(product, factors, [direction.axis] * 2, direction.reverse)
    running = from_parts(*scaled(products, powers))
    return before(running, 1) if direction.exclusive else running


def _between_resets(z: Node, direction: Direction, resets: Node) -> list[Node]:
    """The real and imaginary parts of running products that restart at `resets`.

    It is a recurrence, as an associative scan that selects would let a gradient's NaN cross a reset.
    """
    starts = resets | direction.is_first(z)
    # A recurrence keeps a zero even times infinity, and a product does not.
    is_undefined = scan(CUMMAX, direction, equal(z, 0), resets) & absorbs(0, z)
    terms = where(starts, z, where(is_undefined, complex(math.nan, math.nan), zeros(z.type)))
    products = scan(RECURRENCE, direction, where(starts, 0, z), terms, resets)
    return [real(products), imag(products)]
