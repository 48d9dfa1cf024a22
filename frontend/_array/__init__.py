"""The Array handle: a mutable cell and a view of it."""
