"""Max and average pooling over one, two or three axes."""
