"""Waking exactly those waiting subscriptions that a change lets fit, in queue order.

Freed room makes some lanes hopeful. The first of their heads that a dry run would place is woken, and holds the
baton. Only after its attempt is the next one tested, against what room is left. So a small gain wakes few.
"""

from msgspec.structs import replace

from subsched.engine.entry import Entry
from subsched.engine.lanes import Lanes, Screen, Shape
from subsched.engine.ordering import Ordering
from subsched.engine.prospects import Prospects
from subsched.fleet.cells import SLOT
from subsched.model.objects import Strategy
from subsched.placement.claim import Plan, Reason, same_shares
from subsched.placement.planner import Planner
from subsched.placement.preemption import fits_by_preempting

BEYOND_ROOM = Reason.FEEDS, Reason.PLUGIN, Reason.TOO_LARGE


class WakeUps:
    def __init__(self, planner: Planner, ordering: Ordering) -> None:
        self.lanes = Lanes()
        self.baton: Entry | None = None
        self._footing: object = None  # the baton's, when it was passed
        self._planner, self._fleet, self._ledger = planner, planner.fleet, planner.fleet.ledger
        self._ordering, self._queue = ordering, ordering.queue
        self._prospects = Prospects(planner, self.lanes, ordering.queue.order)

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
        rest = entry.priority, held, *[(want.demand, want.replicas) for want in entry.wants]
        capped = entry.namespace if entry.namespace in self._fleet.quotas.by_namespace else None
        # Replication may preempt once a cluster that it could never fit is no longer eligible.
        intricate |= entry.terms.strategy is Strategy.REPLICATION and entry.spec.preempts
        self._file(
            entry, Shape(screen, entry.terms, self._ordering.order_class(entry), least_room, intricate, capped, rest)
        )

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
                self._prospects.gain(ledger.freed_clusters, ledger.freed_namespaces)
            ledger.freed_clusters.clear()
            ledger.freed_namespaces.clear()
        elif self.baton is not None:
            footing = self._ordering.footing(self.baton)
            if footing == self._footing:
                return
            self._footing = footing
            self._prospects.reorder()  # a lane that has not been tested may now be ahead of it
            if (lane := self._prospects.first()) is not None and lane.head is self.baton:
                return
        if self._prospects.count:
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

    def _pass_baton(self) -> None:
        if self._ordering.by_namespace:  # every placement may have reordered them
            self._prospects.reorder()
        self.baton = None
        while (lane := self._prospects.first()) is not None:
            if lane.head.failed_at != self._ledger.version and self._would_gain(lane.head):
                self._queue.activate(lane.head.key)
                self.baton, self._footing = lane.head, self._ordering.footing(lane.head)
                return
            self._prospects.give_up(lane)

    def _would_gain(self, entry: Entry) -> bool:
        plan = self._planner.plan(entry, self._ledger.books)
        now_whole = plan.reason is Reason.SCHEDULED and entry.reason != Reason.SCHEDULED
        return now_whole or not plan.waiting or self.would_change(entry, plan)
