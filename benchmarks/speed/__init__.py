"""Speed benchmarks: voxseal against baseline systems, and its scaling with input and database size."""
