"""The CTC kernels."""
