"""Applying events. Nothing is placed here: what an event concerns is queued."""
