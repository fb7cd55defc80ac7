"""The CPUs available to this process."""


def get_cpu_count() -> int:
    """Count the CPUs within the affinity mask and the cgroup limit. `os.process_cpu_count` ignores the latter."""
    from joblib import cpu_count  # slow to import

    return int(cpu_count())
