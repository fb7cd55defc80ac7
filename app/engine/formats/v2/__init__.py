"""Model format 2: adds the encoder, and stores the settings that format 1 implies. Other parts keep their schemas."""
