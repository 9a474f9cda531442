"""Dividing replicas between clusters: Webster's method, and packing.

Under Webster's method a cluster's next seat is worth `weight / (2 * placed + 1)`, and the best seats are filled
first. Giving up replicas is the same division again, limited to the seats that are held.
"""

import numpy as np

from subsched.fleet.cells import CLUSTER, COUNT, NO_NODE, NODE, Cells
from subsched.fleet.compiled import Floats, Ints, kernel, subroutine
from subsched.placement.sheet import FORMER, HASH, LIMIT, MAX_ROOM, PLACED, ROW, SCORE, STATIC_WEIGHT, TIER, WEIGHT

SEATS_ONE_BY_ONE = 8  # per cluster; beyond that, most seats are given out in bulk
CLUSTERS_UNSORTED = 6  # per seat; beyond that, it pays to find the best clusters first


@subroutine
def _rank(columns: Ints, sheet: Ints, at: int, seed: int) -> int:
    """Breaks ties: a seat that was held before, then the score, then a hash of subscription and cluster."""
    mixed = np.uint64(columns[HASH, at] ^ seed) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
    former = 1 << 61 if sheet[PLACED, at] < sheet[FORMER, at] else 0
    return int(former + (sheet[SCORE, at] << 40) + np.int64(mixed >> np.uint64(24)))


@subroutine
def _sift(worths: Floats, ranks: Ints, items: Ints, size: int, at: int) -> None:
    """Sink one node of a heap that has the least (worth, rank) on top."""
    worth, rank, item = worths[at], ranks[at], items[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        # Which child is less cannot be predicted, so it is worked out without a branch.
        other = min(child + 1, size - 1)
        child += (worths[other] < worths[child]) | ((worths[other] == worths[child]) & (ranks[other] < ranks[child]))
        if (worth < worths[child]) | ((worth == worths[child]) & (rank <= ranks[child])):
            break
        worths[at], ranks[at], items[at] = worths[child], ranks[child], items[child]
        at = child
    worths[at], ranks[at], items[at] = worth, rank, item


@subroutine
def _seats(sheet: Ints, at: int, divisor: float, margin: int) -> int:
    """How many new seats of a cluster are worth `divisor` or more, give or take a margin for rounding."""
    seats = int(min((sheet[WEIGHT, at] / divisor + 1) / 2, MAX_ROOM)) + margin
    return int(max(0, min(seats, sheet[LIMIT, at]) - sheet[PLACED, at]))


@subroutine
def _bulk(sheet: Ints, members: Ints, left: int) -> int:
    """Fill seats that are sure to be among the best `left`, leaving a few for each cluster. Returns what is left."""
    low, high = 2.0**-24, 2.0**43
    for _ in range(40):
        divisor, seats = (low * high) ** 0.5, 0
        for at in members:
            seats += _seats(sheet, at, divisor, 1)
        low, high = (divisor, high) if seats > left else (low, divisor)
    for at in members:
        seats = _seats(sheet, at, high, -1)
        sheet[PLACED, at] += seats
        left -= seats
    return left


@subroutine
def _keep_best(columns: Ints, sheet: Ints, members: Ints, size: int, seed: int, worths: Floats, heap: Ints) -> None:
    """Fill a heap with the members whose next seats are the best. Nodes that stand for no seat are worth below zero."""
    ranks, items, takes_all = heap[0], heap[1], size == len(members)
    for node in range(size):
        worths[node], ranks[node] = -1.0, 0
    for number in range(len(members)):
        at, node = members[number], number if takes_all else 0
        worth = sheet[WEIGHT, at] / (2 * sheet[PLACED, at] + 1)
        if size and worth >= worths[node] and sheet[PLACED, at] < sheet[LIMIT, at]:
            rank = _rank(columns, sheet, at, seed)
            if worth > worths[node] or rank > ranks[node]:
                worths[node], ranks[node], items[node] = worth, rank, at
                if not takes_all:
                    _sift(worths, ranks, items, size, 0)


@subroutine
def _webster(columns: Ints, sheet: Ints, members: Ints, left: int, seed: int, worths: Floats, heap: Ints) -> int:
    if left > SEATS_ONE_BY_ONE * len(members):
        left = _bulk(sheet, members, left)
    # No cluster gets a seat unless its next one is among the best `left` next ones.
    size = left if len(members) > CLUSTERS_UNSORTED * left else len(members)
    _keep_best(columns, sheet, members, size, seed, worths, heap)
    # Negated, the same heap has the best seat on top, and nodes that stand for no seat are above zero.
    ranks, items = heap[0], heap[1]
    for node in range(size):
        worths[node], ranks[node] = -worths[node], -ranks[node]
    for node in range(size // 2 - 1, -1, -1):
        _sift(worths, ranks, items, size, node)
    while left and worths[0] <= 0:
        at = items[0]
        sheet[PLACED, at] += 1
        left -= 1
        full = sheet[PLACED, at] == sheet[LIMIT, at]
        worths[0] = 1.0 if full else -sheet[WEIGHT, at] / (2 * sheet[PLACED, at] + 1)
        ranks[0] = -_rank(columns, sheet, at, seed)
        _sift(worths, ranks, items, size, 0)
    return left


@subroutine
def _pack(columns: Ints, sheet: Ints, members: Ints, left: int, seed: int) -> int:
    """Holders before others; among each, the best that takes all the rest, or else the roomiest."""
    while left:
        best, best_merit, best_rank = -1, 0, 0
        for at in members:
            room = min(sheet[LIMIT, at] - sheet[PLACED, at], left)
            merit = room + (MAX_ROOM if room and sheet[PLACED, at] else 0)
            if room and merit >= best_merit:
                rank = _rank(columns, sheet, at, seed)
                if merit > best_merit or rank > best_rank:
                    best, best_merit, best_rank = at, merit, rank
        if best < 0:
            break
        sheet[PLACED, best] += best_merit % MAX_ROOM
        left -= best_merit % MAX_ROOM
    return left


@kernel("i8(i8[:, ::1], i8[:, ::1], i8, i8, b1)")
def add_replicas(columns: Ints, sheet: Ints, replicas: int, seed: int, pack: bool) -> int:
    """Add up to so many replicas to PLACED, tier by tier. Returns how many found room."""
    members = np.empty(columns.shape[1], np.int64)
    most = max(0, min(CLUSTERS_UNSORTED * replicas, len(members)))
    worths, heap = np.empty(most, np.float64), np.empty((2, most), np.int64)
    left, tier = replicas, 0
    while left > 0 and tier < MAX_ROOM:
        size, next_tier = 0, MAX_ROOM
        for at in range(columns.shape[1]):
            if columns[TIER, at] > tier:
                next_tier = min(next_tier, columns[TIER, at])
            elif sheet[PLACED, at] < sheet[LIMIT, at]:
                members[size] = at
                size += 1
        if size and pack:
            left = _pack(columns, sheet, members[:size], left, seed)
        elif size:
            left = _webster(columns, sheet, members[:size], left, seed, worths, heap)
        tier = next_tier
    return replicas - left


@kernel("i8(i8[:, ::1], i8[:, ::1], b1)", allocates=False)
def weigh(columns: Ints, sheet: Ints, static: bool) -> int:
    """Set each cluster's weight: the static one, or the replicas that it can hold. Returns the sum of those."""
    roomiest, room = 1, 0
    for at in range(columns.shape[1]):
        room += sheet[LIMIT, at]
        if sheet[LIMIT, at] < MAX_ROOM:
            roomiest = max(roomiest, sheet[LIMIT, at])
    for at in range(columns.shape[1]):
        sheet[WEIGHT, at] = columns[STATIC_WEIGHT, at] if static else min(sheet[LIMIT, at], roomiest)
    return room


@kernel("i8[::1](i8[:, ::1], i8[:, ::1], i8)")
def tie_ranks(columns: Ints, sheet: Ints, seed: int) -> Ints:
    ranks = np.empty(columns.shape[1], np.int64)
    for at in range(len(ranks)):
        ranks[at] = _rank(columns, sheet, at, seed)
    return ranks


@kernel("i4[:, ::1](i8[:, ::1], i8[:, ::1])")
def placed_cells(columns: Ints, sheet: Ints) -> Cells:
    """A cell for each cluster whose PLACED is above zero."""
    size = 0
    for at in range(columns.shape[1]):
        size += sheet[PLACED, at] > 0
    cells = np.empty((4, size), np.int32)
    size = 0
    for at in range(columns.shape[1]):
        if sheet[PLACED, at] > 0:
            cells[CLUSTER, size], cells[NODE, size], cells[COUNT, size] = columns[ROW, at], NO_NODE, sheet[PLACED, at]
            size += 1
    return cells
