"""A fleet's state outside Kafka: `taking` reads it, `file` stores it, and `checking` tries it out."""
