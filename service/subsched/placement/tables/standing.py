"""By cluster row: replicas there leave at once, move as far as there is room, stay, or may be added to."""

LEAVE, OVERDUE, STAY, OPEN = range(4)
