"""The tables of NumPy's ziggurats, which follow from the layers' widths."""

import functools

import numpy as np
import torch

from tritonops.runtime import devices

_LAYERS = 256
# In a 64-bit word: the bit offset of the layer, that of the position within it, and the position's width.
_FIELDS = {"normal": (0, 9, 52), "exponential": (3, 11, 53)}
METHODS = tuple(_FIELDS)


def _edges(method: str) -> np.ndarray:
    """The layers' widths, read from NumPy by feeding it a word that is one step into each layer."""
    bits, (layer_at, steps_at, digits) = np.random.PCG64(0), _FIELDS[method]
    draw, state, widths = getattr(np.random.Generator(bits), f"standard_{method}"), bits.state, []
    for layer in range(_LAYERS):
        state["state"] = {"state": 0, "inc": layer << layer_at | 1 << steps_at}  # the next word is `inc`
        bits.state = state
        widths.append(draw())
    return np.array(widths) * 2.0**digits


@functools.cache
def tables(method: str, dtype: torch.dtype, device: torch.device) -> tuple[torch.Tensor, ...]:
    """The ziggurat's table, and its coarse bounds.

    The table has the layers' bounds, widths and heights, then the tail's start and its reciprocal. The coarse
    bounds are a little lower, and are compared with the leading 32 bits of a position.
    """
    edges, steps = _edges(method), 2.0 ** (_FIELDS[method][2] if dtype == torch.float64 else 23)
    bounds = np.rint(np.concatenate([[edges[-1] / edges[0], 0], edges[1:-1] / edges[2:]]) * steps)
    heights = np.exp(-0.5 * edges * edges if method == "normal" else -edges)
    heights[0] = 1
    shape = np.concatenate([edges / steps, heights])
    if (method, dtype) == ("exponential", torch.float32):  # NumPy has these to nine digits
        shape = np.array([float(f"{number:.8e}") for number in shape])
    values = np.concatenate([bounds, shape, [edges[-1], 1 / edges[-1]]])
    coarse = (bounds - 8) // 2**32 if dtype == torch.float64 else bounds
    both = values.astype(f"f{dtype.itemsize}"), coarse.astype(np.int32)
    return tuple(devices.upload(torch.from_numpy(table), device) for table in both)
