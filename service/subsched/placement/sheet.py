"""The two tables that one division works on. Both have a column for each eligible cluster, in name order."""

# A slate's columns, which last until a label, a taint or readiness changes.
ROW, STATIC_WEIGHT, TIER, BONUS, HASH = range(5)  # BONUS: the weighted scores that do not depend on load

# A sheet, which lasts for one feed of one attempt.
LIMIT, SCORE, PLACED, WEIGHT, FORMER = range(5)  # LIMIT bounds PLACED; FORMER is what a cluster held before

MAX_ROOM = 1 << 40  # replicas; this much room is unlimited

# A cluster's standing: replicas there leave at once, move as far as there is room, stay, or may be added to.
LEAVE, OVERDUE, STAY, OPEN = range(4)
