"""Benchmarks, each against a target and a baseline from the same run. Not part of the package."""
