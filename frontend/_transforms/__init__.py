"""Transforms of a function, such as `grad`, `vmap`, `jit` and the loops; also `compute` and `config`."""
