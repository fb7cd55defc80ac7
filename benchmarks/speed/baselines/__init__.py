"""Baseline systems. Each module documents what its measurement includes and omits."""
