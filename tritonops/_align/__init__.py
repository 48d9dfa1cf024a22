"""CTC forced alignment, and the spans of a path."""
