"""The HTTP API, the metrics and the dashboard, served in the loop of the service."""
