"""`subsched agent`: a cluster's own check of what the scheduler places on it."""
