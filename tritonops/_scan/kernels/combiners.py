"""The built-in kinds of scan: how values become a state, how states combine, and what a state stands for."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tritonops._scan.kernels import scaled
from tritonops._scan.kernels.parts import chain, working
from tritonops._scan.kinds import LARGEST_GROWTH
from tritonops.runtime.device_functions import same, select

GROWTH = tl.constexpr(LARGEST_GROWTH)


@triton.jit
def gap(x, y):
    return tl.where(x == y, 0.0, x - y)  # equal infinities have no difference


@triton.jit
def _weight(x):
    """exp(x) for x <= 0. Dropping subnormal weights saves a third of a combiner's instructions."""
    if x.dtype == tl.float32:
        return libdevice.fast_expf(x)
    else:
        return tl.exp(x)


@triton.jit
def _add(earlier, later):
    return (earlier + later,)


@triton.jit
def _multiply(earlier, later):
    return (earlier * later,)


@triton.jit
def _maximum(earlier, later):
    return (tl.maximum(earlier, later, tl.PropagateNan.ALL),)


@triton.jit
def _minimum(earlier, later):
    return (tl.minimum(earlier, later, tl.PropagateNan.ALL),)


@triton.jit
def _multiply_duals(p, p_power, d, d_power, later_p, later_p_power, later_d, later_d_power):
    """A state is a product and its derivative, both scaled. A zero derivative stays zero."""
    first = scaled.multiply(d, d_power, tl.where(d == 0, 1.0, later_p), later_p_power)
    second = scaled.multiply(later_d, later_d_power, tl.where(later_d == 0, 1.0, p), p_power)
    return scaled.multiply(p, p_power, later_p, later_p_power) + scaled.add(*(first + second))


@triton.jit
def _add_exponentials(peak, excess, later_peak, later_excess):
    """A state stands for exp(peak) * (1 + excess). One exponential, and no rounding at the peak's size."""
    rises = later_peak > peak
    weight = _weight(tl.abs(gap(peak, later_peak)) * -1.0)
    lower = tl.where(rises, excess, later_excess)
    return tl.where(rises, later_peak, peak), tl.where(rises, later_excess, excess) + weight * (1 + lower)


@triton.jit
def _compose_integers(a, b, later_a, later_b):
    return a * later_a, b * later_a + later_b


@triton.jit
def _compose(a, growth, b, later_a, later_growth, later_b):
    """A state is the map h -> a h + b, and the largest product of its last few coefficients."""
    growth = tl.maximum(growth * tl.abs(later_a), later_growth, tl.PropagateNan.ALL)
    return a * later_a, growth, b * later_a + later_b


@triton.jit
def _compose_complex(p, q, growth, u, v, later_p, later_q, later_growth, later_u, later_v):
    """As `_compose`, with a = p + qi and b = u + vi. The growth is kept squared, which spares a root."""
    growth = tl.maximum(growth * (later_p * later_p + later_q * later_q), later_growth, tl.PropagateNan.ALL)
    a = p * later_p - q * later_q, p * later_q + q * later_p
    return a + (growth, u * later_p + later_u - v * later_q, v * later_p + later_v + u * later_q)


@triton.jit
def _add_in_segment(key, total, later_key, later_total):
    return later_key, tl.where(same(key, later_key), total + later_total, later_total)


@triton.jit
def _add_decayed(level, total, later_level, later_total):
    """Sum terms weighted by exp(later level - own level). Levels fall, and roundings do not compound."""
    return later_level, chain(total, _weight(gap(later_level, level))) + later_total


@triton.jit
def _with_resets(combine: tl.constexpr, earlier, flag, later, later_flag):
    """Segmented `combine`: if `later` has a reset, it takes nothing from `earlier`, not even a NaN."""
    return select(later_flag != 0, later, combine(*(earlier + later))) + (flag | later_flag,)


# Triton's scan calls a combiner with each value by itself, and has neither closures nor `*args`.
@triton.jit
def _add_with_resets(x, flag, x2, flag2):
    return _with_resets(_add, (x,), flag, (x2,), flag2)


@triton.jit
def _multiply_with_resets(x, flag, x2, flag2):
    return _with_resets(_multiply, (x,), flag, (x2,), flag2)


@triton.jit
def _maximum_with_resets(x, flag, x2, flag2):
    return _with_resets(_maximum, (x,), flag, (x2,), flag2)


@triton.jit
def _minimum_with_resets(x, flag, x2, flag2):
    return _with_resets(_minimum, (x,), flag, (x2,), flag2)


@triton.jit
def _multiply_scaled_with_resets(x, y, flag, x2, y2, flag2):
    return _with_resets(scaled.multiply, (x, y), flag, (x2, y2), flag2)


@triton.jit
def _multiply_duals_with_resets(p, q, u, v, flag, p2, q2, u2, v2, flag2):
    return _with_resets(_multiply_duals, (p, q, u, v), flag, (p2, q2, u2, v2), flag2)


@triton.jit
def _add_exponentials_with_resets(x, y, flag, x2, y2, flag2):
    return _with_resets(_add_exponentials, (x, y), flag, (x2, y2), flag2)


@triton.jit
def _compose_integers_with_resets(x, y, flag, x2, y2, flag2):
    return _with_resets(_compose_integers, (x, y), flag, (x2, y2), flag2)


@triton.jit
def _compose_with_resets(a, g, b, flag, a2, g2, b2, flag2):
    return _with_resets(_compose, (a, g, b), flag, (a2, g2, b2), flag2)


@triton.jit
def _compose_complex_with_resets(p, q, g, u, v, flag, p2, q2, g2, u2, v2, flag2):
    return _with_resets(_compose_complex, (p, q, g, u, v), flag, (p2, q2, g2, u2, v2), flag2)


@triton.jit
def _add_in_segment_with_resets(x, y, flag, x2, y2, flag2):
    return _with_resets(_add_in_segment, (x, y), flag, (x2, y2), flag2)


@triton.jit
def _add_decayed_with_resets(x, y, flag, x2, y2, flag2):
    return _with_resets(_add_decayed, (x, y), flag, (x2, y2), flag2)


@triton.constexpr_function
def combiner(kind, parts, has_resets):
    composers = (
        (_compose, _compose_with_resets) if parts == 1 else (_compose_complex, _compose_complex_with_resets)
    )
    return {
        "sum": (_add, _add_with_resets),
        "integer_prod": (_multiply, _multiply_with_resets),
        "prod": (scaled.multiply, _multiply_scaled_with_resets),
        "product_tangent": (_multiply_duals, _multiply_duals_with_resets),
        "max": (_maximum, _maximum_with_resets),
        "min": (_minimum, _minimum_with_resets),
        "logsumexp": (_add_exponentials, _add_exponentials_with_resets),
        "integer_recurrence": (_compose_integers, _compose_integers_with_resets),
        "recurrence": composers,
        "adjoint": composers,
        "segmented_sum": (_add_in_segment, _add_in_segment_with_resets),
        "decayed_sum": (_add_decayed, _add_decayed_with_resets),
    }[kind][has_resets]


@triton.jit
def begin(values, KIND: tl.constexpr):
    """The state of one step. Complex values come as their parts."""
    if KIND == "prod":
        return scaled.split(values[0])
    elif KIND == "product_tangent":
        return scaled.split(values[0]) + scaled.split(values[1])
    elif KIND == "logsumexp":
        return values[0], tl.where(values[0] != values[0], values[0], 0.0)
    elif (KIND == "recurrence" or KIND == "adjoint") and len(values) == 2:
        return values[0], tl.abs(values[0]), values[1]
    elif KIND == "recurrence" or KIND == "adjoint":
        p, q, u, v = values
        return p, q, p * p + (q * q + 2.0**-60), u, v  # a square that vanished would pass for a zero
    else:
        return values


@triton.jit
def affine_map(state):
    """A recurrence's a, growth and b, with a and b in parts. A squared growth is scaled to the same limit."""
    if len(state) < 5:
        return (state[0],), state[1], (state[2],)
    else:
        return (state[0], state[1]), state[2] * (1 / GROWTH), (state[3], state[4])


@triton.jit
def end(state, KIND: tl.constexpr):
    """The real result that a state stands for."""
    if KIND == "prod":
        return scaled.join(state[0], state[1])
    elif KIND == "product_tangent":
        return scaled.join(state[2], state[3])
    elif KIND == "logsumexp":
        return state[0] + libdevice.log1p(state[1])
    elif KIND == "recurrence" or KIND == "adjoint":
        return state[2]
    elif KIND == "integer_recurrence" or KIND == "segmented_sum" or KIND == "decayed_sum":
        return state[1]
    else:
        return state[0]


@triton.jit
def scale_of(state, rounded):
    """sum(exp(x - result)), for a logsumexp's result as it was `rounded`."""
    return (1 + state[1]) * tl.exp(gap(state[0], working(rounded)))
