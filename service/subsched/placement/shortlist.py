"""Narrowing a slate to the few clusters that can win a first placement, so that the division need not visit the rest.

A shortlist decides nothing: dividing on it gives what dividing on the whole slate gives. Each cluster gets a merit that
orders first seats as the division does, but for the last tie-break. If k clusters of the first tier have room and reach
some merit, none below it wins one of k seats. The least of the best merits of k groups is such a bar, and takes no
sorting to find. Where there is no bar, the shortlist is the whole slate.
"""

import numpy as np
from numpy.typing import NDArray

from subsched.fleet.compiled import Ints, allocating_subroutine
from subsched.placement.room import fill_room, room_at, used_percent
from subsched.placement.sheet import BONUS, MAX_ROOM, ROW, STATIC_WEIGHT, TIER

FEWEST_CLUSTERS_PER_SEAT = 4  # with fewer, too few fall below the bar to repay finding it
SCORE_BITS = 21  # scores are at most 100 times the weights of two plugins; a static weight needs the other 41
ABOVE_ALL = 1 << 62
NOT_KNOWN = -1  # in `used`


@allocating_subroutine
def _at_least(columns: Ints, merits: Ints, bar: int) -> Ints:
    if not bar:
        return columns
    kept, count = np.empty(len(merits), np.int64), 0
    for at in range(len(merits)):
        kept[np.uint64(count)] = at
        count += merits[at] >= bar
    short = np.empty((5, count), np.int64)
    for field in range(5):
        for at in range(count):
            short[field, at] = columns[field, np.uint64(kept[at])]
    return short


@allocating_subroutine
def roomiest(table: Ints, columns: Ints, request: Ints, seats: int) -> Ints:
    """For Spread, whose weight is room."""
    size = columns.shape[1]
    if size < FEWEST_CLUSTERS_PER_SEAT * seats:
        return columns
    room, bar, group_size = np.empty(size, np.int64), ABOVE_ALL, size // seats
    fill_room(table, columns, request, room)
    for first in range(0, seats * group_size, group_size):
        rooms, tiers, best = room[first:], columns[TIER, first:], 0
        for at in range(group_size):
            # An unlimited cluster weighs as the roomiest limited one, so it must not raise the bar above that.
            best = max(best, rooms[at] * ((tiers[at] == 0) & (rooms[at] < MAX_ROOM)))
        bar = min(bar, best)
    return _at_least(columns, room, bar)


@allocating_subroutine
def best_scored(
    table: Ints,
    columns: Ints,
    request: Ints,
    weights: Ints,
    used: NDArray[np.int8],
    idle_score: int,
    score_per_percent: int,
    seats: int,
    least_room: int,
) -> Ints:
    """For Static, and for Binpack, whose one seat needs room for all. `used` keeps each row's `used_percent`."""
    size = columns.shape[1]
    if size < FEWEST_CLUSTERS_PER_SEAT * seats:
        return columns
    merits, bar, group_size = np.empty(size, np.int64), ABOVE_ALL, size // seats
    for at in range(size):
        row = np.uint64(columns[ROW, at])
        if used[row] == NOT_KNOWN:
            used[row] = used_percent(table, row, weights, 0)
        score = columns[BONUS, at] + idle_score + score_per_percent * used[row]
        merits[at] = (columns[STATIC_WEIGHT, at] << SCORE_BITS) + score
    for group in range(seats):
        best = 0
        for at in range(np.uint64(group * group_size), np.uint64((group + 1) * group_size)):
            if merits[at] > best and columns[TIER, at] == 0 and room_at(table, columns[ROW, at], request) >= least_room:
                best = merits[at]
        bar = min(bar, best)
    return _at_least(columns, merits, bar)
