"""Primitives that take a subgraph or a rule, their gradients, and the batching of a subgraph."""
