"""Write the tables of the README and the manual from stored benchmark results, judged by their goals."""
