"""The Gaussian attention cropper: a patch resampled about a centre, at a zoom."""
