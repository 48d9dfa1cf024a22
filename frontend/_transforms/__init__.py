"""Functions over user functions and containers: gradients, running, settings."""
