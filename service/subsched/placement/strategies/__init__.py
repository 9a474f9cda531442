"""The compiled planner: Replication, Static, Spread and Binpack for all feeds of a subscription, in one call."""
