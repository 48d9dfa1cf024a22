"""NumPy's random streams, drawn by kernels."""
