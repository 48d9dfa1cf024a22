"""Triton source: the functions that generated kernels call, and the backend's hand-written kernels."""
