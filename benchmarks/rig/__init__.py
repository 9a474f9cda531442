"""What the benchmarks run on: builds, a broker, deployments, and light clients."""
