"""Results out: Prometheus metrics, span events and log events."""
