"""Connectionist temporal classification: loss, gradient and greedy decoding."""
