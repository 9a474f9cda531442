"""An exact solver for the few problems where dividing one feed after another misses a placement."""
