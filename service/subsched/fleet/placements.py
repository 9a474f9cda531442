"""A placement: where the replicas of one subscription are, as an immutable value."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from subsched.fleet.compiled import Ints, Rows
from subsched.fleet.requests import Request

# A cell is the replicas of one pod set in one place: four int32. An IDLE cell binds a cluster that runs nothing.
POD_SET, CLUSTER, NODE, COUNT = range(4)
CELL_BYTES = 16
IDLE = NO_NODE = -1

Cells = Rows  # indexed by [field, cell]


class PodSet(Struct, frozen=True, gc=False):
    """A feed whose replicas are counted."""

    feed: str
    request: Request
    replicas: int = 0  # that are asked for; a placement's own are in its cells


class Placement(Struct, frozen=True, eq=False, gc=False):
    """Its form does not depend on how it came about.

    The pod sets are those that have replicas, by feed. The cells are by pod set, then cluster name, then node row.
    """

    pod_sets: tuple[PodSet, ...]
    packed: bytes

    @property
    def cells(self) -> Cells:
        return np.ndarray((len(self.packed) // CELL_BYTES, 4), np.int32, self.packed).T

    def same_as(self, other: "Placement") -> bool:
        pairs = zip(self.pod_sets, other.pod_sets, strict=False)
        return self.packed == other.packed and all(a.request is b.request and a.feed == b.feed for a, b in pairs)

    def totals(self) -> dict[str, int]:
        """The replicas of each feed."""
        numbers, totals = memoryview(self.packed).cast("i"), {}
        pod_sets, counts = numbers[POD_SET::4], numbers[COUNT::4].tolist()
        for number, pod_set in enumerate(self.pod_sets):
            totals[pod_set.feed] = sum(counts[bisect_left(pod_sets, number) : bisect_right(pod_sets, number)])
        return totals

    def amounts(self) -> Counter[str]:
        """All that it reserves, by resource."""
        return amounts_of(self.pod_sets, self.totals())

    def by_feed_and_cluster(self) -> dict[tuple[str, int], int]:
        """A cluster that is bound and idle has 0 under no feed."""
        numbers, feeds = memoryview(self.packed).cast("i").tolist(), [*(one.feed for one in self.pod_sets), ""]
        counts: dict[tuple[str, int], int] = {}
        for number, row, count in zip(numbers[POD_SET::4], numbers[CLUSTER::4], numbers[COUNT::4], strict=True):
            counts[feeds[number], row] = counts.get((feeds[number], row), 0) + count
        return counts

    def by_cluster(self, pod_sets: Sequence[PodSet], clusters: int) -> Ints:
        """The replicas of these pod sets' feeds, indexed by [pod set, cluster row]."""
        cells, width = self.cells if pod_sets is self.pod_sets else self.cells_as(pod_sets), np.int64(clusters)
        sums = np.bincount((cells[POD_SET] + 1) * width + cells[CLUSTER], cells[COUNT], (len(pod_sets) + 1) * clusters)
        return sums[clusters:].astype(np.int64).reshape(-1, clusters)

    def cells_as(self, pod_sets: Sequence[PodSet]) -> Cells:
        """A copy of the cells that refers to the same feeds among other pod sets. A feed that is not there is IDLE."""
        numbers = {pod_set.feed: number for number, pod_set in enumerate(pod_sets)}
        renumbered = np.array([*(numbers.get(pod_set.feed, IDLE) for pod_set in self.pod_sets), IDLE], np.int32)
        cells = self.cells.copy()
        cells[POD_SET] = renumbered[cells[POD_SET]]
        return cells

    def counts_in(self, other: "Placement") -> Rows:
        """For each cell, the replicas that another placement has of that feed in that place."""
        ours, theirs = _keys(self.cells), other.cells_as(self.pod_sets)
        order = (keys := _keys(theirs)).argsort()
        if not len(order):
            return np.zeros(len(ours), np.int32)
        at = order.take(keys.searchsorted(ours, sorter=order), mode="clip")
        counts: Rows = theirs[COUNT, at] * (keys[at] == ours) * (theirs[POD_SET, at] != IDLE)
        return counts

    def recounted(self, counts: Rows | Ints) -> "Placement":
        """The same places with other counts. Those at zero are left, and so are idle ones below zero."""
        cells = self.cells.copy()
        cells[COUNT] = counts
        return packed(self.pod_sets, cells.compress(counts + (cells[POD_SET] == IDLE) > 0, axis=1))


NOWHERE = Placement((), b"")


def bound_rows(placement: Placement) -> set[int]:
    return set(memoryview(placement.packed).cast("i")[CLUSTER::4])


def lost_rows(old: Placement, new: Placement) -> list[int]:
    """The clusters that are left, or where a feed has fewer replicas than it had."""
    after = new.by_feed_and_cluster()
    fewer = {row for (feed, row), count in old.by_feed_and_cluster().items() if count > after.get((feed, row), 0)}
    return sorted(fewer | (bound_rows(old) - bound_rows(new)))


def amounts_of(pod_sets: Sequence[PodSet], replicas: dict[str, int]) -> Counter[str]:
    """By resource, what so many replicas of each feed take."""
    amounts: Counter[str] = Counter()
    for pod_set in pod_sets:
        for name, amount in pod_set.request.amounts.items():
            amounts[name] += amount * replicas[pod_set.feed]
    return amounts


def packed(pod_sets: Sequence[PodSet], cells: Cells) -> Placement:
    """The placement of cells that are in order."""
    if not cells.size:
        return NOWHERE
    used = np.bincount(cells[POD_SET] + 1, minlength=len(pod_sets) + 1)[1:] > 0
    if not used.all():
        cells = cells.copy()
        cells[POD_SET] = np.append(used.cumsum() - 1, IDLE)[cells[POD_SET]]
        pod_sets = [pod_set for pod_set, has_cells in zip(pod_sets, used.tolist(), strict=True) if has_cells]
    return Placement(tuple(pod_sets), cells.T.tobytes())


def gathered(pod_sets: Sequence[PodSet], cells: Cells, name_rank: Ints) -> Placement:
    """The placement of pod sets and cells in any order, with any number of cells for a place."""
    by_feed = sorted(range(len(pod_sets)), key=lambda number: pod_sets[number].feed)
    busy = np.zeros(len(name_rank), np.bool_)
    busy[cells[CLUSTER, cells[COUNT] > 0]] = True
    cells = cells.compress((cells[COUNT] > 0) | ((cells[POD_SET] == IDLE) & ~busy[cells[CLUSTER]]), axis=1)
    if not cells.size:
        return NOWHERE
    cells[POD_SET] = np.append(np.argsort(by_feed), IDLE)[cells[POD_SET]]
    cells = cells[:, np.lexsort((cells[NODE], name_rank[cells[CLUSTER]], cells[POD_SET]))]
    firsts = np.flatnonzero(np.diff(_keys(cells), prepend=-1))
    merged = cells[:, firsts]
    merged[COUNT] = np.add.reduceat(cells[COUNT], firsts)
    return packed([pod_sets[number] for number in by_feed], merged)


def make_cells(cells: Sequence[Sequence[int]]) -> Cells:
    return np.array(cells, np.int32).reshape(-1, 4).T


def first_replicas(counts: Rows | Ints, replicas: int) -> Ints:
    """Counts that keep only so many replicas, from the front."""
    kept: Ints = np.clip(replicas - (counts.cumsum() - counts), 0, counts)
    return kept


def _keys(cells: Cells) -> Ints:
    keys: Ints = ((cells[POD_SET] + np.int64(1)) << 50) + (cells[CLUSTER] * np.int64(1 << 28)) + (cells[NODE] + 1)
    return keys
