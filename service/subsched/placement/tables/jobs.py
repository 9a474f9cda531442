"""One problem among a call's numbers: these fields, its pod sets' lines, and two numbers for each that it holds.

Those two are the pod set that wants its feed, or -1, and the request that it holds.
"""

BLOCK, CANDIDATES, CONSTRAINTS, QUOTA, SEED, WANTED, HELD_POD_SETS, HELD_NUMBERS, HEADER = range(9)

# The options of a call. AFRESH only prefers what is held, and FROZEN takes nothing. IN_TURN reserves each plan that is
# whole in the call's accounts, which must then be copies.
AFRESH, FROZEN, COUNT_OVERDUE, IN_TURN = 1, 2, 4, 8
