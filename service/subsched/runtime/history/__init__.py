"""Why each placement changed: `entries` and `index` make the topic's records, and `lookup` finds them again."""
