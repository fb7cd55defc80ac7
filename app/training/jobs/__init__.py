"""Infrastructure of long-running jobs: thread pool, seeding, checkpoints and Dask workers."""
