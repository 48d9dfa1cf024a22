"""The running product of complex numbers, from a scan of real ones."""

import math
from collections.abc import Sequence

from frontend._core.dtypes import FLOAT64, INT64
from frontend._core.node import Node
from frontend._core.views import detached
from frontend._ir.control.associative import associative_scan
from frontend._ir.elementwise import (
    absolute,
    cast,
    from_parts,
    imag,
    ldexp,
    less,
    log,
    magnitude,
    maximum,
    minimum,
    real,
    rint,
    where,
)
from frontend._ir.scans import CUMSUM, Direction, scan
from frontend._numpy.math.floats import FARTHEST_SHIFT


def complex_cumprod(z: Node, direction: Direction, *resets: Node) -> Node:
    if not z.type.size:
        return z

    def product(earlier: Sequence[Node], later: Sequence[Node]) -> list[Node]:
        (a, b, *started), (c, d, *starts) = earlier, later
        x, y = a * c - b * d, a * d + b * c
        return [where(starts[0], c, x), where(starts[0], d, y), started[0] | starts[0]] if resets else [x, y]

    def before(x: Node, first: int) -> Node:
        delayed = direction.delayed(x, first)
        return where(resets[0], first, delayed) if resets else delayed

    def scaled(parts: Sequence[Node], power: Node) -> list[Node]:
        return [ldexp(part, maximum(minimum(power, FARTHEST_SHIFT), -FARTHEST_SHIFT)) for part in parts]

    # Powers of two keep every running product near 1, so that no stretch of factors leaves the range.
    logs = log(cast(magnitude(detached(z, stops_gradient=True)), FLOAT64)) / math.log(2)
    logs = where(less(absolute(logs), math.inf), logs, 0)
    powers = cast(rint(scan(CUMSUM, direction._replace(exclusive=False), logs, *resets)), INT64)
    factors = [*scaled([real(z), imag(z)], before(powers, 0) - powers), *resets]
    products = associative_scan(product, factors, [direction.axis] * len(factors), direction.reverse)
    running = from_parts(*scaled(products[:2], powers))
    return before(running, 1) if direction.exclusive else running
