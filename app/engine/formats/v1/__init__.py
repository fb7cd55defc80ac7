"""Format version 1, released in voxseal 0.1.0. Its keys and implied values must never change."""
