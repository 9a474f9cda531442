"""Faults under load on real Kafka and Redis, judged from the topics alone. Nothing here imports subsched."""
