"""The part of `numpy.lib` that works on arrays."""

from frontend.lib import stride_tricks

__all__ = ["stride_tricks"]
