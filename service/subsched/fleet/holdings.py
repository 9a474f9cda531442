"""Every booked cell of the fleet in one table, to answer "who is on this cluster?" without an index per cluster."""

import numpy as np
from numpy.typing import NDArray

from subsched.fleet.cells import CLUSTER, COUNT, NO_NODE, NODE, SLOT, Cells
from subsched.fleet.compiled import Mask, Rows, kernel

Marks = NDArray[np.int8]

OWNER, PRIORITY, DEMAND = range(3, 6)  # after CLUSTER, NODE and COUNT
VACANT = -1  # in CLUSTER; a vacant slot's NODE names the next vacant one
ALL_SLOTS = slice(None)
MAX_GROWTH_SLOTS = 1 << 17  # growing touches every new page, and must not stall the caller


@kernel("i8(i4[:, ::1], i8, i4[:, ::1], i8, i8, i8)", allocates=False)
def enter_cells(table: Rows, vacant: int, cells: Cells, owner: int, priority: int, demand: int) -> int:
    for at in range(cells.shape[1]):
        slot, vacant = vacant, table[vacant, NODE]
        cells[SLOT, at] = slot
        for field in range(SLOT):
            table[slot, field] = cells[field, at]
        table[slot, OWNER], table[slot, PRIORITY], table[slot, DEMAND] = owner, priority, demand
    return vacant


@kernel("i8(i4[:, ::1], i8, i4[:, ::1])", allocates=False)
def _vacate(table: Rows, vacant: int, cells: Cells) -> int:
    for at in range(cells.shape[1]):
        slot = cells[SLOT, at]
        table[slot, CLUSTER], table[slot, NODE] = VACANT, vacant
        vacant = slot
    return vacant


@kernel("i4[::1](i4[:, ::1], b1[::1], i8)")
def _find(table: Rows, clusters: Mask, below_priority: int) -> Rows:
    slots = np.empty(len(table), np.int32)
    found = 0
    for slot in range(len(table)):
        if table[slot, CLUSTER] != VACANT and clusters[table[slot, CLUSTER]] and table[slot, PRIORITY] < below_priority:
            slots[found] = slot
            found += 1
    return slots[:found]


@kernel("void(i4[:, ::1], i1[::1], i1[::1], i1[::1], i1[::1])", allocates=False)
def _mark(table: Rows, by_cluster: Marks, without_node: Marks, by_node: Marks, owners: Marks) -> None:
    for slot in range(len(table)):
        cluster, node = table[slot, CLUSTER], table[slot, NODE]
        if cluster != VACANT:
            mark = max(by_cluster[cluster], without_node[cluster] if node == NO_NODE else by_node[node])
            if mark:
                owners[table[slot, OWNER]] = max(owners[table[slot, OWNER]], mark)


class Holdings:
    def __init__(self) -> None:
        self.table: Rows = np.empty((0, 6), np.int32)  # resized in place: keep no view of it
        self._vacant = 0
        self._vacancies = 0

    def enter(self, cells: Cells, owner: int, priority: int, demand: int) -> None:
        vacant = self.prepare(cells.shape[1])
        self.entered(cells.shape[1], enter_cells(self.table, vacant, cells, owner, priority, demand))

    def prepare(self, slots: int) -> int:
        """Make room for a kernel to enter so many cells, and give the first vacant slot. `entered` must follow."""
        if slots > self._vacancies:
            self._grow(slots)
        return self._vacant

    def entered(self, slots: int, vacant: int) -> None:
        self._vacancies -= slots
        self._vacant = vacant

    def vacate(self, cells: Cells) -> None:
        self._vacancies += cells.shape[1]
        self._vacant = _vacate(self.table, self._vacant, cells)

    def find(self, clusters: Mask, below_priority: int = 1 << 32) -> Rows:
        """The slots that are booked on these clusters."""
        return _find(self.table, clusters, below_priority)

    def mark_owners(
        self, by_cluster: Marks, without_node: Marks, by_node: Marks, owners: Marks, slots: slice = ALL_SLOTS
    ) -> None:
        """Raise each owner's mark to that of the places it holds. `without_node` is by cluster too."""
        _mark(self.table[slots], by_cluster, without_node, by_node, owners)

    def cells(self, slots: Rows) -> Cells:
        cells = np.empty((4, len(slots)), np.int32)
        cells[:SLOT] = self.table[slots, : COUNT + 1].T
        cells[SLOT] = slots
        return cells

    def _grow(self, at_least: int) -> None:
        old = len(self.table)
        added = max(at_least, 256, min(old // 2, MAX_GROWTH_SLOTS))
        self.table.resize((old + added, 6), refcheck=False)
        self.table[old:, CLUSTER] = VACANT
        self.table[old:, NODE] = np.arange(old + 1, old + added + 1)
        self.table[-1, NODE] = self._vacant
        self._vacant = old
        self._vacancies += added
