"""A policy and its profile as numbers. From SKEWS on there is one for each constraint, negated for ScheduleAnyway."""

STRATEGY, MIN_CLUSTERS, MAX_CLUSTERS, FIT_WEIGHT, MOST_ALLOCATED, SKEWS = range(6)
REPLICATION, STATIC, SPREAD, BINPACK = range(4)
