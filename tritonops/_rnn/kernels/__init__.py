"""The recurrent kernels, and the skeleton that they share with `gru`."""
