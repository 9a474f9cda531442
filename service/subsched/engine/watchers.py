"""Which placed subscriptions a change in the fleet concerns."""

import numpy as np
from msgspec import Struct

from subsched.engine.entry import Entry
from subsched.engine.registry import Registry
from subsched.fleet.cells import CLUSTER, COUNT, NO_NODE, NODE
from subsched.fleet.fleet import FleetChanges
from subsched.model.objects import Labels, Terms
from subsched.placement.planner import Planner
from subsched.placement.sheet import STAY

SUSPECT, CERTAIN = 1, 2
SUSPECTS_AT_ONCE = 2048
FEW_CLUSTERS = 16  # up to here, matching their labels one by one is cheaper than building a slate


class Watch(Struct):
    """Subscriptions that follow the set of eligible clusters, and the digest of that set when they last looked."""

    digest: str
    members: set[Entry] = set()


class Watchers:
    def __init__(self, planner: Planner, registry: Registry) -> None:
        self._planner, self._registry, self._fleet = planner, registry, planner.fleet
        self.has_suspects = False
        self._marks = np.zeros(0, np.int8)  # by owner number
        self._watches: dict[Terms, Watch] = {}
        self._avoiders: dict[int, set[Entry]] = {}  # by cluster row

    def watch(self, entry: Entry) -> None:
        """Replication, Static and sub-groups depend on clusters that they do not hold, too."""
        if entry.watched is not None:
            self.unwatch(entry)
        terms = entry.terms
        watch = self._watches.get(terms)
        if watch is None:
            digest = self._planner.roster(terms).digest
            if not digest:
                return
            watch = self._watches[terms] = Watch(digest)
        watch.members.add(entry)
        entry.watched = terms

    def unwatch(self, entry: Entry) -> None:
        if entry.watched is not None:
            members = self._watches[entry.watched].members
            members.remove(entry)
            if not members:
                del self._watches[entry.watched]
            entry.watched = None

    def avoid(self, entry: Entry, rows: frozenset[int]) -> None:
        for row in entry.avoided - rows:
            self._avoiders[row].remove(entry)
        for row in rows:
            self._avoiders.setdefault(row, set()).add(entry)
        entry.avoided = rows

    def forgive(self, changes: FleetChanges) -> set[Entry]:
        """A cluster that changes is no longer avoided. Returns those that avoided it."""
        forgiving = {entry for row in changes.altered for entry in self._avoiders.get(row, ())}
        for entry in forgiving:
            self.avoid(entry, entry.avoided - changes.altered)
        return forgiving

    def suspect(self, changes: FleetChanges) -> None:
        """Mark those that a change may concern. It may be all of them, so `concerned` looks at a few at a time."""
        if not changes.standing and not changes.nodes:
            return
        self._marks = np.pad(self._marks, (0, len(self._registry.seeds) - len(self._marks)))
        clusters, holdings = self._fleet.clusters, self._fleet.ledger.holdings
        by_cluster = np.zeros(len(clusters.present), np.int8)
        by_node = np.zeros(len(self._fleet.nodes.present), np.int8)
        by_cluster[[*changes.standing]] = by_node[[*changes.node_rows]] = SUSPECT
        by_cluster[[*changes.switched]] = CERTAIN
        holdings.mark_owners(by_cluster, clusters.mask([*changes.nodes]) * np.int8(SUSPECT), by_node, self._marks)
        self._marks[self._followers(changes.standing)] = CERTAIN
        self.has_suspects = True

    def concerned(self) -> list[Entry]:
        numbers = np.flatnonzero(self._marks)
        self.has_suspects = len(numbers) > SUSPECTS_AT_ONCE
        numbers = numbers[:SUSPECTS_AT_ONCE]
        marks = self._marks[numbers].tolist()
        self._marks[numbers] = 0
        entries = (self._registry.by_number[number] for number in numbers.tolist())
        return [
            entry
            for entry, mark in zip(entries, marks, strict=True)
            if entry and entry.spec and (mark == CERTAIN or self._must_look(entry))
        ]

    def _must_look(self, entry: Entry) -> bool:
        """A sub-group counts clusters that it holds and cannot add to, which no digest covers."""
        return entry.basis is None or bool(self._planner.slate(entry).groups) or self.is_disturbed(entry)

    def is_disturbed(self, entry: Entry) -> bool:
        """Whether it has replicas that should not stay where they are, or that lack a node."""
        standing, nodes = self._planner.slate(entry).standing, self._fleet.nodes
        for share in entry.shares:
            cells = share.cells
            if standing[cells[CLUSTER]].min() < STAY:
                return True
            if nodes.names:
                on_node = nodes.masks(share.demand.needs.nodes)[0][cells[NODE]]
                needs_no_node = ~nodes.reported[cells[CLUSTER]] | (cells[COUNT] == 0)
                if not np.where(cells[NODE] == NO_NODE, needs_no_node, on_node).all():
                    return True
        return False

    def _followers(self, labels_before: dict[int, Labels | None]) -> list[int]:
        found: list[int] = []
        labels = [*labels_before.values(), *map(self._fleet.clusters.labels_of, labels_before)]
        for terms, watch in self._watches.items():
            if len(labels_before) > FEW_CLUSTERS or any(_matches(terms, one) for one in labels if one is not None):
                digest = self._planner.roster(terms).digest
                if digest != watch.digest:
                    watch.digest = digest
                    found += [entry.number for entry in watch.members if entry.shares]  # the others wait for room
        return found


def _matches(terms: Terms, labels: Labels) -> bool:
    return any(all(rule.admits(labels) for rule in subscriber.selector) for subscriber in terms.subscribers)
