"""Primitives that take a program or a rule, their gradients, and the batching of a program."""
