"""The kernels of ResourcesFit: how many replicas fit a place, how used it is, and which nodes take them."""

from typing import Any

import numpy as np

from subsched.fleet.books import (
    AMOUNT,
    CAPACITY,
    FREE,
    FULL_LOAD,
    LOAD,
    LOAD_BITS,
    PODS_ID,
    RESERVED,
    RESOURCE,
    UNLIMITED,
)
from subsched.fleet.cells import CLUSTER, COUNT, NO_NODE, NODE, SLOT, Cells
from subsched.fleet.compiled import Ints, Mask, kernel, subroutine, table_at
from subsched.placement.sheet import BONUS, FORMER, LIMIT, MAX_ROOM, PLACED, ROW, SCORE, WEIGHT

# The rows of `weights`, which has a column for each scored resource. RESOURCE comes first, as in a request.
SCORE_WEIGHT, SCORED_AMOUNT = 1, 2

CENSUS_TOTALS = 3  # after a count for each item: clusters where no node fits, clusters that fit, and all the room


@subroutine
def _fitting(free: Any, amount: Any) -> Any:
    if np.uint64(free) < np.uint64(1 << 47):
        # Multiplying is far faster than dividing. Below 2^47, the nudge covers its error and reaches no next integer.
        return np.int64(free * ((1 + 2.0**-49) / amount))
    return MAX_ROOM if free == UNLIMITED else free // amount


@subroutine
def _percent(load: Any, weight: Any) -> Any:
    return np.int32((np.int32(load * 100 >> LOAD_BITS) + 0.5) / np.int32(max(weight, 1)))


@subroutine
def room_at(table: Ints, row: Any, request: Ints) -> Any:
    room = MAX_ROOM
    for item in range(request.shape[1]):
        room = min(room, _fitting(table[FREE, np.uint64(request[RESOURCE, item]), row], request[AMOUNT, item]))
    return room


@subroutine
def used_percent(table: Ints, row: Any, weights: Ints, added: int) -> Any:
    """The weighted mean load of the resources that bind there, with `added` more replicas."""
    load = weight = 0
    for item in range(weights.shape[1]):
        resource = np.uint64(weights[RESOURCE, item])
        fraction = table[LOAD, resource, row]
        if fraction != UNLIMITED:
            if added and weights[SCORED_AMOUNT, item]:
                fraction += int(added * weights[SCORED_AMOUNT, item] / table[CAPACITY, resource, row] * FULL_LOAD) + 1
            load += fraction * weights[SCORE_WEIGHT, item]
            weight += weights[SCORE_WEIGHT, item]
    return np.int64(_percent(load, weight))


@subroutine
def fill_room(table: Ints, columns: Ints, request: Ints, room: Ints) -> None:
    # Resource by resource, with unsigned indices, these loops are short enough to stay in registers.
    rows = columns[ROW]
    for at in range(len(rows)):
        room[at] = MAX_ROOM
    for item in range(request.shape[1]):
        free, amount = table[FREE, request[RESOURCE, item]], request[AMOUNT, item]
        for at in range(len(rows)):
            room[at] = min(room[at], _fitting(free[np.uint64(rows[at])], amount))


@kernel("i8[:, ::1](i8[:, :, ::1], i8[:, ::1], i8[:, ::1], i8[:, ::1], i8, i8)")
def survey(table: Ints, columns: Ints, request: Ints, weights: Ints, idle_score: int, score_per_percent: int) -> Ints:
    """A fresh sheet with each cluster's room and score."""
    sheet = np.empty((5, columns.shape[1]), np.int64)
    fill_room(table, columns, request, sheet[LIMIT])
    for at in range(columns.shape[1]):
        used = used_percent(table, np.uint64(columns[ROW, at]), weights, 0)
        sheet[SCORE, at] = columns[BONUS, at] + idle_score + score_per_percent * used
        sheet[PLACED, at] = sheet[WEIGHT, at] = sheet[FORMER, at] = 0
    return sheet


@subroutine
def _limit_by_nodes(
    clusters: Ints, nodes: Ints, starts: Ints, members: Ints, usable: Mask, columns: Ints, request: Ints, limits: Ints
) -> None:
    for at in range(columns.shape[1]):
        row = columns[ROW, at]
        rows = members[starts[row] : starts[row + 1]]
        room = on_nodes = 0
        for member in range(len(rows)):
            node = np.uint64(rows[member])
            on_nodes += nodes[RESERVED, PODS_ID, node]
            if usable[node]:
                room = min(room + room_at(nodes, node, request), MAX_ROOM)
        if len(rows):
            # Replicas that no node is charged for still take room somewhere, which only the cluster's total knows.
            limits[at] = min(room, limits[at]) if clusters[RESERVED, PODS_ID, row] > on_nodes else room


@kernel(
    "void(i8[:, :, ::1], i8[:, :, ::1], i8[::1], i8[::1], b1[::1], i8[:, ::1], i8[:, ::1], i8[:, ::1])", allocates=False
)
def survey_nodes(
    clusters: Ints, nodes: Ints, starts: Ints, members: Ints, usable: Mask, columns: Ints, request: Ints, sheet: Ints
) -> None:
    """Where a cluster reports nodes, its room is theirs."""
    _limit_by_nodes(clusters, nodes, starts, members, usable, columns, request, sheet[LIMIT])


@kernel("void(i8[:, :, ::1], i8[:, :, ::1], i8[::1], i8[::1], b1[::1], i8[:, ::1], i8[:, ::1], i8[:, ::1])")
def measure_rooms(
    clusters: Ints, nodes: Ints, starts: Ints, members: Ints, usable: Mask, columns: Ints, requests: Ints, rooms: Ints
) -> None:
    """The room that a survey finds, for many requests. Each is a row of `rooms` to fill, and its `address`."""
    for at in range(len(requests)):
        request, room = table_at(requests[at, 1], 2, requests[at, 2]), rooms[requests[at, 0]]
        fill_room(clusters, columns, request, room)
        _limit_by_nodes(clusters, nodes, starts, members, usable, columns, request, room)


@kernel("i4[::1](i8[:, :, ::1], i8[:, :, ::1], i4[:, ::1], i8[:, ::1])")
def fitting_counts(clusters: Ints, nodes: Ints, cells: Cells, request: Ints) -> Cells:
    """How many of each cell's replicas its place has room for."""
    counts = np.empty(cells.shape[1], np.int32)
    for at in range(cells.shape[1]):
        table, row = (clusters, cells[CLUSTER, at]) if cells[NODE, at] == NO_NODE else (nodes, cells[NODE, at])
        counts[at] = min(cells[COUNT, at], room_at(table, row, request))
    return counts


@kernel("i8(i8[:, :, ::1], i8[:, :, ::1], i4[:, ::1], i8[:, ::1])", allocates=False)
def first_conflict(clusters: Ints, nodes: Ints, cells: Cells, request: Ints) -> int:
    """The first cell that does not fit, or -1."""
    for at in range(cells.shape[1]):
        table, row = (clusters, cells[CLUSTER, at]) if cells[NODE, at] == NO_NODE else (nodes, cells[NODE, at])
        if cells[COUNT, at] > room_at(table, row, request):
            return at
    return -1


@subroutine
def _first_lacking(table: Ints, row: Any, request: Ints, replicas: int) -> int:
    for item in range(request.shape[1]):
        if _fitting(table[FREE, request[RESOURCE, item], row], request[AMOUNT, item]) < replicas:
            return item
    return int(request.shape[1])


@kernel("i8[::1](i8[:, :, ::1], i8[::1], i8[:, ::1], i8)")
def lacking(table: Ints, rows: Ints, request: Ints, replicas: int) -> Ints:
    """For each row, the first item of the request that is too scarce for so many replicas, or the number of items."""
    items = np.empty(len(rows), np.int64)
    for at in range(len(rows)):
        items[at] = _first_lacking(table, rows[at], request, replicas)
    return items


@subroutine
def take_census(table: Ints, columns: Ints, request: Ints, sheet: Ints, replicas: int, census: Ints) -> None:
    """Add to `census` the clusters that have no room for so many, by the item that they are `lacking`."""
    items = request.shape[1]
    for at in range(columns.shape[1]):
        fits = sheet[LIMIT, at] >= replicas
        census[items + 1 if fits else _first_lacking(table, columns[ROW, at], request, replicas)] += 1
        census[items + 2] += sheet[LIMIT, at]


@subroutine
def _node_rank(nodes: Ints, row: int, weights: Ints, added: int, pack: bool, tie: int) -> int:
    used = used_percent(nodes, row, weights, added)
    mixed = np.uint64(tie) * np.uint64(0x9E3779B97F4A7C15)
    return int(((used if pack else 200 - used) << 40) + np.int64(mixed >> np.uint64(24)))


@kernel("i4[:, ::1](i8[:, :, ::1], i8[::1], i8[::1], b1[::1], i8[::1], i4[:, ::1], i8[:, ::1], i8[:, ::1], i8, b1)")
def choose_nodes(
    nodes: Ints,
    starts: Ints,
    members: Ints,
    usable: Mask,
    hashes: Ints,
    wanted: Cells,
    request: Ints,
    weights: Ints,
    seed: int,
    pack: bool,
) -> Cells:
    """Put each cluster's replicas on its nodes, the fullest or the emptiest first. What fits none keeps NO_NODE."""
    chosen = np.empty((4, wanted.shape[1] + len(members)), np.int32)
    size = 0
    for at in range(wanted.shape[1]):
        cluster, left = wanted[CLUSTER, at], wanted[COUNT, at] + np.int64(0)
        rows = members[starts[cluster] : starts[cluster + 1]]
        room, added, rank = np.zeros((3, len(rows)), np.int64)
        for i in range(len(rows)):
            room[i] = room_at(nodes, rows[i], request) if usable[rows[i]] else 0
            rank[i] = _node_rank(nodes, rows[i], weights, 0, pack, seed ^ hashes[rows[i]]) if room[i] else -1
        while left and len(rows):
            best = 0
            for i in range(len(rows)):
                if rank[i] > rank[best]:
                    best = i
            if rank[best] < 0:
                break
            # Long strides while much is left keep the cost from growing with the replica count.
            step = min(room[best] - added[best], left if pack else max(1, left // (2 * len(rows))))
            added[best] += step
            left -= step
            tie = seed ^ hashes[rows[best]]
            rank[best] = (
                _node_rank(nodes, rows[best], weights, added[best], pack, tie) if added[best] < room[best] else -1
            )
        for i in range(-1, len(rows)):
            node, count = (NO_NODE, left) if i < 0 else (rows[i], added[i])
            if count:
                chosen[CLUSTER, size], chosen[NODE, size], chosen[COUNT, size] = cluster, node, count
                size += 1
    cells = np.empty((4, size), np.int32)
    for field in range(SLOT):
        for at in range(size):
            cells[field, at] = chosen[field, at]
    return cells
