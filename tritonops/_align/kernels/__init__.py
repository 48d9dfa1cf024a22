"""The alignment kernels."""
