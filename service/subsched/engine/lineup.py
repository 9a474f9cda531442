"""The lanes in queue order, so that a search for the first hopeful one need not look at those behind it.

They are sorted into files: those of one screen and order class, by the arrival of their heads. A head that leaves only
makes its lane later than its place says, which costs a look and hides nothing. Any other lane that has moved is looked
at in every search, until there are enough of them to repay sorting again.
"""

import numpy as np
from numpy.typing import NDArray

from subsched.engine.lanes import (
    HEAD_ARRIVAL,
    ORDER_CLASS,
    SCREEN,
    SHORTFALL,
    VACANT,
    Lanes,
    first_hopeful,
    may_gain,
)
from subsched.fleet.compiled import Ints, kernel

LANE, ARRIVAL = range(2)  # the rows of the sorted lanes
FILE_SCREEN, FILE_CLASS, START, END, CURSOR = range(5)  # the rows of the files
MOST_UNSORTED = 512  # lanes that have moved
MOST_LATE = 4096  # lanes that are drawn, and found to be later than their place

# Room by screen and freed cluster, the most of it by screen, a bit by terms and cluster, and the freed clusters.
Gains = tuple[Ints, Ints, NDArray[np.uint8], Ints]


@kernel(
    "UniTuple(i8, 3)(i8[:, ::1], i8[::1], i8, i8, i8[:, ::1], i8[:, ::1], i8[:, ::1], i8[::1], u1[:, ::1], i8[::1], "
    "i8[::1])",
    allocates=False,
)
def _draw(
    table: Ints,
    hopeful: Ints,
    count: int,
    first: int,
    ordered: Ints,
    files: Ints,
    room: Ints,
    most_room: Ints,
    reach: NDArray[np.uint8],
    freed: Ints,
    places: Ints,
) -> tuple[int, int, int]:
    """Add the hopeful lanes that may come before `first`. Returns the new count and first, and how many were late."""
    first_place, first_arrival, late = VACANT, 0, 0
    if first >= 0:
        first_place, first_arrival = places[table[ORDER_CLASS, hopeful[first]]], table[HEAD_ARRIVAL, hopeful[first]]
    for file in range(files.shape[1]):
        at, place = files[CURSOR, file], places[files[FILE_CLASS, file]]
        if not most_room[files[FILE_SCREEN, file]]:
            continue
        while at < files[END, file] and (place, ordered[ARRIVAL, at]) < (first_place, first_arrival):
            lane = ordered[LANE, at]
            late += table[HEAD_ARRIVAL, lane] != ordered[ARRIVAL, at] or table[SHORTFALL, lane] == VACANT
            if may_gain(table, lane, room, most_room, reach, freed):
                turn = places[table[ORDER_CLASS, lane]], table[HEAD_ARRIVAL, lane]
                if turn < (first_place, first_arrival):
                    first, (first_place, first_arrival) = count, turn
                hopeful[count] = lane
                count += 1
            at += 1
        files[CURSOR, file] = at
    return count, first, late


class Lineup:
    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes
        self._ordered: Ints = np.zeros((2, 0), np.int64)
        self._files: Ints = np.zeros((5, 0), np.int64)
        self._hopeful: Ints = np.zeros(0, np.int64)  # those drawn from the files, and those that are in none
        self._count = self._late = 0
        self._first = -1  # a place in `_hopeful`

    def begin(self, unscreened: list[int]) -> None:
        """Search all lanes anew. These are found even if their screens have no room."""
        lanes = self._lanes
        if len(lanes.moved) > MOST_UNSORTED or self._late > MOST_LATE + self._ordered.shape[1]:
            self._sort()
        self._files[CURSOR] = self._files[START]
        apart = list(lanes.moved.union(unscreened, self._hopeful[: self._count].tolist()))
        self._count = len(apart)
        self._hopeful = np.empty(len(apart) + self._ordered.shape[1], np.int64)
        self._hopeful[: self._count] = apart

    def first(self, gains: Gains, places: Ints) -> int | None:
        """The first lane that these gains may help. They may only shrink during a search."""
        table, hopeful = self._lanes.table, self._hopeful
        count, first = first_hopeful(table, hopeful, self._count, *gains, places)
        self._count, self._first, late = _draw(table, hopeful, count, first, self._ordered, self._files, *gains, places)
        self._late += late
        return int(hopeful[self._first]) if self._count else None

    def drop_first(self) -> None:
        self._count -= 1
        self._hopeful[self._first] = self._hopeful[self._count]

    def _sort(self) -> None:
        table = self._lanes.table
        numbers = np.flatnonzero(table[SHORTFALL] != VACANT)
        numbers = numbers[np.lexsort(table[[HEAD_ARRIVAL, SCREEN, ORDER_CLASS]][:, numbers])]
        screens, classes = table[SCREEN, numbers], table[ORDER_CLASS, numbers]
        starts = np.flatnonzero(np.diff(screens, prepend=-1) | np.diff(classes, prepend=-1))
        ends = np.append(starts, len(numbers))[1:]
        self._ordered = np.array([numbers, table[HEAD_ARRIVAL, numbers]])
        self._files = np.array([screens[starts], classes[starts], starts, ends, starts])
        self._lanes.moved.clear()
        self._late = 0
