"""Bulk enrollment (`voxseal enroll --from`) from a corpus directory or a CSV manifest."""
