"""The tables that pass between Python and the compiled planner, and between its parts: a module for each."""

MAX_ROOM = 1 << 40  # replicas; this much room is unlimited
