"""Scoring: evidence for a trial, rules, calibration, score normalization and decisions."""
