"""The cycle's shortcut: the newcomers at the front of the queue are placed together, and decided as one by one."""

from itertools import accumulate
from struct import pack

import numpy as np

from subsched.engine.entry import UNTOUCHABLE, Entry
from subsched.engine.runs import BYTES_PER_CELL, INT32, Run
from subsched.engine.state import State
from subsched.placement.newcomer import (
    JOB_LENGTH,
    blank_shortfalls,
    most_cells,
    place_run,
)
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
        upcoming = state.queue.upcoming(min(limit, self._reach))
        if len(upcoming) < SHORTEST_RUN:
            return 0
        rosters, jobs, preempts = self._gather(upcoming)
        made = self._place(rosters, jobs, preempts).conclude() if len(rosters) >= SHORTEST_RUN else 0
        self._reach = min(LONGEST_RUN, max(SHORTEST_RUN, 2 * made, self._reach if made == len(upcoming) else 0))
        self._turns_to_skip = self._pause = 0 if made >= SHORTEST_RUN else min(LONGEST_PAUSE, 2 * self._pause + 1)
        return made

    def _gather(self, upcoming: list[Entry]) -> tuple[list[Roster], list[int], list[bool]]:
        state = self._state
        profiles, capped = state.planner.profiles, state.fleet.quotas.by_namespace
        rosters, preempts = [], []
        jobs: list[int] = []
        for entry in upcoming:
            terms, wants, spec = entry.terms, entry.wants, entry.spec
            if entry.revision or entry.shares or entry.uncounted or len(wants) != 1 or entry.namespace in capped:
                break
            profile, want = profiles[terms.scheduler_name], wants[0]
            roster, demand = profile.slates.rosters[terms], want.demand
            if spec is None or profile.extensions or not roster.simple or demand.only_on_nodes:
                break
            rosters.append(roster)
            preempts.append(spec.preempts)
            jobs += roster.job
            jobs += (demand.scoring.get(profile.fit) or profile.fit.scoring(demand))[1]
            jobs += want.replicas, entry.seed, entry.number, entry.priority
        return rosters, jobs, preempts

    def _place(self, rosters: list[Roster], flat_jobs: list[int], preempts: list[bool]) -> Run:
        """The rosters own tables that the jobs point to."""
        state, ledger = self._state, self._state.fleet.ledger
        jobs = np.ndarray((len(rosters), JOB_LENGTH), np.int64, bytearray(pack(f"{len(flat_jobs)}q", *flat_jobs)))
        room, sizes = most_cells(jobs), np.zeros(len(jobs), np.int64)
        shortfalls = blank_shortfalls(preempts, len(state.fleet.demands.resource_ids))
        blocks, joined = bytearray(BYTES_PER_CELL * room), np.empty((2, room), INT32)
        results = np.frombuffer(blocks, INT32), joined, sizes, shortfalls
        vacant, lowest = ledger.holdings.prepare(room), ledger.lowest_priority(default=UNTOUCHABLE)
        made, vacant = place_run(ledger.books.clusters, ledger.holdings.table, vacant, jobs, *results, lowest)
        starts = [0, *accumulate(sizes.tolist())]
        ledger.holdings.entered(starts[-1], vacant)
        return Run(
            state=state,
            now=state.clock(),
            entries=state.queue.pop_upcoming(made),
            rosters=rosters,
            shortfalls=shortfalls,
            starts=starts,
            blocks=blocks,
            names=state.fleet.clusters.name_column.take(joined[0, : starts[-1]]).tolist(),
            counts=joined[1, : starts[-1]].tolist(),
        )
