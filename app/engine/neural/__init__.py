"""Inference with speaker-embedding networks."""
