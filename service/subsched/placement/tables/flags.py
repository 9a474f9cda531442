"""The options of a call, and the FLAGS of a status."""

# AFRESH only prefers what is held, and FROZEN takes nothing. IN_TURN reserves each plan that lacks nothing in the
# call's accounts, which must then be copies.
AFRESH, FROZEN, COUNT_OVERDUE, IN_TURN = 1, 2, 4, 8

STUCK = 1  # some replicas are on an OVERDUE cluster
HOMELESS = 2  # some replicas name no node, although their cluster has nodes
OUTGROWN = 4  # larger requests cost it replicas
SHAPED_BY_LOAD = 8  # a Static division is not that of the weights alone
HAS_EMPTY_POD_SET, TOO_MANY_CELLS = 16, 32
