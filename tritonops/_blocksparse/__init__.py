"""Products with the chosen blocks of a grid of matrices."""
