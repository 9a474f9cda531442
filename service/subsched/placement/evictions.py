"""The kernels that price room: on each place, which replicas would have to go for a demand to fit.

Prices are floats, since they only propose. The planner decides whether the evictions are enough.
"""

import numpy as np

from subsched.fleet.books import AMOUNT, CAPACITY, CARRY, FOREIGN, RESERVED, RESOURCE, UNLIMITED
from subsched.fleet.cells import CLUSTER, COUNT, NO_NODE, NODE
from subsched.fleet.compiled import Floats, Ints, Rows, kernel
from subsched.fleet.holdings import DEMAND, PRIORITY

GAIN, VICTIMS, SIZE = range(3)  # the rows of a price: replicas that then fit, cells hit, and room that is emptied


@kernel("UniTuple(i8[::1], 2)(i4[:, ::1], i8[::1], i8, i8)")
def group_by_place(held: Rows, chosen: Ints, clusters: int, nodes: int) -> tuple[Ints, Ints]:
    """Sort these rows of `held` by place, keeping their order within one. Also gives where each starts, and the end."""
    places, sizes = np.empty(len(chosen), np.int64), np.zeros(clusters + nodes, np.int64)
    for at in range(len(chosen)):
        cluster, node = held[chosen[at], CLUSTER], held[chosen[at], NODE]
        places[at] = clusters - 1 - cluster if node == NO_NODE else clusters + node
        sizes[places[at]] += 1
    starts, cursors, groups = np.zeros(len(chosen) + 1, np.int64), np.empty(len(sizes), np.int64), 0
    for place in range(len(sizes)):
        cursors[place] = starts[groups]
        if sizes[place]:
            groups += 1
            starts[groups] = cursors[place] + sizes[place]
    grouped = np.empty(len(chosen), np.int64)
    for at in range(len(chosen)):
        grouped[cursors[places[at]]] = chosen[at]
        cursors[places[at]] += 1
    return grouped, starts[: groups + 1]


@kernel("f8[:, ::1](i8[:, :, ::1], i8[:, :, ::1], i4[:, ::1], i8[::1], i8[::1], i8[:, ::1], i8[:, ::1], i8, i8[::1])")
def price_places(
    clusters: Ints,
    nodes: Ints,
    held: Rows,
    ties: Ints,
    starts: Ints,
    amounts: Ints,
    request: Ints,
    wanted: int,
    taken: Ints,
) -> Floats:
    """Price up to `wanted` more replicas on each place, and write the replicas to evict into `taken`.

    `held` has the evictable holdings, with those of place p at starts[p]:starts[p + 1].
    """
    items = request.shape[1]
    prices = np.zeros((3, len(starts) - 1))
    free, deficit = np.zeros((2, items))
    for place in range(len(starts) - 1):
        first, end = starts[place], starts[place + 1]
        table, row = (clusters, held[first, CLUSTER]) if held[first, NODE] == NO_NODE else (nodes, held[first, NODE])
        room = most = np.inf
        for item in range(items):
            resource = request[RESOURCE, item]
            reserved = table[RESERVED, resource, row] + table[CARRY, resource, row] * 2.0**64
            free[item] = table[CAPACITY, resource, row] - table[FOREIGN, resource, row] - reserved
            if table[CAPACITY, resource, row] == UNLIMITED:
                free[item] = 2.0**120
            evictable = 0.0
            for at in range(first, end):
                evictable += float(amounts[held[at, DEMAND], resource]) * held[at, COUNT]
            room = min(room, max(0.0, np.floor(free[item] / request[AMOUNT, item])))
            most = min(most, np.floor((free[item] + evictable) / request[AMOUNT, item]))
        gain = min(most - room, wanted)
        if gain < 1:
            continue
        prices[GAIN, place] = gain
        for item in range(items):
            deficit[item] = (room + gain) * request[AMOUNT, item] - free[item]
        while True:
            # Lowest priority first; then whichever covers most of the deficit; then whichever empties least.
            best, best_count, best_merit = -1, 0.0, (0, 0.0, 0.0, 0)
            for at in range(first, end):
                cover = size = count = 0.0
                for item in range(items):
                    amount = float(amounts[held[at, DEMAND], request[RESOURCE, item]])
                    size += amount / request[AMOUNT, item]
                    if deficit[item] > 0 and amount and not taken[at]:
                        cover += min(amount * held[at, COUNT], deficit[item]) / request[AMOUNT, item]
                        count = max(count, min(np.ceil(deficit[item] / amount), held[at, COUNT]))
                merit = (0 - held[at, PRIORITY], cover, -size * count, ties[at])
                if cover and (best < 0 or merit > best_merit):
                    best, best_count, best_merit = at, count, merit
            if best < 0:
                break
            taken[best] = best_count
            prices[VICTIMS, place] += 1
            prices[SIZE, place] -= best_merit[2]
            for item in range(items):
                deficit[item] -= best_count * amounts[held[best, DEMAND], request[RESOURCE, item]]
    return prices
