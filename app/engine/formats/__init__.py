"""Versioned schemas of the model file, the stored statistics and the voiceprints.

A released version is never edited: its keys, and the values that it implies, are independent of the runtime classes.
"""
