"""A line for each pod set. The caller gives the first four fields. VERDICTS is a line of the nodes' verdicts."""

REQUEST, REPLICAS, ONLY_ON_NODES, VERDICTS, OLD_REQUEST, FIRST_CELL, END_CELL, SURVIVORS, TURN = range(9)
GIVEN_FIELDS, POD_SET_FIELDS = 4, 9
