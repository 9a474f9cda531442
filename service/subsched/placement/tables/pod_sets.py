"""What the kernel adds to each pod set's line: the request that it holds, its cells and replicas, and its turn."""

OLD_REQUEST, FIRST_CELL, END_CELL, SURVIVORS, TURN, POD_SET_FIELDS = range(4, 10)
