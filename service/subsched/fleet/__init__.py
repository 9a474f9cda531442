"""Clusters and nodes as columns, the label index, and the reservation ledger."""
