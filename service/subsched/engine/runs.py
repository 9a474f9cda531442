"""What is left of the attempts of a run of newcomers, once the kernel has placed them: booking and publishing.

Each step is taken for many subscriptions before the next, since a short loop stays in the processor's caches.
"""

from subsched.engine import cycle
from subsched.engine.entry import Entry
from subsched.engine.messages import message
from subsched.engine.records import new_decision
from subsched.engine.state import State
from subsched.fleet.cells import CLUSTER, COUNT, Cells
from subsched.fleet.compiled import Ints
from subsched.fleet.ledger import Share
from subsched.model.decision import Decision, encode_decision
from subsched.placement.claim import SCHEDULED, Plan, Reason
from subsched.placement.diagnosis import describe_census
from subsched.placement.newcomer import CELLS, CENSUS, SHORT, TOTAL
from subsched.placement.room import CENSUS_TOTALS
from subsched.placement.slate import Roster


class Run:
    """Its entries are in flight. `joined` and `outcomes` are those of `place_run`."""

    def __init__(
        self, state: State, entries: list[Entry], rosters: list[Roster], joined: Cells, outcomes: Ints
    ) -> None:
        self._state, self._entries, self._rosters = state, entries, rosters
        self._joined, self._outcomes = joined, outcomes
        self._starts: list[int] = [0, *outcomes[:, CELLS].cumsum().tolist()]  # of each entry's cells
        self._totals: list[int] = outcomes[:, TOTAL].tolist()
        self._names: list[str] = state.fleet.clusters.name_column.take(joined[CLUSTER]).tolist()
        self._counts: list[int] = joined[COUNT].tolist()
        self._now = state.clock()
        self._too_large: list[Entry] = []

    def conclude(self) -> None:
        state, size, first = self._state, len(self._entries), 0
        if state.keeps:  # most leave the queue, so all there is to note is that their notes are gone
            keys = {entry.key for entry in self._entries}
            state.to_note -= keys
            state.to_note.update(filter(state.store.notes.entries.__contains__, keys))
        for short in (*self._outcomes[:, SHORT].nonzero()[0].tolist(), size):
            self._book(first, min(short + 1, size))
            if first < short:
                self._publish(self._entries[first:short], self._decisions(first, short))
            if short < size:
                self._fall_short(short)
            first = short + 1
        for entry in self._too_large:
            state.registry.hold(entry, ())
            cycle.attempt(state, entry)
            state.wakeups.run()
        state.wakeups.run()

    def _book(self, first: int, end: int) -> None:
        count, watch = self._state.fleet.ledger.count, self._state.watchers.watch
        joined, starts, totals = self._joined, self._starts, self._totals
        for at in range(first, end):
            entry, roster = self._entries[at], self._rosters[at]
            if totals[at]:
                want = entry.wants[0]
                share = Share(want.feed, want.demand, joined[:, starts[at] : starts[at + 1]].copy(), totals[at])
                count(share, entry.priority, entry.namespace)
                entry.shares = (share,)
            entry.basis, entry.updated = roster.basis, False
            if roster.digest:
                watch(entry)

    def _decisions(self, first: int, end: int) -> list[Decision]:
        entries, starts, names, counts, now = self._entries, self._starts, self._names, self._counts, self._now
        decisions = []
        for at in range(first, end):
            entry, cells = entries[at], slice(starts[at], starts[at + 1])
            want, spec = entry.wants[0], entry.spec
            feed, demand = want.feed, want.demand
            assert spec is not None
            replicas = {feed: counts[cells]}
            if len(spec.feeds) > 1:
                replicas = {other.key: [] for other in spec.feeds} | replicas
            decision = new_decision(entry, "Scheduled", SCHEDULED, now, names[cells], replicas, {feed: demand.shown})
            if entry.terms.ignored or demand.may_be_ignored:
                decision.message = message(self._state, entry, Plan(entry.shares, entry.basis))
            decisions.append(decision)
        return decisions

    def _publish(self, entries: list[Entry], decisions: list[Decision]) -> None:
        state, keys = self._state, []
        publish, done, limit = state.publisher.publish, state.queue.done, state.publisher.max_placement_bytes
        for entry, decision, encoded in zip(entries, decisions, [*map(encode_decision, decisions)], strict=True):
            if len(encoded) > limit:
                self._too_large.append(entry)
            else:
                publish(entry, decision, encoded)
                keys.append(entry.key)
        for key in keys:
            done(key)
        state.stats.attempts["scheduled"] += len(keys)

    def _fall_short(self, at: int) -> None:
        state, entry = self._state, self._entries[at]
        want = entry.wants[0]
        census = self._outcomes[at, CENSUS : CENSUS + len(want.demand.amounts) + CENSUS_TOTALS].tolist()
        plan = Plan(entry.shares, entry.basis, Reason.CAPACITY, want, want.replicas)
        plan.diagnosis = describe_census(state.planner.slate(entry), want.demand, want.replicas, census)
        state.to_note.add(entry.key)
        cycle.conclude(state, entry, plan, (), "", self._now)
