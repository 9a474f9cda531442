"""The cycle's shortcut: the newcomers at the front of the queue are placed together, and decided as one by one."""

import struct

import numpy as np

from subsched.engine.entry import UNTOUCHABLE
from subsched.engine.runs import Run
from subsched.engine.state import State
from subsched.fleet.compiled import Ints
from subsched.placement.newcomer import CELLS, JOB_LENGTH, blank_outcomes, most_cells, place_run
from subsched.placement.slate import Roster

SHORTEST_RUN = 2  # a run has a fixed cost, which one subscription does not repay
LONGEST_RUN = 256
LONGEST_PAUSE = 64


class Newcomers:
    def __init__(self, state: State) -> None:
        self._state = state
        # Runs end early where newcomers preempt. Looking less far ahead, and less often, bounds the waste.
        self._reach = SHORTEST_RUN
        self._pause = self._turns_to_skip = 0

    def place(self, limit: int) -> int:
        """Make up to `limit` attempts, and say how many."""
        state = self._state
        if self._turns_to_skip:
            self._turns_to_skip -= 1
            return 0
        if state.fleet.nodes.names or state.wakeups.baton is not None or state.queue.active_count < SHORTEST_RUN:
            return 0
        rosters, jobs = self._gather(min(limit, self._reach))
        placed = self._place(rosters, jobs) if len(rosters) >= SHORTEST_RUN else 0
        self._reach = min(LONGEST_RUN, max(SHORTEST_RUN, 2 * placed))
        self._turns_to_skip = self._pause = 0 if placed >= SHORTEST_RUN else min(LONGEST_PAUSE, 2 * self._pause + 1)
        return placed

    def _gather(self, limit: int) -> tuple[list[Roster], Ints]:
        """The rosters own the tables that the jobs point to."""
        state = self._state
        profiles, capped = state.planner.profiles, state.fleet.quotas.by_namespace
        rosters: list[Roster] = []
        jobs: list[int] = []
        for entry in state.queue.upcoming(limit):
            terms, wants, spec = entry.terms, entry.wants, entry.spec
            if entry.revision or entry.shares or entry.uncounted or len(wants) != 1 or entry.namespace in capped:
                break
            profile, want = profiles[terms.scheduler_name], wants[0]
            roster, demand = profile.slates.rosters[terms], want.demand
            if spec is None or profile.extensions or not roster.simple or demand.only_on_nodes:
                break
            rosters.append(roster)
            jobs += roster.job
            jobs += (demand.scoring.get(profile.fit) or profile.fit.scoring(demand))[1]
            jobs += want.replicas, entry.seed, entry.number, entry.priority, spec.preempts
        return rosters, np.frombuffer(struct.pack(f"{len(jobs)}q", *jobs), np.int64).reshape(-1, JOB_LENGTH).copy()

    def _place(self, rosters: list[Roster], jobs: Ints) -> int:
        state, ledger = self._state, self._state.fleet.ledger
        room, outcomes, holdings = most_cells(jobs), blank_outcomes(jobs), ledger.holdings
        joined, vacant = np.empty((4, room), np.int32), holdings.prepare(room)
        lowest = ledger.lowest_priority(default=UNTOUCHABLE)
        settled, vacant = place_run(ledger.books.clusters, holdings.table, vacant, lowest, jobs, joined, outcomes)
        cells_placed = int(outcomes[:settled, CELLS].sum())
        holdings.entered(cells_placed, vacant)
        joined, outcomes = joined[:, :cells_placed], outcomes[:settled]
        Run(state, state.queue.pop_upcoming(settled), rosters, joined, outcomes).conclude()
        return settled
