"""Voluntary moves: what starts one, whose turn it is, and when each step is taken. Also shedding."""
