"""The cycle's shortcut: the newcomers at the front of the queue are placed together, and decided as one by one.

A long stretch of them is cut into runs. The kernel touches only the books and the holdings, which neither gathering the
next run nor concluding the last one does, so it may work on another core meanwhile.
"""

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from subsched.engine.entry import UNTOUCHABLE, Entry
from subsched.engine.jobs import Jobs, gather_jobs
from subsched.engine.runs import BYTES_PER_CELL, INT32, Run
from subsched.engine.state import State
from subsched.placement.newcomer import PRIORITY, SHORT, blank_shortfalls, most_cells, place_run

SHORTEST_RUN = 2  # a run has a fixed cost, which one subscription does not repay
LONGEST_RUN = 512
LONGEST_STRETCH = 8 * LONGEST_RUN
LONGEST_PAUSE = 64

Call = Callable[[], tuple[int, int]]
Start = Callable[[Call], Call]  # begins a call of the kernel, and gives a way to wait for its result


def at_once(call: Call) -> Call:
    result = call()
    return lambda: result


class Newcomers:
    def __init__(self, state: State, start: Start = at_once) -> None:
        self._state, self._start = state, start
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
        made = self._place_stretch(upcoming)
        self._reach = min(LONGEST_STRETCH, max(SHORTEST_RUN, 2 * made, self._reach if made == len(upcoming) else 0))
        self._turns_to_skip = self._pause = 0 if made >= SHORTEST_RUN else min(LONGEST_PAUSE, 2 * self._pause + 1)
        return made

    def _place_stretch(self, upcoming: list[Entry]) -> int:
        state, made = self._state, 0
        jobs = gather_jobs(state, upcoming[:LONGEST_RUN])
        if len(jobs.rosters) < SHORTEST_RUN:
            return 0
        finish = self._begin(jobs, self._start if len(upcoming) > LONGEST_RUN else at_once)
        while True:
            behind = upcoming[made + LONGEST_RUN : made + 2 * LONGEST_RUN] if len(jobs.rosters) == LONGEST_RUN else []
            following = gather_jobs(state, behind) if behind else None
            run = finish()
            made += len(run.entries)
            if following is None or not following.rosters or len(run.entries) < LONGEST_RUN:
                run.conclude()
                return made
            if run.shortfalls[:, SHORT].any():  # concluding one that is short may yet give room back, and wake others
                run.conclude()
                if state.wakeups.baton is not None:
                    return made
                finish = self._begin(following, self._start)
            else:
                finish = self._begin(following, self._start, int(jobs.table[:, PRIORITY].min()))
                run.conclude()
            jobs = following

    def _begin(self, jobs: Jobs, start: Start, lowest_uncounted: int = UNTOUCHABLE) -> Callable[[], Run]:
        """`lowest_uncounted` is the least priority that the kernel has booked and the ledger has yet to count."""
        state, ledger, holdings = self._state, self._state.fleet.ledger, self._state.fleet.ledger.holdings
        room, sizes = most_cells(jobs.table), np.zeros(len(jobs.table), np.int64)
        shortfalls = blank_shortfalls(jobs.preempts, len(state.fleet.demands.resource_ids))
        blocks, joined = bytearray(BYTES_PER_CELL * room), np.empty((2, room), INT32)
        results = np.frombuffer(blocks, INT32), joined, sizes, shortfalls
        vacant, lowest = holdings.prepare(room), min(lowest_uncounted, ledger.lowest_priority(default=UNTOUCHABLE))
        wait = start(lambda: place_run(ledger.books.clusters, holdings.table, vacant, jobs.table, *results, lowest))

        def finish() -> Run:
            made, next_vacant = wait()
            starts = [0, *accumulate(sizes.tolist())]
            holdings.entered(starts[-1], next_vacant)
            entries = state.queue.pop_upcoming(made)
            assert len(entries) == made, "a newcomer was booked, and is still in the queue"
            return Run(state, state.clock(), entries, jobs.rosters, shortfalls, starts, blocks, joined[:, : starts[-1]])

        return finish
