"""What the benchmarks of the service run on: a broker, deployments, and light clients."""
