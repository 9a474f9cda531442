"""Seeded, synthetic streams of events. The same records go to a file or to Kafka."""
