"""The pooling kernels. A tile has three axes: cells, places across a cell or a window, and channels."""
