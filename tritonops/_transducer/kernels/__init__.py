"""The transducer's kernels, in the order of a call: scores, recursion, shares, gradient."""
