"""What the functions share: argument checks, ufuncs, learnt rules, and the fallback to NumPy."""
