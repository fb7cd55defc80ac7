"""Replications of the experiments of Padrta and Radová, and of Ma and Li."""
