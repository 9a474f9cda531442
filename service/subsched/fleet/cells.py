"""Cells say where replicas are: one column for each place, with its cluster, its node and a count.

They are sorted by cluster name, then by node row. A count of zero binds a cluster without running anything there.
"""

import numpy as np

from subsched.fleet.compiled import Ints, Mask, Rows, kernel

Cells = Rows

CLUSTER, NODE, COUNT, SLOT = range(4)  # SLOT is the cell's place in `Holdings`, once it is booked
NO_NODE = -1
NO_CELLS: Cells = np.empty((4, 0), np.int32)


def make_cells(
    clusters: Ints | Rows | list[int], counts: Ints | list[int] | int, nodes: list[int] | int = NO_NODE
) -> Cells:
    cells = np.empty((4, len(clusters)), np.int32)
    cells[CLUSTER], cells[NODE], cells[COUNT] = clusters, nodes, counts
    return cells


def select(cells: Cells, mask: Mask) -> Cells:
    return cells.compress(mask, axis=1)


def recount(cells: Cells, counts: Ints | Rows) -> Cells:
    """The same places with other counts, less those that are now empty."""
    changed = cells.copy()
    changed[COUNT] = counts
    return select(changed, counts > 0)


def total(cells: Cells) -> int:
    return sum(cells[COUNT].tolist())


def same_cells(left: Cells, right: Cells) -> bool:
    return left is right or left[:SLOT].tobytes() == right[:SLOT].tobytes()


def keep_first(cells: Cells, replicas: int) -> Cells:
    counts = cells[COUNT]
    return recount(cells, np.minimum(counts, replicas - (counts.cumsum() - counts)))


@kernel("i4[:, ::1](i4[:, ::1], i4[:, ::1], i8, i8[::1])")
def combine(left: Cells, right: Cells, sign: int, name_rank: Ints) -> Cells:
    """`left + sign * right`, place by place. A subtraction drops the places that it leaves with nothing."""
    lefts, rights = left.shape[1], right.shape[1]
    merged = np.empty((4, lefts + rights), np.int32)
    i = j = size = 0
    while i < lefts or j < rights:
        if i == lefts or j == rights:
            order = 1 if i == lefts else -1
        elif left[CLUSTER, i] == right[CLUSTER, j]:
            order = left[NODE, i] - right[NODE, j]
        else:
            order = name_rank[left[CLUSTER, i]] - name_rank[right[CLUSTER, j]]
        source, at = (left, i) if order <= 0 else (right, j)
        count = (left[COUNT, i] if order <= 0 else 0) + (sign * right[COUNT, j] if order >= 0 else 0)
        if count > 0 or sign > 0:
            merged[CLUSTER, size] = source[CLUSTER, at]
            merged[NODE, size] = source[NODE, at]
            merged[COUNT, size] = count
            size += 1
        i += order <= 0
        j += order >= 0
    cells = np.empty((4, size), np.int32)
    for field in range(SLOT):
        for at in range(size):
            cells[field, at] = merged[field, at]
    return cells
