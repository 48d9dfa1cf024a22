"""Immutable nodes, interned types and the primitives."""
