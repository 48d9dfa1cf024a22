"""Running pending work: when and where to flush, the plan caches, loops, and moves to and from the host."""
