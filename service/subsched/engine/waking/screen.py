"""The kernel that screens the needs of all waiting subscriptions against freed room, and finds the first in the queue.

A *screen* is what many needs share: a request, and whether its owner may preempt.
"""

import numpy as np
from numpy.typing import NDArray

from subsched.fleet import reservations
from subsched.fleet.accounts import FREE, UNLIMITED
from subsched.fleet.compiled import Codes, Ints, Rows, kernel, subroutine, wide
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, NODE, POD_SET
from subsched.placement.filters.resources import fill_rooms, take
from subsched.placement.tables.jobs import REQUEST

# A need is a column. TESTED_AT is the ledger's version when it was last found wanting, or one of the two below.
SCREEN, REACH, IN_ALL, EACH, ORDER_CLASS, ARRIVAL, TESTED_AT = range(7)
UNTESTED, VACANT = -1, 1 << 62

# A screen is a pod set's line, whose REQUEST is NOTHING where any gain may help, and then these.
# With GIVEN_BACK, the room of those pod sets of an OWNER counts as free.
PREEMPTS_BELOW, OWNER, GIVEN_BACK = range(4, 7)
NOTHING = -1
NEVER_PREEMPTS = -(1 << 62)
# In place of a view. With ANY_VIEW the ledger keeps none that is high enough, so any gain may help.
ANY_VIEW, NOT_ASKED, NO_ROOM = -1, -2, -3


@subroutine
def _given_back(table: Ints, amounts: Ints, slots: Rows, owners: Rows, screen: Ints, first_node: int) -> Ints:
    """What is overdrawn counts as merely full, since a replica that grows in place is not checked for all resources."""
    free, slot = np.empty(table[FREE].shape, np.int64), owners[screen[OWNER], reservations.FIRST_SLOT]
    for resource in range(len(free)):
        for place in range(free.shape[1]):
            left = table[FREE, resource, place]
            free[resource, place] = left if left == UNLIMITED else max(0, left)
    while slot != reservations.END:
        if slots[slot, COUNT] and (screen[GIVEN_BACK] >> slots[slot, POD_SET]) & 1:
            request, count = wide(slots[slot, reservations.REQUEST]), wide(slots[slot, COUNT])
            for on_node in range(1 + (slots[slot, NODE] != NO_NODE)):
                place = first_node + slots[slot, NODE] if on_node else wide(slots[slot, CLUSTER])
                take(free, amounts, request, place, -count)
        slot = slots[slot, reservations.NEXT]
    return free


@kernel(
    "i8(i8[:, ::1], i8[:, ::1], u1[:, ::1], i1[:, ::1], i8[::1], i8[:, :, :, ::1], i8[::1], i8[:, ::1], i8[:, ::1], "
    "i8[:, ::1], i4[:, ::1], i4[:, ::1], i8, i8, i8)"
)
def first_hopeful(
    needs: Ints, screens: Ints, reach: NDArray[np.uint8], verdicts: Codes, places: Ints, tables: Ints, floors: Ints,
    freed_at: Ints, amounts: Ints, layout: Ints, slots: Rows, owners: Rows, lowest_priority: int, since: int,
    last_freed_at: int,
) -> int:  # fmt: skip
    """The first need in queue order that room freed `since` may meet, or -1. Those that it cannot are marked tested.

    `reach` has a bit for each cluster that counts, and `places` ranks the order classes.
    """
    first_node = freed_at.shape[1]
    scratch, count = np.empty((3, first_node), np.int64), 0
    freed, among, rooms = scratch[0], scratch[1], scratch[2]
    for cluster in range(first_node):
        freed[count] = cluster
        count += freed_at[0, cluster] > since
    views = np.full(len(screens), NOT_ASKED)  # by screen: where to measure its room

    first, first_turn = -1, (VACANT, 0)
    for need in range(needs.shape[1]):
        tested_at, number = needs[TESTED_AT, need], np.uint64(needs[SCREEN, need])
        if tested_at >= last_freed_at or (views[number] == NO_ROOM and tested_at != UNTESTED):
            continue
        turn = places[np.uint64(needs[ORDER_CLASS, need])], needs[ARRIVAL, need]
        if turn >= first_turn:
            continue
        if tested_at == UNTESTED:
            first, first_turn = need, turn
            continue
        priority, bits, view, size = screens[number, PREEMPTS_BELOW], needs[REACH, need], views[number], 0
        if view == NOT_ASKED:
            view = 0 if priority <= lowest_priority else ANY_VIEW
            for other in range(1, len(floors) if view else 0):
                view = other if floors[other] >= priority and (view < 0 or floors[other] < floors[view]) else view
        marks = view if view > 0 and floors[view] == priority else 0  # a higher view misses some of its gains
        for at in range(count):
            size += (reach[bits, freed[at] >> 3] >> (freed[at] & 7)) & 1 and freed_at[marks, freed[at]] > tested_at
        is_hopeful = size > 0
        if is_hopeful and view != ANY_VIEW and screens[number, REQUEST] != NOTHING:
            table, screen, most, in_all, is_hopeful = tables[view], screens[number], 0, 0, False
            free = _given_back(table, amounts, slots, owners, screen, first_node) if screen[GIVEN_BACK] else table[FREE]
            fill_rooms(table, free, amounts, layout, verdicts, first_node, screen, freed[:count], rooms)
            for at in range(count):
                is_new = (reach[bits, freed[at] >> 3] >> (freed[at] & 7)) & 1 and freed_at[marks, freed[at]] > tested_at
                is_hopeful = is_hopeful or (is_new > 0 and rooms[at] >= needs[EACH, need])
                most = max(most, rooms[at])
            views[number], size = view if most else NO_ROOM, 0
            if is_hopeful and needs[IN_ALL, need] > needs[EACH, need]:
                for cluster in range(first_node):
                    among[size] = cluster
                    size += (reach[bits, cluster >> 3] >> (cluster & 7)) & 1
                fill_rooms(table, free, amounts, layout, verdicts, first_node, screen, among[:size], rooms)
                for at in range(size):
                    in_all += rooms[at]
                is_hopeful = in_all >= needs[IN_ALL, need]
        if is_hopeful:
            first, first_turn = need, turn
        else:
            needs[TESTED_AT, need] = last_freed_at
    return first
