"""Loops and branches. Their functions are recorded once, on placeholders."""
