"""The cycle's shortcut: the newcomers at the front of the queue are placed together, and decided as one by one."""

from itertools import accumulate
from struct import pack

import numpy as np

from subsched.engine.entry import UNTOUCHABLE, Entry
from subsched.engine.runs import BYTES_PER_CELL, INT32, Run
from subsched.engine.state import State
from subsched.model.limits import MAX_NAME_CHARACTERS
from subsched.placement.newcomer import (
    CLUSTERS,
    JOB_LENGTH,
    METHOD,
    REPLICATION,
    blank_shortfalls,
    most_cells,
    place_run,
)
from subsched.placement.slate import Roster

SHORTEST_RUN = 2  # a run has a fixed cost, which one subscription does not repay
LONGEST_RUN = 256
LONGEST_PAUSE = 64

# The most that the parts of a decision can take. A name's character is at most 4 bytes, and a uid's 6.
NAME_BYTES = 4 * MAX_NAME_CHARACTERS + 4
COUNT_BYTES, RESOURCE_BYTES, FEED_BYTES = 10, 2 * NAME_BYTES + 64, 4 * NAME_BYTES
FRAME_BYTES = 2 * FEED_BYTES + 4 * NAME_BYTES + 2048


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
        spare_bytes, cell_bytes = self._spare_bytes(), state.fleet.clusters.longest_name_bytes + COUNT_BYTES
        all_clusters_fit = len(state.fleet.clusters.names) * cell_bytes <= spare_bytes
        for entry in upcoming:
            terms, wants, spec = entry.terms, entry.wants, entry.spec
            if entry.revision or entry.shares or entry.uncounted or len(wants) != 1 or entry.namespace in capped:
                break
            profile, want = profiles[terms.scheduler_name], wants[0]
            roster, demand = profile.slates.rosters[terms], want.demand
            if spec is None or profile.extensions or not roster.simple or demand.only_on_nodes:
                break
            if not all_clusters_fit or len(spec.feeds) > 1:
                cells = roster.job[CLUSTERS] if roster.job[METHOD] == REPLICATION else want.replicas
                if min(cells, roster.job[CLUSTERS]) * cell_bytes + (len(spec.feeds) - 1) * FEED_BYTES > spare_bytes:
                    break  # its decision may be too large, and then the later ones must see its room as free
            rosters.append(roster)
            preempts.append(spec.preempts)
            jobs += roster.job
            jobs += (demand.scoring.get(profile.fit) or profile.fit.scoring(demand))[1]
            jobs += want.replicas, entry.seed, entry.number, entry.priority
        return rosters, jobs, preempts

    def _spare_bytes(self) -> int:
        """What a decision can spend on clusters and further feeds, whatever else it says."""
        resources = len(self._state.fleet.demands.resource_ids)
        return self._state.publisher.max_placement_bytes - FRAME_BYTES - resources * RESOURCE_BYTES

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
        entries = state.queue.pop_upcoming(made)
        assert len(entries) == made, "a newcomer was booked, and is still in the queue"
        return Run(
            state=state,
            now=state.clock(),
            entries=entries,
            rosters=rosters,
            shortfalls=shortfalls,
            starts=starts,
            blocks=blocks,
            names=state.fleet.clusters.name_column.take(joined[0, : starts[-1]]).tolist(),
            counts=joined[1, : starts[-1]].tolist(),
        )
