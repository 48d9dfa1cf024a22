"""A two-level softmax: a class, and then one of its outputs."""
