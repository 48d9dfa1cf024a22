"""Time your own kernels under asv, beside the memory floor and other libraries."""

from frontend.benchmark._suite import Benchmark, require

__all__ = ["Benchmark", "require"]
