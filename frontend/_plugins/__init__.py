"""`primitive` and `rewrite`, and the care that users' plugins need."""
