"""Audio decoding, channel selection, resampling and input limits."""
