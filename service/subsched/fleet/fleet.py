"""The fleet: clusters, nodes, quotas and the ledger, kept in step with each other.

Changes are stored at once and collected; `refresh` brings what is derived up to date, and reports them.
"""

import heapq
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from msgspec import Struct

from subsched.fleet.accounts import CAPACITY, FOREIGN, RESERVED, UNLIMITED, reserved_amount
from subsched.fleet.clusters import UP, Clusters
from subsched.fleet.compiled import Ints
from subsched.fleet.ledger import Ledger
from subsched.fleet.nodes import Nodes
from subsched.fleet.requests import Request, Requests
from subsched.model.limits import MAX_AMOUNT
from subsched.model.objects import Amounts, Cluster, Labels, Needs, Node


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
        self.requests = Requests()
        self.ledger = Ledger(self.requests)
        self.quotas = self.ledger.quotas
        self.changed = False
        self._changes = FleetChanges()
        self._recount: set[int] = set()  # clusters whose limits must be summed from their nodes again
        self._with_nodes: set[int] = set()
        self._alarms: list[tuple[float, int]] = []
        self._armed: set[tuple[float, int]] = set()
        self.nodes.group(len(self.clusters.present))

    @cached_property
    def layout(self) -> Ints:
        """What kernels need to know of names and membership. Its rows are listed in `nodes`."""
        nodes, first_node = self.nodes, self.ledger.first_node
        rows = self.clusters.name_rank, nodes.starts[:-1], nodes.starts[1:], first_node + nodes.members, nodes.hashes
        layout = np.zeros((len(rows), max(map(len, rows))), np.int64)
        for line, row in zip(layout, rows, strict=True):
            line[: len(row)] = row
        return layout

    def admit(self, resources: Iterable[str]) -> None:
        if self.requests.admit(resources):
            self.quotas.widen()
            self._resize()

    def request(self, needs: Needs) -> Request:
        if needs not in self.requests.by_needs:
            self.admit(name for name, _ in needs.requests)
        return self.requests.of(needs)

    def cluster_row(self, name: str) -> int:
        row = self.clusters.rows.get(name)
        if row is None:
            row = self.clusters.add_row(name, self.now)
            if row == self.ledger.first_node:
                self._resize()
                self.nodes.group(len(self.clusters.present))
            self._forget_layout()
            self.reconsider(row)
        return row

    def node_row(self, cluster: int, name: str) -> int:
        row = self.nodes.rows.get((cluster, name))
        if row is None:
            row = self.nodes.add_row(cluster, name)
            if self.ledger.first_node + row == self.ledger.table.shape[2]:
                self._resize()
            self._forget_layout()
        return row

    def put_cluster(self, name: str, cluster: Cluster | None) -> None:
        if cluster:
            self.admit([resource for resource, _ in cluster.allocatable])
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
            self.ledger.mark_freed(cluster)
        if node:
            capacity, foreign = self.requests.capacity(node.allocatable), self.requests.vector(node.requested)
            self.ledger.limit(self.ledger.first_node + row, cluster, capacity, foreign)

    def put_quota(self, namespace: str, key: str, hard: Amounts | None) -> None:
        self.ledger.version += self.quotas.put(namespace, key, hard)

    def set_foreign(self, row: int, foreign: list[int]) -> None:
        if not self.nodes.reported[row]:
            self.ledger.limit(row, row, self.ledger.table[CAPACITY, :, row].tolist(), foreign)
            self._changes.reported.add(row)
            self.changed = True

    def reconsider(self, row: int) -> None:
        """Who may be on this cluster has to be worked out again."""
        self.changed = True
        self.ledger.mark_freed(row)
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
        if changes.nodes:
            self.nodes.group(len(self.clusters.present))
            self._forget_layout()
        if self._recount:
            for row in self._recount:
                self._limit_by_nodes(row)
            changes.reported |= self._recount  # its foreign load may have changed
            self._recount.clear()
            self._recycle_nodes()
        changes.switched = {row for row in changes.nodes if self.nodes.reported[row] != (row in self._with_nodes)}
        self._with_nodes ^= changes.switched
        return changes

    def totals(self) -> dict[str, int]:
        """The capacity of all clusters, where they state it."""
        capacity = self.ledger.table[CAPACITY][:, np.flatnonzero(self.clusters.present)].clip(0).tolist()
        return dict(zip(self.requests.resource_ids, map(sum, capacity), strict=True))

    def _limit_as_reported(self, row: int) -> None:
        cluster, table, ids = self.clusters.objects[row], self.ledger.table, self.requests.resource_ids
        allocatable, usage = (cluster.allocatable, cluster.usage) if cluster else ((), ())
        # Foreign load is reported usage minus our reservations.
        foreign = [(name, max(0, used - reserved_amount(table, ids[name], row))) for name, used in usage]
        self.ledger.limit(row, row, self.requests.capacity(allocatable), self.requests.vector(foreign))

    def _limit_by_nodes(self, row: int) -> None:
        if not self.nodes.reported[row]:
            self._limit_as_reported(row)
            return
        places, table = self.ledger.first_node + self.nodes.of_cluster(row), self.ledger.table
        capacities = table[CAPACITY][:, places]
        capacity = [UNLIMITED if UNLIMITED in each else min(sum(each), MAX_AMOUNT) for each in capacities.tolist()]
        loads = np.minimum(table[FOREIGN][:, places], capacities).clip(0).tolist()
        self.ledger.limit(row, row, capacity, [min(sum(each), MAX_AMOUNT) for each in loads])

    def _recycle_nodes(self) -> None:
        reserved = self.ledger.table[RESERVED, :, self.ledger.first_node :]
        for row in sorted(self.nodes.absent):
            if not reserved[:, row].any():
                self.nodes.recycle(row)

    def _resize(self) -> None:
        self.ledger.resize(len(self.clusters.present), len(self.nodes.present))

    def _forget_layout(self) -> None:
        vars(self).pop("layout", None)
