"""The selective scan's kernels: one for each direction, and two that join the segments of a sequence."""
