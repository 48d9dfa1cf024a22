"""Dense matrix-vector and outer products."""
