"""Where values live outside the graph: shared variables, other libraries' memory, files and text."""
