"""Corpora, speaker labels and audio augmentation. Serving never imports this package."""
