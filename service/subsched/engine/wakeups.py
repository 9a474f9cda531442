"""Waking exactly those waiting subscriptions that a change lets fit, in queue order.

Freed room makes some lanes hopeful. The first of their heads that a dry run would place is woken, and holds the
baton. Only after its attempt is the next one tested, against what room is left. So a small gain wakes few.
"""

import heapq
from typing import Any

import numpy as np
from msgspec.structs import replace

from subsched.engine.entry import Entry
from subsched.engine.lanes import Lane, Lanes, Screen, Shape
from subsched.engine.ordering import Ordering
from subsched.fleet.books import Books
from subsched.fleet.cells import SLOT
from subsched.model.objects import Strategy, Terms
from subsched.placement.claim import Plan, Reason, same_shares
from subsched.placement.planner import Planner
from subsched.placement.preemption import fits_by_preempting
from subsched.placement.sheet import LEAVE, LIMIT, ROW

BEYOND_ROOM = Reason.FEEDS, Reason.PLUGIN, Reason.TOO_LARGE


class WakeUps:
    def __init__(self, planner: Planner, ordering: Ordering) -> None:
        self.lanes = Lanes()
        self.baton: Entry | None = None
        self._planner, self._fleet, self._ledger = planner, planner.fleet, planner.fleet.ledger
        self._queue, self._by_namespace = ordering.queue, ordering.by_namespace
        self._hopeful: list[tuple[Any, int, Lane]] = []  # a heap, by the queue's order of their heads
        self._freed: set[int] = set()  # the clusters that made them so
        self._unscreened: set[Lane] = set()  # hopeful for another cause than room on those
        self._epoch = self._fleet.epoch

    def wait(self, entry: Entry, plan: Plan) -> None:
        """File an entry that the queue holds, after a plan that left it waiting."""
        if plan.reason in BEYOND_ROOM:
            self.forget(entry)
            return
        slate, profile = self._planner.slate(entry), self._planner.profiles[entry.terms.scheduler_name]
        intricate = slate.constrained or bool(slate.groups) or plan.restless or bool(profile.extensions)
        demand, least_room = self._fleet.demands.nothing, 0
        if plan.short and plan.short.replicas and len(entry.wants) == 1 and not entry.uncounted and not plan.restless:
            demand, least_room = plan.short.demand, 1 if entry.shares else plan.short.replicas
        held: object = tuple([share.total for share in entry.shares])
        if entry.avoided or intricate or not least_room:
            held = entry.key if entry.shares or entry.avoided or profile.extensions else ()
        elif entry.shares and entry.terms.strategy is Strategy.REPLICATION:
            held = entry.shares[0].cells[:SLOT].tobytes()
        assert entry.spec is not None
        screen = Screen(demand, entry.priority if entry.spec.preempts else None)
        order = entry.priority, self._by_namespace and entry.namespace
        rest = order, held, *[(want.demand, want.replicas) for want in entry.wants]
        capped = entry.namespace if entry.namespace in self._fleet.quotas.by_namespace else None
        # Replication may preempt once a cluster that it could never fit is no longer eligible.
        intricate |= entry.terms.strategy is Strategy.REPLICATION and entry.spec.preempts
        self._file(entry, Shape(screen, entry.terms, least_room, intricate, capped, rest))

    def forget(self, entry: Entry) -> None:
        self.lanes.remove(entry)
        if self.baton is entry:
            self.baton = None

    def quota_appeared(self, namespace: str) -> None:
        for entry, lane in [item for item in self.lanes.by_entry.items() if item[0].namespace == namespace]:
            self._file(entry, replace(lane.shape, namespace=namespace))

    def run(self) -> None:
        """Take note of what was freed, and see that the baton is held if anything can be placed."""
        ledger = self._ledger
        if ledger.freed_clusters or ledger.freed_namespaces:
            if self.lanes.by_entry:
                self._screen()
            ledger.freed_clusters.clear()
            ledger.freed_namespaces.clear()
        elif self.baton is not None:
            return
        if self._hopeful:
            self._pass_baton()

    def would_change(self, entry: Entry, plan: Plan) -> bool:
        """Whether an attempt that made this plan would place or preempt anything."""
        assert entry.spec is not None
        return not same_shares(plan.shares, entry.shares) or (
            entry.spec.preempts and fits_by_preempting(self._planner, entry, plan)
        )

    def _file(self, entry: Entry, shape: Shape) -> None:
        state = self._queue.state(entry.key)
        assert state is not None
        self.lanes.add(entry, shape, state.arrival)

    def _screen(self) -> None:
        ledger, lanes = self._ledger, self.lanes
        found: list[Lane] = []
        for namespace in ledger.freed_namespaces:
            found += lanes.by_namespace.get(namespace, ())
        if self._epoch != self._fleet.epoch:
            self._epoch = self._fleet.epoch
            found += lanes.intricate
        self._unscreened.update(found)
        self._freed |= ledger.freed_clusters
        test = _RoomTest(self._planner, ledger.freed_clusters)
        for screen, by_terms in lanes.by_screen.items():
            if roomy := test.roomy(screen):
                for terms, by_shape in by_terms.items():
                    if not roomy.isdisjoint(test.reachable(terms)):
                        found += by_shape.values()
        self._sort({lane for _, _, lane in self._hopeful}.union(found))

    def _sort(self, lanes: set[Lane]) -> None:
        self._hopeful = [(self._queue.sort_key(lane.head().key), id(lane), lane) for lane in lanes if lane]
        heapq.heapify(self._hopeful)

    def _pass_baton(self) -> None:
        if self._by_namespace:  # every placement may have reordered them
            self._sort({lane for _, _, lane in self._hopeful})
        self.baton = None
        hopeful, test = self._hopeful, _RoomTest(self._planner, self._freed)
        while hopeful:
            rank, _, lane = hopeful[0]
            if lane and (lane in self._unscreened or test.passes(lane.shape)):
                head = lane.head()
                if (present_rank := self._queue.sort_key(head.key)) != rank:
                    heapq.heapreplace(hopeful, (present_rank, id(lane), lane))
                    continue
                if head.failed_at != self._ledger.version and self._would_gain(head):
                    self._queue.activate(head.key)
                    self.baton = head
                    return
            heapq.heappop(hopeful)
        self._freed.clear()
        self._unscreened.clear()

    def _would_gain(self, entry: Entry) -> bool:
        plan = self._planner.plan(entry, self._ledger.books)
        now_whole = plan.reason is Reason.SCHEDULED and entry.reason != Reason.SCHEDULED
        return now_whole or not plan.waiting or self.would_change(entry, plan)


class _RoomTest:
    """Necessary conditions for a shape to gain from some clusters. Its answers last while nothing is booked."""

    def __init__(self, planner: Planner, rows: set[int]) -> None:
        self._planner = planner
        self._fit = next(iter(planner.profiles.values())).fit  # room is the same in every profile
        self._columns = np.zeros((5, len(rows)), np.int64)
        self._columns[ROW] = list(rows)
        self._rows = self._columns[ROW]
        self._roomy: dict[Screen, set[int]] = {}
        self._reachable: dict[Terms, set[int]] = {}
        self._total_room: dict[tuple[Screen, Terms], int] = {}

    def roomy(self, screen: Screen) -> set[int]:
        if screen not in self._roomy:
            room = self._fit.survey(self._books(screen), self._columns, screen.demand)[LIMIT]
            self._roomy[screen] = set(self._rows[(room > 0) | (not screen.demand.amounts)].tolist())
        return self._roomy[screen]

    def reachable(self, terms: Terms) -> set[int]:
        if terms not in self._reachable:
            standing = self._planner.profiles[terms.scheduler_name].slates[terms].standing
            self._reachable[terms] = set(self._rows[standing[self._rows] != LEAVE].tolist())
        return self._reachable[terms]

    def passes(self, shape: Shape) -> bool:
        screen, terms = shape.screen, shape.terms
        if self.roomy(screen).isdisjoint(self.reachable(terms)):
            return False
        if shape.least_room > 1 and (screen, terms) not in self._total_room:
            columns = self._planner.profiles[terms.scheduler_name].slates[terms].columns
            self._total_room[screen, terms] = int(
                self._fit.survey(self._books(screen), columns, screen.demand)[LIMIT].sum()
            )
        return shape.least_room <= 1 or self._total_room[screen, terms] >= shape.least_room

    def _books(self, screen: Screen) -> Books:
        ledger = self._planner.fleet.ledger
        return ledger.books if screen.preempts_below is None else ledger.without_lower(screen.preempts_below)
