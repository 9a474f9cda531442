"""Accounts: what a cluster, a node or a namespace has and what is reserved there, as a table of int64.

A table is indexed by [plane, resource, account]. The fleet's has the clusters first and the nodes after them, and each
of those accounts is a *place*. A replica on a node is charged to its cluster as well.
"""

import numpy as np

from subsched.fleet.compiled import Ints, inlined, kernel

# Reservations on an unlimited cluster may pass 2^63, so the true amount is RESERVED + CARRY * 2^64.
# FREE is derived by every write, and is below zero where more is reserved than there is.
CAPACITY, FOREIGN, RESERVED, CARRY, FREE = range(5)

UNLIMITED = -(1 << 63)  # in CAPACITY and FREE
OVERDRAWN = UNLIMITED + 1  # in FREE: too far below zero to say how far

CPU_ID, MEMORY_ID, STORAGE_ID, PODS_ID = range(4)
BIND_IF_LISTED = 4  # the resources above; of any other, a place has none unless it lists it

UNCHANGED, CHANGED, GAINED = range(3)


@inlined
def _derive(table: Ints, resource: int, account: int) -> None:
    capacity = table[CAPACITY, resource, account]
    free = max(0, capacity - table[FOREIGN, resource, account]) - table[RESERVED, resource, account]
    if table[CARRY, resource, account]:
        free = OVERDRAWN
    table[FREE, resource, account] = UNLIMITED if capacity == UNLIMITED else free


@inlined
def reserve(table: Ints, resource: int, account: int, amount: int, count: int) -> None:
    """Charge so many times an amount to an account, or release it if the count is negative."""
    before = table[RESERVED, resource, account]
    after = np.int64(np.uint64(before) + np.uint64(count) * np.uint64(amount))
    # Floats are far too coarse for the amount, and far finer than the 2^64 steps in which it wraps.
    lost = float(before) + float(count) * float(amount) - float(after)
    if abs(lost) > 2.0**63:
        table[CARRY, resource, account] += round(lost / 2.0**64)
    table[RESERVED, resource, account] = after
    _derive(table, resource, account)


@kernel("i8(i8[:, :, :, ::1], i8, i8[:, ::1])")
def set_limits(tables: Ints, account: int, limits: Ints) -> int:
    """Write an account's CAPACITY and FOREIGN in each table. Says whether they changed, and whether it gained room."""
    change = UNCHANGED
    for resource in range(limits.shape[1]):
        had, others = tables[0, CAPACITY, resource, account], tables[0, FOREIGN, resource, account]
        capacity, foreign = limits[CAPACITY, resource], limits[FOREIGN, resource]
        if capacity != had or foreign != others:
            gained = had != UNLIMITED and (capacity == UNLIMITED or capacity - foreign > had - others)
            change = max(change, GAINED if gained else CHANGED)
            for view in range(len(tables)):
                tables[view, CAPACITY, resource, account] = capacity
                tables[view, FOREIGN, resource, account] = foreign
                _derive(tables[view], resource, account)
    return change


def reserved_amount(table: Ints, resource: int, account: int) -> int:
    return int(table.item(RESERVED, resource, account) + (table.item(CARRY, resource, account) << 64))


def unlimited_table(resources: int, accounts: int) -> Ints:
    table = np.zeros((FREE + 1, resources, accounts), np.int64)
    table[CAPACITY] = table[FREE] = UNLIMITED
    return table
