"""The rest of the attempts of a run of newcomers, once the kernel has placed them: booking and publishing.

Each step is taken for many subscriptions before the next, since a short loop stays in the processor's caches.
"""

import numpy as np
from msgspec import Struct

from subsched.engine import cycle
from subsched.engine.entry import Entry
from subsched.engine.messages import message
from subsched.engine.records import new_decision
from subsched.engine.state import State
from subsched.fleet.compiled import Ints, Rows
from subsched.fleet.ledger import Share
from subsched.model.decision import Decision, encode_decision
from subsched.placement.claim import SCHEDULED, Plan, Reason
from subsched.placement.diagnosis import describe_census
from subsched.placement.newcomer import CENSUS, METHOD, REPLICATION, SHORT
from subsched.placement.room import CENSUS_TOTALS
from subsched.placement.slate import Roster

INT32, BYTES_PER_CELL = np.dtype(np.int32), 16


class Run(Struct):
    state: State
    now: float
    # By entry. The entries are in flight; the other lists may be longer.
    entries: list[Entry]
    rosters: list[Roster]
    shortfalls: Ints
    starts: list[int]  # of its cells
    # By cell, as `place_run` wrote them.
    blocks: bytearray
    joined: Rows

    def conclude(self) -> None:
        state, size, first = self.state, len(self.entries), 0
        names, counts = state.fleet.clusters.name_column.take(self.joined[0]).tolist(), self.joined[1].tolist()
        if state.keeps:  # most leave the queue, so all there is to note is that their notes are gone
            keys = {entry.key for entry in self.entries}
            state.to_note -= keys
            state.to_note.update(filter(state.store.notes.entries.__contains__, keys))
        shorts = self.shortfalls[:, SHORT].nonzero()[0].tolist()
        for short in (*shorts, size):
            self._book(first, min(short + 1, size))
            if first < short:
                self._publish(self.entries[first:short], self._decisions(first, short, names, counts))
            if short < size:
                self._fall_short(short)
            first = short + 1
        if shorts:  # else the kernel may be at work on the next run, which needs the books and the queue left alone
            state.wakeups.run()

    def _book(self, first: int, end: int) -> None:
        count, watch = self.state.fleet.ledger.count, self.state.watchers.watch
        blocks, starts = self.blocks, self.starts
        for at in range(first, end):
            entry, roster = self.entries[at], self.rosters[at]
            if size := starts[at + 1] - starts[at]:
                want, cells = entry.wants[0], np.ndarray((4, size), INT32, blocks, BYTES_PER_CELL * starts[at])
                total = want.replicas * size if roster.job[METHOD] == REPLICATION else want.replicas
                share = Share(want.feed, want.demand, cells.copy(), total)
                count(share, entry.priority, entry.namespace)
                entry.shares = (share,)
            entry.basis, entry.updated = roster.basis, False
            if roster.digest:
                watch(entry)

    def _decisions(self, first: int, end: int, names: list[str], counts: list[int]) -> list[Decision]:
        entries, starts, now = self.entries, self.starts, self.now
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
                decision.message = message(self.state, entry, Plan(entry.shares, entry.basis))
            decisions.append(decision)
        return decisions

    def _publish(self, entries: list[Entry], decisions: list[Decision]) -> None:
        state = self.state
        state.publisher.publish_first(entries, list(map(encode_decision, decisions)))
        state.stats.attempts["scheduled"] += len(entries)
        done = state.queue.done
        for entry in entries:
            done(entry.key)

    def _fall_short(self, at: int) -> None:
        state, entry = self.state, self.entries[at]
        want = entry.wants[0]
        census = self.shortfalls[at, CENSUS : CENSUS + len(want.demand.amounts) + CENSUS_TOTALS].tolist()
        plan = Plan(entry.shares, entry.basis, Reason.CAPACITY, want, want.replicas)
        plan.diagnosis = describe_census(state.planner.slate(entry), want.demand, want.replicas, census)
        state.to_note.add(entry.key)
        cycle.conclude(state, entry, plan, (), "", self.now)
