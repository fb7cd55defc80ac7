"""The front end: spectrum, voice activity detection, MFCCs, quality measures and audio fingerprints."""
