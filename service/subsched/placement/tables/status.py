"""What is reported of each problem. SHORT is the first pod set that lacks replicas, or -1, and WHY says why."""

SIZE, FLAGS, SHORT, WHY, BOUND_CLUSTERS, TOTAL_REPLICAS, WORK_LEFT = range(7)
NO_ROOM, NO_QUOTA, CONSTRAINED, INELIGIBLE = range(4)
STUCK = 1  # some replicas are on an OVERDUE cluster
HOMELESS = 2  # some replicas name no node, although their cluster has nodes
OUTGROWN = 4  # larger requests cost it replicas
SHAPED_BY_LOAD = 8  # a Static division is not that of the weights alone
HAS_EMPTY_POD_SET = 16
TOO_MANY_CELLS = 32
