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
from frontend._ir.views import full
from frontend._numpy.math.floats import FARTHEST_SHIFT


def complex_cumprod(z: Node, direction: Direction) -> Node:
    if not z.type.size:
        return z

    def product(earlier: Sequence[Node], later: Sequence[Node]) -> list[Node]:
        (a, b), (c, d) = earlier, later
        return [a * c - b * d, a * d + b * c]

    def scaled(parts: Sequence[Node], power: Node) -> list[Node]:
        return [ldexp(part, maximum(minimum(power, FARTHEST_SHIFT), -FARTHEST_SHIFT)) for part in parts]

    # Powers of two keep every running product near 1, so that no stretch of factors leaves the range.
    logs = log(cast(magnitude(detached(z, stops_gradient=True)), FLOAT64)) / math.log(2)
    logs = where(less(absolute(logs), math.inf), logs, 0)
    powers = cast(rint(scan(CUMSUM, direction._replace(exclusive=False), logs)), INT64)
    before = direction.joined(full(direction.part(powers, 0, 1).type, 0), direction.without_last(powers))
    factors = scaled([real(z), imag(z)], before - powers)
    running = from_parts(
        *scaled(associative_scan(product, factors, [direction.axis] * 2, direction.reverse), powers)
    )
    if not direction.exclusive:
        return running
    return direction.joined(full(direction.part(z, 0, 1).type, 1), direction.without_last(running))
