"""The kernels that keep reservations: every cell of the fleet in one table, charged to its place and its namespace.

An owner is one placement. Its cells are a chain of slots in the table, and so are the vacant slots.
"""

import numpy as np

from subsched.fleet.accounts import FREE, MEMORY_ID, UNLIMITED, reserve
from subsched.fleet.compiled import BYTES, Codes, Ints, Mask, Rows, inlined, kernel, subroutine, wide
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, NODE, POD_SET

# A slot's fields, after those of its cell. YOUNG of its replicas are so until MATURES_AT; see `youth`.
OWNER, REQUEST, NEXT, YOUNG, MATURES_AT, SLOT_FIELDS = range(4, 10)
USED_RESOURCES = MEMORY_ID + 1  # those whose usage is reported
VACANT = END = -1  # in OWNER; in NEXT and FIRST_SLOT

# An owner's fields. BOOKINGS counts its changes, and wraps around.
FIRST_SLOT, PRIORITY, SEED, EVICTED_BY, BOOKINGS = range(5)
BY_REPLICA, BY_CLUSTER, AS_A_WHOLE = range(3)

LOOKAHEAD = (
    8  # how far among the new cells an old one is looked for; one that is missed counts as freed, and its twin as young
)
FREED, OVERDREW, RESULT_BITS = 1, 2, 2


@inlined
def reserve_cell(
    table: Ints, amounts: Ints, first_node: int, request: int, cluster: int, node: int, count: int
) -> None:
    for resource in range(amounts.shape[1]):
        for place in range(1 + (node != NO_NODE) if amounts[request, resource] else 0):
            reserve(table, resource, first_node + node if place else cluster, amounts[request, resource], wide(count))


@inlined
def count_young(totals: Ints, amounts: Ints, slots: Rows, slot: int, sign: int) -> None:
    for resource in range(USED_RESOURCES if slots[slot, YOUNG] else 0):
        totals[resource, slots[slot, CLUSTER]] += sign * slots[slot, YOUNG] * amounts[slots[slot, REQUEST], resource]


@subroutine
def reserve_cells(
    table: Ints, quota: Ints, amounts: Ints, first_node: int, requests: Ints, cells: Rows, sign: int, paid: int
) -> None:
    """Charge flat cells `sign` times to their places, and `paid` times to a quota."""
    first = wide(0)
    while first < len(cells):
        pod_set, end, replicas = cells[first + POD_SET], first, 0
        while end < len(cells) and cells[end + POD_SET] == pod_set:
            end, replicas = end + 4, replicas + cells[end + COUNT]
        for resource in range(amounts.shape[1] if replicas else 0):  # one at a time, so that writes are close together
            amount = amounts[requests[pod_set], resource]
            for at in range(first, end if amount else 0, 4):
                reserve(table, resource, wide(cells[at + CLUSTER]), amount, sign * cells[at + COUNT])
                if cells[at + NODE] != NO_NODE:
                    reserve(table, resource, first_node + cells[at + NODE], amount, sign * cells[at + COUNT])
            reserve(quota, resource, wide(0), amount, paid * replicas)
        first = end


@kernel(f"void(i8[:, :, ::1], i8[:, :, ::1], i8[:, ::1], i8, i8[::1], {BYTES}, i8, i8)")
def charge(
    table: Ints, quota: Ints, amounts: Ints, first_node: int, requests: Ints, packed: bytes, sign: int, paid: int
) -> None:
    """As `reserve_cells`."""
    reserve_cells(table, quota, amounts, first_node, requests, np.frombuffer(packed, np.int32), sign, paid)


@kernel(
    "i8(i8[:, :, :, ::1], i8[::1], i8[:, ::1], i8[:, :, ::1], i8[:, ::1], i4[:, ::1], i4[:, ::1], i8[::1], "
    f"{BYTES}, {BYTES}, i8, i8, i8, i8, i8, i8, i8[:, ::1], i8, i8)"
)
def rebook(
    tables: Ints, floors: Ints, freed_at: Ints, quota: Ints, amounts: Ints, slots: Rows, owners: Rows, requests: Ints,
    held: bytes, packed: bytes, owner: int, priority: int, seed: int, evicted_by: int, vacant: int, version: int,
    young: Ints, now: int, matures_at: int,
) -> int:  # fmt: skip
    """Replace the cells that an owner `held`. Returns the first vacant slot, above the bits FREED and OVERDREW."""
    cells, first_node, old_requests = np.frombuffer(packed, np.int32), freed_at.shape[1], requests[len(requests) // 2 :]
    slot, old_priority, twin, freed = owners[owner, FIRST_SLOT], owners[owner, PRIORITY], 0, 0
    twins = np.zeros((len(cells) // 4, 3), np.int64)  # for each new cell: its twin's COUNT, YOUNG and MATURES_AT
    while slot != END:
        pod_set, cluster, node = slots[slot, POD_SET], slots[slot, CLUSTER], slots[slot, NODE]
        count, request, following = slots[slot, COUNT], slots[slot, REQUEST], slots[slot, NEXT]
        old_requests[pod_set], is_kept = request, not count
        for at in range(twin, min(len(cells), twin + 4 * LOOKAHEAD), 4):
            if count and cells[at + POD_SET] == pod_set and cells[at + CLUSTER] == cluster and cells[at + NODE] == node:
                is_kept = cells[at + COUNT] >= count and requests[pod_set] == request and priority >= old_priority
                twin, grew = at + 4, False
                for resource in range(USED_RESOURCES):
                    grew |= amounts[requests[pod_set], resource] > amounts[request, resource]
                twins[at // 4, 0], twins[at // 4, 2] = 0 if grew else count, slots[slot, MATURES_AT]
                twins[at // 4, 1] = 0 if grew or slots[slot, MATURES_AT] <= now else slots[slot, YOUNG]
                break
        for view in range(0 if is_kept else len(tables)):
            if old_priority >= floors[view]:
                freed_at[view, cluster], freed = version, FREED
        count_young(young, amounts, slots, slot, -1)
        slots[slot, OWNER], slots[slot, NEXT] = VACANT, vacant
        vacant, slot = slot, following
    for view in range(len(tables)):
        table, paid, old_cells = tables[view], wide(view == 0), np.frombuffer(held, np.int32)
        if old_priority >= floors[view]:
            reserve_cells(table, quota, amounts, first_node, old_requests, old_cells, wide(-1), -paid)
        if priority >= floors[view]:
            reserve_cells(table, quota, amounts, first_node, requests, cells, wide(1), paid)
    for at in range(len(cells) - 4, -1, -4):
        request = requests[cells[at + POD_SET]] if cells[at + COUNT] else 0
        following, slot, vacant = slot, vacant, slots[vacant, NEXT]
        for field in range(4):
            slots[slot, field] = cells[at + field]
        slots[slot, OWNER], slots[slot, REQUEST], slots[slot, NEXT] = owner, request, following
        added = cells[at + COUNT] - twins[at // 4, 0]
        is_renewed = added > 0 and matures_at > now
        slots[slot, YOUNG] = max(0, twins[at // 4, 1] + (added if is_renewed else min(0, added)))
        slots[slot, MATURES_AT] = matures_at if is_renewed else twins[at // 4, 2]
        count_young(young, amounts, slots, slot, 1)
    owners[owner, FIRST_SLOT], owners[owner, PRIORITY], owners[owner, SEED] = slot, priority, seed
    owners[owner, EVICTED_BY] = evicted_by
    owners[owner, BOOKINGS] += 1
    for resource in range(amounts.shape[1]):
        freed |= OVERDREW if UNLIMITED < quota[FREE, resource, 0] < 0 else 0
    return (vacant << RESULT_BITS) + freed


@kernel("void(i8[:, :, ::1], i8[:, ::1], i8, i4[:, ::1], i4[:, ::1], i8)")
def release_below(table: Ints, amounts: Ints, first_node: int, slots: Rows, owners: Rows, floor: int) -> None:
    for at in range(len(slots)):
        if slots[at, OWNER] != VACANT and owners[slots[at, OWNER], PRIORITY] < floor:
            cluster, node = slots[at, CLUSTER], slots[at, NODE]
            reserve_cell(table, amounts, first_node, slots[at, REQUEST], cluster, node, -slots[at, COUNT])


@kernel("void(i4[:, ::1], i1[::1], i1[::1], i1[::1], i1[::1])")
def mark_owners(slots: Rows, by_cluster: Codes, without_node: Codes, by_node: Codes, marks: Codes) -> None:
    """Raise each owner's mark to that of the places it holds. `without_node` is by cluster too."""
    for at in range(len(slots)):
        cluster, node, owner = slots[at, CLUSTER], slots[at, NODE], slots[at, OWNER]
        if owner != VACANT:
            mark = max(by_cluster[cluster], without_node[cluster] if node == NO_NODE else by_node[node])
            if mark:
                marks[owner] = max(marks[owner], mark)


@kernel("void(i4[:, ::1], b1[::1])")
def mark_bound(slots: Rows, bound: Mask) -> None:
    for at in range(len(slots)):
        if slots[at, OWNER] != VACANT:
            bound[slots[at, CLUSTER]] = True
