"""When to flush, the plan cache, and running a plan."""
