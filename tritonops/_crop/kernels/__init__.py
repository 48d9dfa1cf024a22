"""The cropper's kernels. Weights are made in registers, and only the window is read."""
