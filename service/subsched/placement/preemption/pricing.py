"""The kernels that take victims on trial, in a copy of the fleet's accounts.

Prices are floats, since they only propose. The planner decides whether the evictions are enough.
"""

import numpy as np

from subsched.fleet import reservations
from subsched.fleet.accounts import FREE, UNLIMITED
from subsched.fleet.compiled import Floats, Ints, Mask, Rows, kernel, subroutine
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, NODE, POD_SET
from subsched.fleet.reservations import BY_CLUSTER, BY_REPLICA, END, NEXT, OWNER, PRIORITY, REQUEST, SEED

MAX_PICKS = 16  # on one place; if that is not enough, all are taken there, to be given back later
GAIN, VICTIMS, SIZE = range(3)  # the rows of a price: replicas that then fit, cells hit, and room that is emptied


@kernel("void(i8[:, :, ::1], i8[:, ::1], i8, i4[:, ::1], i4[:, ::1], i4[::1], i8[::1], i8[::1])")
def set_taken(
    table: Ints, amounts: Ints, first_node: int, slots: Rows, owners: Rows, taken: Rows, chosen: Ints, counts: Ints
) -> None:
    """Let so many replicas be `taken` from each chosen slot, and with them all that must go at the same time."""
    marks = np.full(first_node, -1)  # by cluster: twice the owner that leaves it or not, and 1 more if it does
    for at in range(len(chosen)):
        owner, unit = slots[chosen[at], OWNER], owners[slots[chosen[at], OWNER], reservations.EVICTED_BY]
        marks[slots[chosen[at], CLUSTER]] = 2 * owner + (counts[at] > 0)
        if unit == BY_CLUSTER and at + 1 < len(chosen) and slots[chosen[at + 1], OWNER] == owner:
            continue  # one walk serves all its clusters
        slot = chosen[at] if unit == BY_REPLICA else owners[owner, reservations.FIRST_SLOT]
        while slot != END:
            cluster, node, request = slots[slot, CLUSTER], slots[slot, NODE], slots[slot, REQUEST]
            if unit != BY_CLUSTER or marks[cluster] >> 1 == owner:
                goes = marks[cluster] & 1 if unit == BY_CLUSTER else counts[at]
                count = goes if unit == BY_REPLICA or not goes else slots[slot, COUNT]
                reservations.reserve_cell(table, amounts, first_node, request, cluster, node, taken[slot] - count)
                taken[slot] = count
            slot = END if unit == BY_REPLICA else slots[slot, NEXT]


@kernel("i8[:, ::1](i4[:, ::1], i4[:, ::1], b1[::1], i8, i8)")
def find_evictable(slots: Rows, owners: Rows, usable: Mask, first_node: int, below_priority: int) -> Ints:
    """The slots of lower priority on the usable places, and under each its place. They are in order of place."""
    found, starts, size = np.empty((2, len(slots)), np.int64), np.zeros(len(usable) + 1, np.int64), 0
    for slot in range(len(slots)):
        if slots[slot, OWNER] != reservations.VACANT and usable[np.uint64(slots[slot, CLUSTER])] and slots[slot, COUNT]:
            place = slots[slot, CLUSTER] if slots[slot, NODE] == NO_NODE else first_node + slots[slot, NODE]
            if usable[place] and owners[np.uint64(slots[slot, OWNER]), PRIORITY] < below_priority:
                found[0, size], found[1, size] = slot, place
                starts[place + 1] += 1
                size += 1
    for place in range(len(usable)):
        starts[place + 1] += starts[place]
    grouped = np.empty((2, size), np.int64)
    for at in range(size):
        grouped[0, starts[found[1, at]]], grouped[1, starts[found[1, at]]] = found[0, at], found[1, at]
        starts[found[1, at]] += 1
    return grouped


@subroutine
def _pick(shares: Floats, traits: Ints, deficit: Floats, picked: Ints) -> tuple[int, float]:
    """Pick victims until the deficit is covered. Returns how many, and the room that they empty.

    `shares` is by slot and requested resource, in replicas of the preemptor. `traits` is count, priority and tie.
    """
    victims, emptied = 0, 0.0
    while True:
        # Lowest priority first; then whichever covers most of the deficit; then whichever empties least.
        best, best_count, best_merit = -1, 0.0, (0, 0.0, 0.0, 0)
        for at in range(len(picked)):
            cover = size = 0.0
            for item in range(len(deficit)):
                cover += max(0.0, min(shares[at, item] * traits[at, 0], deficit[item]))
            if not cover or picked[at] or (best >= 0 and (-traits[at, 1], cover) < best_merit[:2]):
                continue
            count = 0.0
            for item in range(len(deficit)):
                size += shares[at, item]
                if deficit[item] > 0 and shares[at, item]:
                    count = max(count, min(np.ceil(deficit[item] / shares[at, item] - 1e-9), traits[at, 0]))
            merit = (-traits[at, 1], cover, -size * count, traits[at, 2])
            if victims >= MAX_PICKS:
                picked[at], victims, emptied = traits[at, 0], victims + 1, emptied + size * traits[at, 0]
            elif best < 0 or merit > best_merit:
                best, best_count, best_merit = at, max(1.0, count), merit
        if best < 0:
            return victims, emptied
        picked[best], victims, emptied = best_count, victims + 1, emptied - best_merit[2]
        for item in range(len(deficit)):
            deficit[item] -= best_count * shares[best, item] + 1e-12


@kernel(
    "f8[:, ::1](i8[:, :, ::1], i8[:, ::1], i4[:, ::1], i4[:, ::1], i4[::1], i8[:, ::1], "
    "i8[::1], i8[::1], i8, i8, i8[::1])"
)
def price_places(
    table: Ints, amounts: Ints, slots: Rows, owners: Rows, taken: Rows, evictable: Ints, resources: Ints, wanted: Ints,
    request: int, below_priority: int, picked: Ints,
) -> Floats:  # fmt: skip
    """Price up to `wanted` more replicas on each place, and write how many of each slot's would go into `picked`."""
    prices, items, size = np.empty((3, len(wanted))), len(resources), evictable.shape[1]
    shares, traits = np.empty((size, items)), np.empty((size, 3), np.int64)
    free, deficit, end = np.empty(items), np.empty(items), 0
    for place in range(len(wanted)):
        first = end
        while end < size and evictable[1, end] == place:
            end += 1
        prices[VICTIMS, place] = 0
        if first == end or not wanted[place]:
            continue
        for item in range(items):
            left = table[FREE, resources[item], place]
            free[item] = deficit[item] = 2.0**60 if left == UNLIMITED else left / amounts[request, resources[item]]
        for at in range(first, end):
            slot, line = evictable[0, at], at - first
            owner = slots[slot, OWNER]
            count = slots[slot, COUNT] - taken[slot] if owners[owner, PRIORITY] < below_priority else 0
            traits[line, 0], traits[line, 1] = count, owners[owner, PRIORITY]
            traits[line, 2] = (np.int64(owners[owner, SEED]) << 16) - 2 * slots[slot, POD_SET] + owner % 2
            for item in range(items):
                shares[line, item] = amounts[slots[slot, REQUEST], resources[item]] / amounts[request, resources[item]]
                deficit[item] += shares[line, item] * count
        room = most = np.inf
        for item in range(items):
            room, most = min(room, max(0.0, np.floor(free[item]))), min(most, np.floor(deficit[item] + 1e-9))
        gain = prices[GAIN, place] = min(most - room, wanted[place])
        if gain >= 1:
            for item in range(items):
                deficit[item] = room + gain - free[item]
            prices[VICTIMS, place], prices[SIZE, place] = _pick(shares, traits, deficit, picked[first:end])
    return prices
