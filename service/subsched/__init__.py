"""A multi-cluster subscription scheduler."""
