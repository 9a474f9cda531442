"""What is reported of each problem. SHORT is the first pod set that lacks replicas, or -1, and WHY says why."""

SIZE, FLAGS, SHORT, WHY, BOUND_CLUSTERS, TOTAL_REPLICAS, WORK_LEFT = range(7)
NO_ROOM, NO_QUOTA, CONSTRAINED, INELIGIBLE = range(4)
