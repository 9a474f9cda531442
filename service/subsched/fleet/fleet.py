"""The fleet: clusters, nodes, quotas and the ledger, kept in step with each other.

Changes are stored at once and collected; `refresh` brings what is derived up to date, and reports them.
"""

import heapq
import math
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from itertools import compress

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from subsched.fleet.accounts import CAPACITY, FOREIGN, RESERVED
from subsched.fleet.clusters import UP, Clusters
from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.ledger import Charge, Ledger
from subsched.fleet.limits import Limits
from subsched.fleet.nodes import Nodes
from subsched.fleet.openings import Openings
from subsched.fleet.requests import Request, Requests
from subsched.fleet.resources import MAX_COLUMNS, SHARED, Census, by_claim
from subsched.fleet.timers import Timers
from subsched.model.config import Config
from subsched.model.limits import MAX_RESOURCE_NAMES
from subsched.model.objects import DRAIN_TAINT, Amounts, Cluster, Cordon, KnownCapacity, Labels, Needs, Node, Quota


class FleetChanges(Struct):
    """Sets of cluster rows, but for `node_rows`."""

    reported: set[int] = set()  # an event came, whatever it said
    altered: set[int] = set()  # the cluster or one of its nodes differs in any way
    standing: dict[int, Labels | None] = {}  # subscriptions may have gained or lost it; with its labels before
    nodes: set[int] = set()  # replicas may have gained or lost a node
    node_rows: set[int] = set()  # those nodes
    switched: set[int] = set()  # it began or ceased to report nodes


class Fleet:
    def __init__(self, config: Config | None = None, now: float = 0.0) -> None:
        self.config = config = config or Config()
        self.now = now
        self.sent_at: float | None = None  # of the event that is being applied, if that is known
        self.is_replaying = False  # what it first hears of a cluster is then no news, and silence is not counted
        self.clusters = Clusters()
        self.nodes = Nodes()
        self.requests = Requests()
        self.ledger = Ledger(self.requests, self.nodes, config.startup_seconds, now)
        self.limits = Limits(self.ledger, self.requests, config)
        self.openings = Openings(config.stable_seconds)
        self.reported_at: dict[int, float] = {}  # by row; kept only under `staleSeconds`
        self.quotas = self.ledger.quotas
        self.listed, self._capped = Census(), Census()  # by a cluster's name, or that and a node's; by a quota's key
        self.charges: Callable[[], Iterable[Charge]] = tuple  # whoever charges the ledger says here what it holds
        self.lacks_columns = False  # more names want one than there may be
        self.changed = False
        self.standings_changed = 0  # how often it has had to work out again who may be on some cluster
        self._changes = FleetChanges()
        self._recount: set[int] = set()  # clusters whose limits must be summed from their nodes again
        self._with_nodes: set[int] = set()
        self._silences = Timers[int]()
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
        """Give columns to those that should have one. The names of a request that is in use change nothing."""
        ids = self.requests.resource_ids
        if not (new := {name for name in resources if name not in ids}):
            return
        if SHARED not in ids and len(ids) + len(new) <= MAX_RESOURCE_NAMES:
            self.ledger.renumber([*ids, *sorted(new)], ())
        elif SHARED not in ids or not (self.lacks_columns or self._capped.counts.keys().isdisjoint(new)):
            self.deal_columns(new)

    def deal_columns(self, asked_for: Iterable[str] = ()) -> None:
        """Take back those that are not needed."""
        ids, capacities = self.requests.resource_ids, self.ledger.table[CAPACITY, :, : self.ledger.first_node]
        requested = {*asked_for, *(name for one in self.requests.in_use() for name, _ in one.needs.requests)}
        names = by_claim(self.listed.counts.keys(), self._capped.counts.keys(), requested)
        lacked, self.lacks_columns = self.lacks_columns, len(names) > MAX_COLUMNS
        # A cluster that is just losing a name must be seen to have had it, or it would not count as shrunk.
        names = [*dict.fromkeys([*names, *compress(ids, capacities.max(axis=1) > 0)])][:MAX_COLUMNS]
        if ids.keys() != set(names):
            self.ledger.renumber(names, self.charges())
            if lacked:
                self._limit_all()

    def request(self, needs: Needs) -> Request:
        reference = self.requests.by_needs.get(needs)
        if request := reference and reference():
            return request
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
        row = self.cluster_row(name)
        old, was_deleted = self.clusters.objects[row], bool(self.clusters.deleted[row])
        self.changed = True
        self._changes.reported.add(row)
        is_from_hub = cluster is not None and cluster.is_from_hub
        (self.limits.capacities.from_hub.add if is_from_hub else self.limits.capacities.from_hub.discard)(row)
        # A hub's cluster reports its measured use every few minutes, and that is never twice the same.
        if cluster != old and not (is_from_hub and cluster and old and cluster == replace(old, usage=cluster.usage)):
            self._changes.altered.add(row)
        was_up = self.clusters.down_since.item(row) == UP and row not in self.clusters.cordoned
        if self.clusters.put(row, cluster, self.now):
            self._changes.standing.setdefault(row, old.labels if old else None)
            if old or not self.is_replaying:
                uncordoned = old is not None and any(taint.key == DRAIN_TAINT for taint in old.taints)
                self._judge_opening(row, old if was_up else None, uncordoned=uncordoned)
            self.reconsider(row)
        if self.config.stale_seconds:
            self.reported_at[row] = self.now
            self.hear(row)
        if cluster is None:
            self.limits.capacities.forget(row)
            self._list_cluster(row)
        elif old is None or cluster.allocatable != old.allocatable:
            self.limits.capacities.report(row, cluster.allocatable, self.sent_at)
            self._list_cluster(row)
        if not self.nodes.reported[row]:
            self.read_usage(row, knows_last=old is not None or not self.is_replaying)
        if cluster is None or old is None:
            self._judge_first_size(row, is_back=was_deleted)

    def put_cordon(self, name: str, cordon: Cordon | None) -> None:
        clusters, row = self.clusters, self.cluster_row(name)
        before = row in clusters.cordoned, row in clusters.draining
        clusters.put_cordon(row, cordon, self.now)
        if before != (row in clusters.cordoned, row in clusters.draining):
            self._judge_opening(row, None, uncordoned=True)
            self._changes.altered.add(row)
            self.reconsider(row)

    def put_known_capacity(self, name: str, known: KnownCapacity | None) -> None:
        row = self.cluster_row(name)
        self.limits.capacities.record(row, known, is_replayed=self.is_replaying)
        self._list_cluster(row)
        self.set_foreign(row, self.ledger.table[FOREIGN, :, row].tolist())

    def put_node(self, cluster_name: str, name: str, node: Node | None) -> None:
        cluster = self.cluster_row(cluster_name)
        row = self.node_row(cluster, name)
        if cluster not in self.clusters.silent:  # only its own report makes it ready again
            self.hear(cluster)
        if node == self.nodes.objects[row]:
            return
        self.changed = True
        self._changes.altered.add(cluster)
        if cluster in self.limits.shrunk_since and cluster not in self._recount and not self.ledger.excess(cluster):
            self.limits.set_shrunk(cluster, None)  # an excess that this node brings is a new one
        self._recount.add(cluster)
        if self.nodes.put(row, node):
            self._changes.nodes.add(cluster)
            self._changes.node_rows.add(row)
            self.ledger.mark_freed(cluster)
        self._list((cluster_name, name), node.allocatable if node else ())
        self._limit_node(row, cluster)

    def put_quota(self, namespace: str, key: str, quota: Quota | None) -> None:
        self.ledger.version += self.quotas.put(namespace, key, quota)
        named = tuple(dict(quota.hard + quota.guaranteed).items()) if quota else ()
        if self._capped.put(key, named) and SHARED in self.requests.resource_ids:
            self._deal_for(named)

    def set_foreign(self, row: int, foreign: list[int]) -> None:
        if not self.nodes.reported[row]:
            self.limits.set_foreign(row, foreign, self.now)
        self._changes.reported.add(row)
        self.changed = True

    def read_usage(self, row: int, *, knows_last: bool = True) -> None:
        cluster = self.clusters.objects[row]
        self.limits.as_reported(row, cluster.usage if cluster else (), self.now, knows_last=knows_last)

    def overdue(self) -> Mask:
        """By row: it has not been ready for `failoverSeconds`."""
        return self.clusters.down_since + self.config.failover_seconds <= self.now

    def has_known_excess(self, row: int) -> bool:
        is_known = self.limits.capacities.known(row) is not None or bool(self.nodes.reported[row])
        return is_known and bool(self.ledger.excess(row))

    def hear(self, row: int) -> None:
        if self.config.stale_seconds and not self.is_replaying:
            self._silences.set(row, self.now + self.config.stale_seconds)

    def end_replay(self) -> None:
        """Silence is counted from now."""
        self.is_replaying = False
        for row in set(np.flatnonzero(self.clusters.present).tolist()) - self.clusters.silent.keys():
            self.hear(row)

    def silence(self, row: int, since: float) -> None:
        if self.clusters.present[row]:
            self.clusters.silence(row, since)
            self.openings.close(row)
            self.reconsider(row)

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
        self._armed.discard((float(self.clusters.down_since[row]) + self.config.failover_seconds, row))
        self.clusters.down_since[row] = since
        self.reconsider(row)

    def next_alarm(self) -> float:
        """Infinite if there is none."""
        return min(self._alarms[0][0] if self._alarms else math.inf, self._silences.next())

    def advance(self, now: float) -> None:
        if int(now) != int(self.now):
            self.ledger.youth.advance(now, self.requests.amounts, self.ledger.slots, self.ledger.owners)
        self.now = now
        for row, since in self._silences.take_due(now) if self._silences.times else ():
            self.silence(row, since)
        while self._alarms and self._alarms[0][0] <= now:
            due = heapq.heappop(self._alarms)
            if due in self._armed:
                self._armed.remove(due)
                self.reconsider(due[1])

    def refresh(self) -> FleetChanges:
        changes, self._changes, self.changed = self._changes, FleetChanges(), False
        self.standings_changed += bool(changes.standing)
        for row in changes.standing:
            since = self.clusters.down_since[row] if self.clusters.down_since[row] < UP else self.clusters.up_since[row]
            self.alarm(float(since) + self.config.failover_seconds, row)
        if changes.nodes:
            self.nodes.group(len(self.clusters.present))
            self._forget_layout()
        if self._recount:
            for row in self._recount:
                self._limit_by_nodes(row, is_new=changes.standing.get(row, {}) is None)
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

    def _list_cluster(self, row: int) -> None:
        known = self.limits.capacities.known(row) if self.clusters.present[row] else None
        self._list(self.clusters.names[row], known or ())

    def _list(self, place: Hashable, allocatable: Amounts) -> None:
        if self.listed.put(place, allocatable):
            if SHARED in self.requests.resource_ids:
                self._deal_for(allocatable)
            else:
                self.admit(name for name, _ in allocatable)

    def _deal_for(self, stated: Amounts) -> None:
        """A replay that has run out of columns waits for its end, when the names that it has yet to lose are gone."""
        ids = self.requests.resource_ids
        if not self.is_replaying if self.lacks_columns else any(name not in ids for name, _ in stated):
            self.deal_columns()

    def _limit_node(self, row: int, cluster: int) -> None:
        if node := self.nodes.objects[row]:
            capacity, foreign = self.requests.capacity(node.allocatable), self.requests.vector(node.requested)
            self.ledger.limit(self.ledger.first_node + row, cluster, capacity, foreign)

    def _limit_all(self) -> None:
        """What places listed had no column when they did."""
        for (cluster, _), row in self.nodes.rows.items():
            self._limit_node(row, cluster)
            self._recount.add(cluster)
        for row in self.clusters.rows.values():
            self.set_foreign(row, self.ledger.table[FOREIGN, :, row].tolist())

    def _judge_opening(self, row: int, before: Cluster | None, *, uncordoned: bool) -> None:
        if self.clusters.is_open(row):
            sent_at = self.sent_at if self.is_replaying and self.sent_at is not None else math.inf
            self.openings.changed(row, before, self.now, sent_at, uncordoned=uncordoned)
        else:
            self.openings.close(row)

    def _limit_by_nodes(self, row: int, *, is_new: bool) -> None:
        if not self.nodes.reported[row]:
            if row in self._with_nodes and self.clusters.present[row]:
                self.limits.capacities.had_nodes(row)
            self.read_usage(row, knows_last=row not in self._with_nodes)
            return
        is_first = row not in self._with_nodes and (self.is_replaying or is_new)
        self.limits.by_nodes(row, self.ledger.first_node + self.nodes.of_cluster(row), self.now)
        if is_first:
            self._judge_first_size(row)
        elif row not in self.limits.shrunk_since and self.ledger.excess_on_nodes(row):  # another may have grown as much
            self.limits.set_shrunk(row, self.now)

    def _judge_first_size(self, row: int, *, is_back: bool = False) -> None:
        """What was adopted beyond a cluster's first report was never promised here. A replay cannot tell."""
        may_have_shrunk = (
            (self.is_replaying or is_back) and bool(self.clusters.present[row]) and self.has_known_excess(row)
        )
        self.limits.set_shrunk(row, self.now if may_have_shrunk else None)

    def _recycle_nodes(self) -> None:
        reserved = self.ledger.table[RESERVED, :, self.ledger.first_node :]
        for row in sorted(self.nodes.absent):
            if not reserved[:, row].any():
                self.nodes.recycle(row)

    def _resize(self) -> None:
        self.ledger.resize(len(self.clusters.present), len(self.nodes.present))

    def _forget_layout(self) -> None:
        vars(self).pop("layout", None)
