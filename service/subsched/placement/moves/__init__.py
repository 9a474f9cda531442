"""Taking replicas from where they run: at once where that cannot wait, and otherwise a step at a time."""
