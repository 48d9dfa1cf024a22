"""NumPy's functions, by NumPy's own categories."""
