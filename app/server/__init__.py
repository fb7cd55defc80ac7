"""The processes around the application: workers, connections, logs and metrics."""
