"""`voxseal evaluate` and the papers' experiments: build trials, score them as the service does, and report."""
