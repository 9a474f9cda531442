"""Which placed subscriptions a change in the fleet concerns."""

import math
from collections import deque
from collections.abc import Iterator
from functools import cache

import numpy as np
from msgspec import Struct

from subsched.engine.entry import Entry
from subsched.engine.registry import Registry
from subsched.fleet.cells import CLUSTER, COUNT, NO_NODE, NODE
from subsched.fleet.fleet import FleetChanges
from subsched.fleet.holdings import Marks
from subsched.model.objects import Labels, Selector, Terms
from subsched.placement.planner import Planner
from subsched.placement.sheet import STAY

SUSPECT, CERTAIN = 1, 2
SUSPECTS_AT_ONCE = 2048
SLOTS_AT_ONCE, MEMBERS_AT_ONCE = 1 << 21, 1 << 13  # to be marked; both take about as long
MAX_MARKINGS = 8
FEW_CLUSTERS = 16  # up to here, matching their labels one by one is cheaper than building a slate


class Watch(Struct):
    """Subscriptions that follow the set of eligible clusters, and the digest of that set when they last looked."""

    digest: str
    members: set[Entry] = set()


class Watchers:
    def __init__(self, planner: Planner, registry: Registry) -> None:
        self._planner, self._registry, self._fleet = planner, registry, planner.fleet
        self.has_suspects = self.marks_in_steps = False
        self._marks: Marks = np.zeros(0, np.int8)  # by owner number
        self._markings: deque[Iterator[int]] = deque()  # one for each change whose marks are not all made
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
        self._markings.append(self._mark(changes, self._changed_watches(changes.standing)))
        self.has_suspects = True

    def concerned(self) -> list[Entry]:
        if self._markings:
            # Under a stream of changes the marking must keep up, however long that holds the caller.
            budget = SLOTS_AT_ONCE if self.marks_in_steps and len(self._markings) <= MAX_MARKINGS else math.inf
            for cost in self._markings[0]:
                if (budget := budget - cost) <= 0:
                    return []
            self._markings.popleft()
        numbers = np.flatnonzero(self._marks)
        self.has_suspects = len(numbers) > SUSPECTS_AT_ONCE or bool(self._markings)
        numbers = numbers[:SUSPECTS_AT_ONCE]
        marks = self._marks[numbers].tolist()
        self._marks[numbers] = 0
        entries = (self._registry.by_number[number] for number in numbers.tolist())
        return [
            entry
            for entry, mark in zip(entries, marks, strict=True)
            if entry and entry.spec and (mark == CERTAIN or self._must_look(entry))
        ]

    def _mark(self, changes: FleetChanges, watches: list[Watch]) -> Iterator[int]:
        """In steps, between which the fleet may change again. Each yields its cost, as a number of slots."""
        clusters, holdings = self._fleet.clusters, self._fleet.ledger.holdings
        for first in range(0, len(holdings.table), SLOTS_AT_ONCE):
            by_cluster = np.zeros(len(clusters.present), np.int8)
            by_node = np.zeros(len(self._fleet.nodes.present), np.int8)
            by_cluster[[*changes.standing]] = by_node[[*changes.node_rows]] = SUSPECT
            by_cluster[[*changes.switched]] = CERTAIN
            without_node = clusters.mask([*changes.nodes]) * np.int8(SUSPECT)
            slots = slice(first, first + SLOTS_AT_ONCE)
            holdings.mark_owners(by_cluster, without_node, by_node, self._all_marks(), slots)
            yield min(SLOTS_AT_ONCE, len(holdings.table) - first)
        for watch in watches:
            members = list(watch.members)
            for first in range(0, len(members), MEMBERS_AT_ONCE):
                some = members[first : first + MEMBERS_AT_ONCE]
                self._all_marks()[[entry.number for entry in some if entry.shares]] = CERTAIN  # others wait for room
                yield len(some) * SLOTS_AT_ONCE // MEMBERS_AT_ONCE

    def _all_marks(self) -> Marks:
        if missing := len(self._registry.seeds) - len(self._marks):
            self._marks = np.pad(self._marks, (0, missing))
        return self._marks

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

    def _changed_watches(self, labels_before: dict[int, Labels | None]) -> list[Watch]:
        found = []
        labels = [*labels_before.values(), *map(self._fleet.clusters.labels_of, labels_before)]

        @cache  # many terms share each selector
        def matches(selector: Selector) -> bool:
            return any(all(rule.admits(one) for rule in selector) for one in labels if one is not None)

        for terms, watch in self._watches.items():
            if len(labels_before) > FEW_CLUSTERS or any(matches(one.selector) for one in terms.subscribers):
                digest = self._planner.roster(terms).digest
                if digest != watch.digest:
                    watch.digest = digest
                    found.append(watch)
        return found
