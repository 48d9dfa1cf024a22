"""tritonops' kernels as primitives, and the rewrites that lead to them."""
