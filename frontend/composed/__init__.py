"""The rest of NumPy's namespace, composed from its core. So it fuses, and has derivatives, by itself."""
