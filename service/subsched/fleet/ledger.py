"""The reservation ledger: every replica that a decision placed, charged to its place and its namespace."""

from collections import defaultdict

import numpy as np
from msgspec import Struct

from subsched.fleet.books import (
    BIND_IF_LISTED,
    CAPACITY,
    FOREIGN,
    FULL_LOAD,
    LOAD,
    UNLIMITED,
    Books,
    refund,
    set_limits,
    unlimited_table,
)
from subsched.fleet.cells import CLUSTER, SLOT, Cells
from subsched.fleet.compiled import Ints, Mask, Rows
from subsched.fleet.demands import Demand, Demands
from subsched.fleet.holdings import DEMAND, Holdings

MAX_VIEWS = 16


class Share(Struct, frozen=True, eq=False, gc=False):
    """The replicas of one feed."""

    feed: str
    demand: Demand
    cells: Cells
    total: int


class Ledger:
    def __init__(self, demands: Demands) -> None:
        self.books = Books(unlimited_table(BIND_IF_LISTED, 8), unlimited_table(BIND_IF_LISTED, 8))
        self.holdings = Holdings()
        self.version = 1  # grows with every change that could alter a plan
        self.freed_clusters: set[int] = set()  # these two are emptied by whoever wakes the waiting
        self.freed_namespaces: set[str] = set()
        self._demands = demands
        self._ranks: Rows = np.zeros(1, np.int32)  # by slot
        self._replicas: defaultdict[str, dict[Demand, int]] = defaultdict(dict)  # by namespace
        self._shares_by_priority: defaultdict[int, int] = defaultdict(int)
        self._views: dict[int, Books] = {}  # by priority: the books without anything below it

    def book(self, share: Share, owner: int, priority: int, namespace: str) -> None:
        self.books.charge(share.cells, share.demand.request, 1)
        self.holdings.enter(share.cells, owner, priority, share.demand.id)
        self.count(share, priority, namespace)

    def count(self, share: Share, priority: int, namespace: str) -> None:
        """The rest of booking, for a share that is in the books and the holdings."""
        self.version += 1
        demand, replicas = share.demand, self._replicas[namespace]
        if share.total:
            replicas[demand] = replicas.get(demand, 0) + share.total
        self._shares_by_priority[priority] += 1
        if self._views:
            self._charge_views(share, priority, 1)

    def release(self, share: Share, priority: int, namespace: str) -> None:
        self.version += 1
        self.books.charge(share.cells, share.demand.request, -1)
        self.holdings.vacate(share.cells)
        self._charge_views(share, priority, -1)
        self._shares_by_priority[priority] -= 1
        if not self._shares_by_priority[priority]:
            del self._shares_by_priority[priority]
        replicas = self._replicas[namespace]
        if share.total:
            replicas[share.demand] -= share.total
            if not replicas[share.demand]:
                del replicas[share.demand]
        if not replicas:
            del self._replicas[namespace]

    def rank(self, shares: tuple[Share, ...]) -> None:
        """Order the slots of one owner's booked shares, since their numbers depend on history."""
        if (missing := len(self.holdings.table) - len(self._ranks)) > 0:
            self._ranks = np.pad(self._ranks, (0, missing))
        for rank, share in enumerate(shares):
            self._ranks[share.cells[SLOT]] = rank

    def ranks(self, slots: Rows) -> Rows:
        """They mean something only between slots of one owner, which are ranked if it has several shares."""
        return self._ranks.take(slots, mode="clip")

    def mark_freed(self, cells: Cells, namespace: str) -> None:
        if cells.size:
            self.freed_clusters.update(cells[CLUSTER].tolist())
            self.freed_namespaces.add(namespace)

    def reserved_by(self, namespace: str, resource: str) -> int:
        replicas = self._replicas.get(namespace, {})
        return sum(count * demand.amounts.get(resource, 0) for demand, count in replicas.items())

    def lowest_priority(self, default: int) -> int:
        return min(self._shares_by_priority, default=default)

    def priorities_below(self, priority: int) -> list[int]:
        return sorted(held for held in self._shares_by_priority if held < priority)

    def without_lower(self, priority: int) -> Books:
        """The books as they would be with everything of lower priority evicted."""
        lower = self.priorities_below(priority)
        if not lower:
            return self.books
        floor = lower[-1] + 1
        if floor not in self._views:
            if len(self._views) == MAX_VIEWS:
                del self._views[next(iter(self._views))]
            view = self._views[floor] = Books(self.books.clusters.copy(), self.books.nodes.copy())
            slots = self.holdings.find(np.ones(view.clusters.shape[2], np.bool_), floor)
            demand_ids = self.holdings.table[slots, DEMAND]
            refund(view.clusters, view.nodes, self.holdings.cells(slots), demand_ids, self._demands.amounts)
        return self._views[floor]

    def limit_cluster(self, row: int, capacity: Ints, foreign: Ints) -> None:
        if self._limit([books.clusters for books in (self.books, *self._views.values())], row, capacity, foreign):
            self.freed_clusters.add(row)

    def limit_node(self, row: int, cluster: int, capacity: Ints, foreign: Ints) -> None:
        if self._limit([books.nodes for books in (self.books, *self._views.values())], row, capacity, foreign):
            self.freed_clusters.add(cluster)

    def resize(self, cluster_rows: int, node_rows: int) -> None:
        """Make room for more rows, or for resources that were admitted since."""
        resources = len(self._demands.resource_ids)
        self.books.clusters = _resized(self.books.clusters, resources, cluster_rows)
        self.books.nodes = _resized(self.books.nodes, resources, node_rows)
        self._views.clear()

    def _limit(self, tables: list[Ints], row: int, capacity: Ints, foreign: Ints) -> bool:
        if tables[0][: FOREIGN + 1, :, row].tolist() == [capacity.tolist(), foreign.tolist()]:
            return False
        self.version += 1
        for view in tables[1:]:
            set_limits(view, row, capacity, foreign)
        return set_limits(tables[0], row, capacity, foreign)

    def _charge_views(self, share: Share, priority: int, sign: int) -> None:
        for floor, view in self._views.items():
            if priority >= floor:
                view.charge(share.cells, share.demand.request, sign)


def _resized(table: Ints, resources: int, rows: int) -> Ints:
    _, old_resources, old_rows = table.shape
    larger = unlimited_table(resources, rows)
    larger[:, :old_resources, :old_rows] = table
    limited: Mask = np.zeros(rows, np.bool_)
    limited[:old_rows] = (table[CAPACITY] != UNLIMITED).any(axis=0)
    larger[:, old_resources:, limited] = 0
    larger[LOAD, old_resources:, limited] = FULL_LOAD
    return larger
