"""Block-sparse kernels.

A pair is one example with one of its input and one of its output indices, numbered in that order: one
product with one block. A block's key is its row-major number in the grid. A pair with a bad index gets the
key after the last. All operands but the blocks are dense.
"""
