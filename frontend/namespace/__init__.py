"""NumPy's promotion, broadcasting and signatures, composed from primitives."""
