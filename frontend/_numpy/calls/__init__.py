"""What NumPy's functions share: checks of arguments, ufuncs, and the rule for what is not ours."""
