"""Primitives that take a subgraph: the associative scan and the loop, and their gradients."""
