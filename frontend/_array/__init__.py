"""What an Array does beyond the core's fast paths: advanced indexing, conversion, reading and printing."""
