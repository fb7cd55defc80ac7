"""Training of the neural encoder. Only this package imports PyTorch, which the `train` extra installs."""
