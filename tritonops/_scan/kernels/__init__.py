"""The scan skeleton, and the kernels built on it."""
