"""The kernels of the beam search: one pass over all frames, then one program for each sequence."""
