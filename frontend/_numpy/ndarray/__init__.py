"""The methods and operators of an array, and shared variables."""
