"""Dividing the replicas of one pod set between candidates: Webster's method, and packing.

Under Webster's method a cluster's next seat is worth `weight / (2 * placed + 1)`, and the best seats are filled
first. Giving up replicas is the same division again, limited to the seats that are held.
"""

import numpy as np

from subsched.fleet.compiled import Floats, Ints, inlined, subroutine
from subsched.placement.tables import MAX_ROOM
from subsched.placement.tables.columns import TIER
from subsched.placement.tables.rules import BINPACK, STATIC
from subsched.placement.tables.seats import FORMER, LIMIT, PLACED, RANK, SPARE, WEIGHT
from subsched.placement.tables.status import WORK_LEFT

SEATS_ONE_BY_ONE = 8  # per cluster; beyond that, most seats are given out in bulk
CLUSTERS_UNSORTED = 6  # per seat; beyond that, it pays to find the best clusters first
BISECTIONS = 40


@inlined
def _rank(seats: Ints, at: int) -> int:
    """Among equal seats, one that was held before goes first."""
    return int(seats[RANK, at] + (1 << 61 if seats[PLACED, at] < seats[FORMER, at] else 0))


@inlined
def sift(worths: Floats, heap: Ints, size: int, at: int) -> None:
    """Sink one node of a heap that has the least (worth, rank) on top. `heap` has the ranks, and then the items."""
    node, end = np.uint64(at), np.uint64(size)
    worth, rank, item = worths[node], heap[0, node], heap[1, node]
    while node + node + np.uint64(1) < end:
        child = node + node + np.uint64(1)
        # Which child is less cannot be predicted, so it is worked out without a branch.
        other = min(child + np.uint64(1), end - np.uint64(1))
        ties = (worths[other] == worths[child]) & (heap[0, other] < heap[0, child])
        child += np.uint64((worths[other] < worths[child]) | ties)
        if (worth < worths[child]) | ((worth == worths[child]) & (rank <= heap[0, child])):
            break
        worths[node], heap[0, node], heap[1, node] = worths[child], heap[0, child], heap[1, child]
        node = child
    worths[node], heap[0, node], heap[1, node] = worth, rank, item


@inlined
def _seats_worth(seats: Ints, at: int, divisor: float, margin: int) -> int:
    """How many new seats of a cluster are worth `divisor` or more, give or take a margin for rounding."""
    count = int(min((seats[WEIGHT, at] / divisor + 1) / 2, MAX_ROOM)) + margin
    return int(max(0, min(count, seats[SPARE, at]) - seats[PLACED, at]))


@subroutine
def _webster(seats: Ints, members: Ints, left: int) -> int:
    if left > SEATS_ONE_BY_ONE * len(members):  # fill those that are sure to be among the best
        low, high = 2.0**-24, 2.0**43
        for _ in range(BISECTIONS):
            divisor, count = np.sqrt(low * high), 0
            for at in members:
                count += _seats_worth(seats, at, divisor, 1)
            low, high = (divisor, high) if count > left else (low, divisor)
        for at in members:
            count = _seats_worth(seats, at, high, -1)
            seats[PLACED, at] += count
            left -= count
    # No cluster gets a seat unless its next one is among the best `left` next ones, which the heap first collects.
    size = left if len(members) > CLUSTERS_UNSORTED * left else len(members)
    worths, heap, takes_all = np.empty(size), np.empty((2, size), np.int64), size == len(members)
    for node in range(size):
        worths[node], heap[0, node] = -1.0, 0  # no seat
    for number in range(len(members) if size else 0):
        at, node = members[number], number if takes_all else 0
        worth = seats[WEIGHT, at] / (2 * seats[PLACED, at] + 1)
        if worth >= worths[node] and seats[PLACED, at] < seats[SPARE, at]:
            rank = _rank(seats, at)
            if worth > worths[node] or rank > heap[0, node]:
                worths[node], heap[0, node], heap[1, node] = worth, rank, at
                if not takes_all:
                    sift(worths, heap, size, 0)
    # Negated, the same heap has the best seat on top, and nodes that stand for no seat are above zero.
    for node in range(size - 1, -1, -1):
        worths[node], heap[0, node] = -worths[node], -heap[0, node]
        sift(worths, heap, size, node)
    while left and worths[0] <= 0:
        at = heap[1, 0]
        seats[PLACED, at] += 1
        left -= 1
        is_full = seats[PLACED, at] == seats[SPARE, at]
        worths[0] = 1.0 if is_full else -seats[WEIGHT, at] / (2 * seats[PLACED, at] + 1)
        heap[0, 0] = -_rank(seats, at)
        sift(worths, heap, size, 0)
    return left


@subroutine
def _pack(seats: Ints, members: Ints, left: int, status: Ints) -> int:
    """Holders before others; among each, the best that takes all the rest, or else the roomiest."""
    while left and status[WORK_LEFT] > 0:
        status[WORK_LEFT] -= len(members)
        best, best_merit, best_rank = -1, 0, 0
        for at in members:
            room = min(seats[SPARE, at] - seats[PLACED, at], left)
            merit = room + (MAX_ROOM if seats[PLACED, at] else 0)
            if room and merit >= best_merit and (merit > best_merit or _rank(seats, at) > best_rank):
                best, best_merit, best_rank = at, merit, _rank(seats, at)
        if best < 0:
            break
        seats[PLACED, best] += best_merit % MAX_ROOM
        left -= best_merit % MAX_ROOM
    return left


@subroutine
def add_replicas(columns: Ints, seats: Ints, among: Ints, strategy: int, replicas: int, status: Ints) -> int:
    """Add up to so many replicas to PLACED on these candidates, tier by tier. Returns how many found room.

    Spread and Binpack first fill the FORMER seats. SPARE is overwritten with the limit in force.
    """
    members, left, only_former = np.empty(len(among), np.int64), replicas, strategy != STATIC
    tier = 0
    while left > 0 and status[WORK_LEFT] > 0:
        status[WORK_LEFT] -= 4 * len(among)
        size, next_tier = 0, MAX_ROOM
        for at in among:
            limit = min(seats[LIMIT, at], seats[FORMER, at]) if only_former else seats[LIMIT, at]
            if seats[PLACED, at] < limit and columns[TIER, at] > tier:
                next_tier = min(next_tier, columns[TIER, at])
            elif seats[PLACED, at] < limit:
                members[size], seats[SPARE, at] = at, limit
                size += 1
        if size and strategy == BINPACK:
            left = _pack(seats, members[:size], left, status)
        elif size:
            status[WORK_LEFT] -= 16 * min(left, 16 * size)
            left = _webster(seats, members[:size], left)
        if next_tier == MAX_ROOM and not only_former:
            break
        tier, only_former = (0, False) if next_tier == MAX_ROOM else (next_tier, only_former)
    return replicas - left
