"""The fleet: clusters, nodes, quotas and the ledger, kept in step with each other.

Changes are stored at once and collected; `refresh` brings what is derived up to date, and reports them.
"""

import heapq
from collections.abc import Callable, Iterable

import numpy as np
from msgspec import Struct

from subsched.fleet.books import CAPACITY, FOREIGN, RESERVED, UNLIMITED, reserved_amount
from subsched.fleet.clusters import UP, Clusters
from subsched.fleet.compiled import Ints
from subsched.fleet.demands import Demand, Demands
from subsched.fleet.ledger import Ledger
from subsched.fleet.nodes import Nodes
from subsched.fleet.quotas import Quotas
from subsched.model.limits import MAX_AMOUNT
from subsched.model.objects import Cluster, Labels, Needs, Node


class FleetChanges(Struct):
    """Sets of cluster rows, but for `node_rows`."""

    reported: set[int] = set()  # an event came, whatever it said
    altered: set[int] = set()  # the cluster or one of its nodes differs in any way
    standing: dict[int, Labels | None] = {}  # subscriptions may have gained or lost it; with its labels before
    nodes: set[int] = set()  # replicas may have gained or lost a node
    node_rows: set[int] = set()  # those nodes
    switched: set[int] = set()  # it began or ceased to report nodes


class Fleet:
    def __init__(self, failover_seconds: float) -> None:
        self.failover_seconds = failover_seconds
        self.now = 0.0
        self.clusters = Clusters()
        self.nodes = Nodes()
        self.demands = Demands()
        self.ledger = Ledger(self.demands)
        self.quotas = Quotas(self.ledger)
        self.has_nodes = False
        self.epoch = 0  # grows whenever what was worked out from labels, taints or readiness is out of date
        self.on_reconsider: list[Callable[[], None]] = []  # called then
        self.changed = False
        self._changes = FleetChanges()
        self._recount: set[int] = set()  # clusters whose limits must be summed from their nodes again
        self._with_nodes: set[int] = set()
        self._alarms: list[tuple[float, int]] = []
        self._armed: set[tuple[float, int]] = set()
        self.nodes.group(len(self.clusters.present))

    def admit(self, resources: Iterable[str]) -> None:
        if self.demands.admit(resources):
            self._resize()

    def demand(self, needs: Needs) -> Demand:
        demand = self.demands.known(needs)
        if demand is None:
            self.admit(name for name, _ in needs.requests)
            demand = self.demands.of(needs)
        return demand

    def cluster_row(self, name: str) -> int:
        row = self.clusters.rows.get(name)
        if row is None:
            row = self.clusters.add_row(name, self.now)
            if row == self.ledger.books.clusters.shape[2]:
                self._resize()
                self.nodes.group(len(self.clusters.present))
            self.reconsider(row)
        return row

    def node_row(self, cluster: int, name: str) -> int:
        row = self.nodes.rows.get((cluster, name))
        if row is None:
            row = self.nodes.add_row(cluster, name)
            if row == self.ledger.books.nodes.shape[2]:
                self._resize()
        return row

    def put_cluster(self, name: str, cluster: Cluster | None) -> None:
        if cluster:
            self.admit(resource for resource, _ in cluster.allocatable)
        row = self.cluster_row(name)
        old = self.clusters.objects[row]
        self.changed = True
        self._changes.reported.add(row)
        if cluster != old:
            self._changes.altered.add(row)
        if self.clusters.put(row, cluster, self.now):
            self._changes.standing.setdefault(row, old.labels if old else None)
            self.reconsider(row)
        if not self.nodes.reported[row]:
            self._limit_as_reported(row)

    def put_node(self, cluster_name: str, name: str, node: Node | None) -> None:
        if node:
            self.admit(resource for resource, _ in node.allocatable + node.requested)
        cluster = self.cluster_row(cluster_name)
        row = self.node_row(cluster, name)
        if node == self.nodes.objects[row]:
            return
        self.changed = True
        self._changes.altered.add(cluster)
        self._recount.add(cluster)
        if self.nodes.put(row, node):
            self._changes.nodes.add(cluster)
            self._changes.node_rows.add(row)
            self.ledger.freed_clusters.add(cluster)
            self.ledger.version += 1
        if node:
            capacity, foreign = self.demands.capacity(node.allocatable), self.demands.vector(node.requested)
            self.ledger.limit_node(row, cluster, capacity, foreign)

    def set_foreign(self, row: int, foreign: Ints) -> None:
        if not self.nodes.reported[row]:
            self.ledger.limit_cluster(row, self.ledger.books.clusters[CAPACITY, :, row].copy(), foreign)
            self._changes.reported.add(row)
            self.changed = True

    def reconsider(self, row: int) -> None:
        """Who may be on this cluster has to be worked out again."""
        self.changed = True
        self.epoch += 1
        for forget in self.on_reconsider:
            forget()
        self.ledger.version += 1
        self.ledger.freed_clusters.add(row)
        self._changes.reported.add(row)
        self._changes.standing.setdefault(row, self.clusters.labels_of(row))

    def alarm(self, time: float, row: int) -> None:
        """Reconsider a cluster at a time to come."""
        if self.now < time < UP and (time, row) not in self._armed:
            self._armed.add((time, row))
            heapq.heappush(self._alarms, (time, row))

    def backdate_outage(self, row: int, since: float) -> None:
        self._armed.discard((float(self.clusters.down_since[row]) + self.failover_seconds, row))
        self.clusters.down_since[row] = since
        self.reconsider(row)

    def next_alarm(self) -> float | None:
        return self._alarms[0][0] if self._alarms else None

    def advance(self, now: float) -> None:
        self.now = now
        while self._alarms and self._alarms[0][0] <= now:
            due = heapq.heappop(self._alarms)
            if due in self._armed:
                self._armed.remove(due)
                self.reconsider(due[1])

    def refresh(self) -> FleetChanges:
        changes, self._changes, self.changed = self._changes, FleetChanges(), False
        for row in changes.standing:
            self.alarm(float(self.clusters.down_since[row]) + self.failover_seconds, row)
        if self._recount:
            self.nodes.group(len(self.clusters.present))
            for row in self._recount:
                self._limit_by_nodes(row)
            changes.reported |= self._recount  # its foreign load may have changed
            self._recount.clear()
            self._recycle_nodes()
            self.has_nodes = len(self.nodes.members) > 0
        changes.switched = {row for row in changes.nodes if self.nodes.reported[row] != (row in self._with_nodes)}
        self._with_nodes ^= changes.switched
        return changes

    def totals(self) -> dict[str, int]:
        """The capacity of all clusters, where they state it."""
        capacity = self.ledger.books.clusters[CAPACITY][:, self.clusters.present].clip(0).tolist()
        return dict(zip(self.demands.resource_ids, map(sum, capacity), strict=True))

    def _limit_as_reported(self, row: int) -> None:
        cluster, table, ids = self.clusters.objects[row], self.ledger.books.clusters, self.demands.resource_ids
        # Usage includes our own replicas, so only what exceeds them is somebody else's.
        usage = cluster.usage if cluster else ()
        foreign = self.demands.vector(
            (name, max(0, used - reserved_amount(table, ids[name], row))) for name, used in usage
        )
        self.ledger.limit_cluster(row, self.demands.capacity(cluster.allocatable if cluster else ()), foreign)

    def _limit_by_nodes(self, row: int) -> None:
        if not self.nodes.reported[row]:
            self._limit_as_reported(row)
            return
        members, table = self.nodes.of_cluster(row), self.ledger.books.nodes
        capacities = table[CAPACITY][:, members]
        capacity = _saturating_sum(capacities)
        capacity[(capacities == UNLIMITED).any(axis=1)] = UNLIMITED
        foreign = _saturating_sum(np.minimum(table[FOREIGN][:, members], capacities).clip(0))
        self.ledger.limit_cluster(row, capacity, foreign)

    def _recycle_nodes(self) -> None:
        reserved = self.ledger.books.nodes[RESERVED]
        for row in sorted(self.nodes.absent):
            if not reserved[:, row].any():
                self.nodes.recycle(row)

    def _resize(self) -> None:
        self.ledger.resize(len(self.clusters.present), len(self.nodes.present))


def _saturating_sum(amounts: Ints) -> Ints:
    return np.array([min(sum(row), MAX_AMOUNT) for row in amounts.tolist()], np.int64)
