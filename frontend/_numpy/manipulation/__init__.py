"""Functions that reshape, join and rearrange arrays."""
