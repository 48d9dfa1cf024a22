"""What every op passes through, from its call to its launch."""
