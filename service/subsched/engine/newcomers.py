"""The cycle's shortcut: the newcomers at the front of the queue are placed together, and decided as one by one."""

from array import array

import numpy as np

from subsched.engine import cycle
from subsched.engine.entry import Entry
from subsched.engine.messages import message
from subsched.engine.records import new_decision
from subsched.engine.state import State
from subsched.fleet.ledger import Share
from subsched.model.decision import encode_decision
from subsched.placement.claim import SCHEDULED, Plan
from subsched.placement.newcomer import JOB_LENGTH, METHOD, REPLICATION, most_cells, place_run
from subsched.placement.slate import Slate

SHORTEST_RUN = 2  # a run has a fixed cost, which one subscription does not repay
LONGEST_RUN = 256
LONGEST_PAUSE = 64
INT32, BYTES_PER_CELL = np.dtype(np.int32), 16


class Newcomers:
    def __init__(self, state: State) -> None:
        self._state = state
        # In a full fleet most runs end early. Looking less far ahead, and less often, bounds the work that is wasted.
        self._reach = SHORTEST_RUN
        self._pause = self._turns_to_skip = 0

    def place(self, limit: int) -> int:
        """Make up to `limit` attempts that succeed, and say how many."""
        state = self._state
        if self._turns_to_skip:
            self._turns_to_skip -= 1
            return 0
        if state.fleet.nodes.names or state.wakeups.baton is not None or state.queue.active_count < SHORTEST_RUN:
            return 0
        entries, slates, jobs = self._gather(min(limit, self._reach))
        placed = self._place(entries, slates, jobs) if len(entries) >= SHORTEST_RUN else 0
        self._reach = min(LONGEST_RUN, max(SHORTEST_RUN, 2 * placed))
        self._turns_to_skip = self._pause = 0 if placed >= SHORTEST_RUN else min(LONGEST_PAUSE, 2 * self._pause + 1)
        return placed

    def _gather(self, limit: int) -> tuple[list[Entry], list[Slate], list[int]]:
        state = self._state
        profiles, capped = state.planner.profiles, state.fleet.quotas.by_namespace
        entries, slates = state.queue.upcoming(limit), []
        jobs: list[int] = []
        for entry in entries:
            if entry.revision or entry.shares or entry.uncounted or len(entry.wants) != 1 or entry.namespace in capped:
                break
            profile, want = profiles[entry.terms.scheduler_name], entry.wants[0]
            slate, demand = profile.slates[entry.terms], want.demand
            if profile.extensions or slate.constrained or slate.groups or demand.only_on_nodes:
                break
            slates.append(slate)
            jobs += slate.job
            jobs += (demand.scoring.get(profile.fit) or profile.fit.scoring(demand))[1]
            jobs += want.replicas, entry.seed, entry.number, entry.priority
        return entries[: len(slates)], slates, jobs

    def _place(self, entries: list[Entry], slates: list[Slate], flat_jobs: list[int]) -> int:
        state = self._state
        ledger, queue, publisher, now = state.fleet.ledger, state.queue, state.publisher, state.clock()
        jobs = np.frombuffer(array("q", flat_jobs), np.int64).reshape(-1, JOB_LENGTH)
        room = most_cells(jobs)
        blocks, joined, sizes = (
            np.empty(4 * room, np.int32),
            np.empty((2, room), np.int32),
            np.empty(len(jobs), np.int64),
        )
        holdings = ledger.holdings
        placed, vacant = place_run(
            ledger.books.clusters, holdings.table, holdings.prepare(room), jobs, blocks, joined, sizes
        )
        cells_placed = int(sizes[:placed].sum())
        holdings.entered(cells_placed, vacant)
        names = state.fleet.clusters.name_column.take(joined[0, :cells_placed]).tolist()
        counts = joined[1, :cells_placed].tolist()

        end, too_large = 0, []
        for entry, slate, size in zip(entries, slates, sizes[:placed].tolist(), strict=False):
            start, end, want, spec = end, end + size, entry.wants[0], entry.spec
            feed, demand = want.feed, want.demand
            cells = np.ndarray((4, size), INT32, blocks, BYTES_PER_CELL * start).copy()
            share = Share(
                feed, demand, cells, want.replicas * size if slate.job[METHOD] == REPLICATION else want.replicas
            )
            ledger.count(share, entry.priority, entry.namespace)
            entry.shares, entry.basis, entry.updated = (share,), slate.basis, False
            if slate.digest:
                state.watchers.watch(entry)
            assert spec is not None
            replicas = {feed: counts[start:end]}
            if len(spec.feeds) > 1:
                replicas = {other.key: [] for other in spec.feeds} | replicas
            decision = new_decision(
                entry, "Scheduled", SCHEDULED, now, names[start:end], replicas, {feed: demand.shown}
            )
            if entry.terms.ignored or demand.needs.ignored or demand.needs.nodes.selector:
                decision.message = message(state, entry, Plan(entry.shares, slate.basis))
            encoded = encode_decision(decision)
            queue.pop_nowait()
            if len(encoded) > publisher.max_placement_bytes:
                too_large.append(entry)
                continue
            publisher.publish(entry, decision, encoded)
            queue.done(entry.key)
        if state.keeps:  # they have left the queue, so all there is to note is that their notes are gone
            keys = {entry.key for entry in entries[:placed]}
            state.to_note -= keys
            state.to_note.update(filter(state.store.notes.entries.__contains__, keys))
        state.stats.attempts["scheduled"] += placed - len(too_large)
        for entry in too_large:
            state.registry.hold(entry, ())
            cycle.attempt(state, entry)
            state.wakeups.run()
        return placed
