"""Read-only views with any strides."""

from frontend._numpy.manipulation.strided import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]
