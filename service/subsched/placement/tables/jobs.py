"""One problem among a call's numbers: these fields, its pod sets' lines, and two numbers for each that it holds.

Those two are the pod set that wants its feed, or -1, and the request that it holds.
"""

BLOCK, CANDIDATES, CONSTRAINTS, QUOTA, SEED, WANTED, HELD_POD_SETS, HELD_NUMBERS, HEADER = range(9)

# A pod set's line. VERDICTS is a line of the nodes' offers.
REQUEST, REPLICAS, ONLY_ON_NODES, VERDICTS, GIVEN_FIELDS = range(5)
# What the kernel adds to it: the request that it holds, its cells and replicas, its turn, and the resources asked for.
OLD_REQUEST, FIRST_CELL, END_CELL, SURVIVORS, TURN, KINDS, POD_SET_FIELDS = range(GIVEN_FIELDS, 11)
