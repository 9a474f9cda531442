"""A policy and its profile as numbers. From SKEWS on there is one for each constraint, negated for ScheduleAnyway."""

STRATEGY, MIN_CLUSTERS, MAX_CLUSTERS, FIT_WEIGHT, MOST_ALLOCATED, MIN_EACH, MAX_EACH, SKEWS = range(8)
REPLICATION, STATIC, SPREAD, BINPACK = range(4)
