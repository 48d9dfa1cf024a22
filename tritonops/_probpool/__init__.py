"""Probabilistic max pooling: a softmax over each pool's units and one more outcome, "off"."""
