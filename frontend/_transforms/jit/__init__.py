"""`jit`: record a function once, and replay it."""
