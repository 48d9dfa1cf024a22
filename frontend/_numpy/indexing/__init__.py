"""Functions that select and iterate."""
