"""Questions about a fleet: why, what would help, what if, and what is there. They change nothing."""
