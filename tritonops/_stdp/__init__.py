"""The weight changes of convolutional spike-timing-dependent plasticity."""
