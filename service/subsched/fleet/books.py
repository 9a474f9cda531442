"""What each cluster and node has, and what is promised, as int64 tables indexed by [plane, resource, row]."""

import numpy as np

from subsched.fleet.cells import CLUSTER, COUNT, NO_NODE, NODE, Cells
from subsched.fleet.compiled import Ints, kernel, subroutine

# Reservations on an unlimited cluster may pass 2^63, so the true amount is RESERVED + CARRY * 2^64.
# FREE and LOAD are derived, and kept current by every write.
CAPACITY, FOREIGN, RESERVED, CARRY, FREE, LOAD = range(6)
PLANES = 6

UNLIMITED = -1  # in CAPACITY, FREE and LOAD
LOAD_BITS = 40
FULL_LOAD = 1 << LOAD_BITS  # LOAD is a fraction of this, rounded up so that thirds add up to a whole

CPU_ID, MEMORY_ID, STORAGE_ID, PODS_ID = range(4)
BIND_IF_LISTED = 4  # the resources above; of any other, a place has none unless it lists it

RESOURCE, AMOUNT = range(2)  # the rows of a request: what one replica takes


@subroutine
def _derive(table: Ints, resource: int, row: int) -> None:
    capacity, reserved = table[CAPACITY, resource, row], table[RESERVED, resource, row]
    if capacity == UNLIMITED:
        table[FREE, resource, row] = table[LOAD, resource, row] = UNLIMITED
        return
    ours = capacity - table[FOREIGN, resource, row]
    free = 0 if table[CARRY, resource, row] or reserved > ours else ours - reserved
    table[FREE, resource, row] = free
    table[LOAD, resource, row] = int((capacity - free) / capacity * FULL_LOAD) + 1 if capacity else FULL_LOAD


@subroutine
def _add(table: Ints, resource: int, row: int, count: int, amount: int) -> None:
    before = table[RESERVED, resource, row]
    after = np.int64(np.uint64(before) + np.uint64(count) * np.uint64(amount))
    # Floats are far too coarse for the amount, and far finer than the 2^64 steps in which it wraps.
    lost = float(before) + float(count) * float(amount) - float(after)
    if abs(lost) > 2.0**63:
        table[CARRY, resource, row] += round(lost / 2.0**64)
    table[RESERVED, resource, row] = after
    _derive(table, resource, row)


@kernel("void(i8[:, :, ::1], i8[:, :, ::1], i4[:, ::1], i8[:, ::1], i8)", allocates=False)
def charge(clusters: Ints, nodes: Ints, cells: Cells, request: Ints, sign: int) -> None:
    for item in range(request.shape[1]):
        resource, amount = request[RESOURCE, item], request[AMOUNT, item]
        for at in range(cells.shape[1]):
            _add(clusters, resource, cells[CLUSTER, at], sign * cells[COUNT, at], amount)
            if cells[NODE, at] != NO_NODE:
                _add(nodes, resource, cells[NODE, at], sign * cells[COUNT, at], amount)


@kernel("void(i8[:, :, ::1], i8[:, :, ::1], i4[:, ::1], i4[::1], i8[:, ::1])", allocates=False)
def refund(clusters: Ints, nodes: Ints, cells: Cells, demand_ids: Cells, amounts: Ints) -> None:
    """Release cells of many demands at once. `amounts` is indexed by [demand, resource]."""
    for at in range(cells.shape[1]):
        for resource in range(amounts.shape[1]):
            amount = amounts[demand_ids[at], resource]
            if amount:
                _add(clusters, resource, cells[CLUSTER, at], -cells[COUNT, at], amount)
                if cells[NODE, at] != NO_NODE:
                    _add(nodes, resource, cells[NODE, at], -cells[COUNT, at], amount)


@kernel("b1(i8[:, :, ::1], i8, i8[::1], i8[::1])", allocates=False)
def set_limits(table: Ints, row: int, capacity: Ints, foreign: Ints) -> bool:
    """Say what a place has, and what others use of it. Returns whether it gained any room."""
    gained = False
    for resource in range(len(capacity)):
        was = table[CAPACITY, resource, row]
        if was != UNLIMITED:
            ours = was - table[FOREIGN, resource, row]
            gained |= capacity[resource] == UNLIMITED or capacity[resource] - foreign[resource] > ours
        table[CAPACITY, resource, row] = capacity[resource]
        table[FOREIGN, resource, row] = foreign[resource]
        _derive(table, resource, row)
    return gained


def reserved_amount(table: Ints, resource: int, row: int) -> int:
    return int(table[RESERVED, resource, row]) + (int(table[CARRY, resource, row]) << 64)


def unlimited_table(resources: int, rows: int) -> Ints:
    table = np.zeros((PLANES, resources, rows), np.int64)
    table[[CAPACITY, FREE, LOAD]] = UNLIMITED
    return table


class Books:
    """One table for clusters and one for nodes. A replica on a node is charged to its cluster as well."""

    __slots__ = ("clusters", "nodes")

    def __init__(self, clusters: Ints, nodes: Ints) -> None:
        self.clusters = clusters
        self.nodes = nodes

    def charge(self, cells: Cells, request: Ints, sign: int) -> None:
        charge(self.clusters, self.nodes, cells, request, sign)
