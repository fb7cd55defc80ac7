"""Use cases. Each owns its transactions, and runs the engine outside them."""
