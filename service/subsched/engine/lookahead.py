"""Planning for the subscriptions at the front of the queue together, ahead of their attempts. It only saves time.

The kernel plans a run of them in turn, on a copy of the accounts. An attempt takes its plan in place of calling `solve`
as long as all before it went as foreseen. Meanwhile the next run may be planned on another core.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import cache, partial

from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.fleet.compiled import Ints
from subsched.fleet.placements import CELL_BYTES
from subsched.placement.problem import Outcome, Problem
from subsched.placement.profile import Profile
from subsched.placement.solve import is_one_plan
from subsched.placement.strategies.jobs import Buffers, Jobs
from subsched.placement.strategies.planner import CALL_WORK, read_outcome
from subsched.placement.tables.flags import IN_TURN
from subsched.placement.tables.status import SHORT, SIZE, WORK_LEFT

SHORTEST_RUN, LONGEST_RUN = 4, 512
FARTHEST = 16 * LONGEST_RUN
LONGEST_PAUSE = 64  # attempts
WORK_FOR_EACH = 1 << 19  # one that needs more is solved by its own attempt

Call = Callable[[], Ints]
Start = Callable[[Call], Call]  # begins a call of the kernel, and gives a way to wait for its result
Foreseen = tuple[Subscription, Problem, Outcome | None]


def at_once(call: Call) -> Call:
    result = call()
    return lambda: result


class Lookahead:
    def __init__(self, state: State, start: Start) -> None:
        self._state, self._start, self._buffers = state, start, Buffers()
        # Runs end early where attempts preempt or wake others. Looking less far, and less often, bounds the waste.
        self._reach = SHORTEST_RUN
        self._pause = self._turns_to_skip = 0

    def attempt_some(self, limit: int, attempt: Callable[[Subscription, Outcome | None], None]) -> int:
        """Make up to so many attempts, and say how many. Nothing is left running."""
        state, made = self._state, 0
        if self._turns_to_skip or min(limit, state.queue.active_count) < SHORTEST_RUN:
            self._turns_to_skip = max(0, self._turns_to_skip - 1)
            return 0
        upcoming, queue, ledger = state.queue.upcoming(min(limit, self._reach)), state.queue, state.fleet.ledger
        with closing(self._foresee(upcoming)) as foreseen:
            for subscription, problem, outcome in foreseen:
                if queue.front() is not subscription:
                    break
                placement = problem.held if outcome is None else outcome.placement
                version = ledger.version + (placement is not problem.held)
                is_whole = outcome is not None and not (outcome.shortfall or outcome.broken_limit)
                work_done = problem.profile.planner.work_done
                attempt(queue.pop_nowait(), outcome if is_whole else None)
                made += 1
                may_have_taken_long = state.short_steps and (
                    not is_whole or problem.profile.planner.work_done > work_done
                )
                if subscription.placement is not placement or ledger.version != version or may_have_taken_long:
                    break
        self._reach = min(FARTHEST, max(SHORTEST_RUN, 2 * made, self._reach if made == len(upcoming) else 0))
        is_wasted = made < min(SHORTEST_RUN, len(upcoming))
        self._turns_to_skip = self._pause = min(LONGEST_PAUSE, 2 * self._pause + 1) if is_wasted else 0
        return made

    def _foresee(self, upcoming: list[Subscription]) -> Generator[Foreseen, None, None]:
        """The outcome is None where a plan is short. The later plans take it that nothing then changes."""
        problems = self._plain(upcoming[:LONGEST_RUN], None)
        if len(problems) < SHORTEST_RUN:
            return
        profile, fleet, quotas = problems[0].profile, self._state.fleet, dict[str, Ints]()
        settings = fleet.ledger.table.copy(), profile.planner.weights(), IN_TURN, WORK_FOR_EACH, self._buffers
        jobs, first = Jobs(fleet, problems), 0
        wait = at_once(partial(jobs.run, *settings))
        try:
            while problems:
                end = first + LONGEST_RUN
                following = self._plain(upcoming[end : end + LONGEST_RUN] * (len(problems) == LONGEST_RUN), profile)
                outcomes = self._outcomes(problems, wait().tolist())
                if following:
                    quotas.update(zip(jobs.namespaces, jobs.quotas, strict=True))
                    jobs = Jobs(fleet, following, quotas)
                    wait = cache(self._start(partial(jobs.run, *settings)))
                yield from zip(upcoming[first:end], problems, outcomes, strict=False)
                problems, first = following, end
        finally:
            wait()

    def _plain(self, subscriptions: list[Subscription], profile: Profile | None) -> list[Problem]:
        """The problems of the first few that one plan may settle, under one profile."""
        problems = []
        for subscription in subscriptions:
            problem = self._state.describe(subscription)
            profile = profile or problem.profile
            if problem.profile is not profile or not self._stands_alone(subscription) or not is_one_plan(problem):
                break
            problems.append(problem)
        return problems

    def _stands_alone(self, subscription: Subscription) -> bool:
        """Whether those before it in a run bear on its problem only by the room and quota that they take."""
        state = self._state
        if subscription.nominated_until is not None or subscription.move is not None or state.earmarks:
            return False
        return subscription not in state.groups.keys and not state.is_excused(subscription)

    def _outcomes(self, problems: list[Problem], statuses: list[list[int]]) -> list[Outcome | None]:
        outcomes, cells, end, work = list[Outcome | None](), self._buffers.out_bytes, 0, 0
        for problem, status in zip(problems, statuses, strict=True):
            start, end = end, end + status[SIZE] * CELL_BYTES
            work += WORK_FOR_EACH - status[WORK_LEFT] + CALL_WORK
            is_reserved = status[WORK_LEFT] > 0 and status[SHORT] < 0
            outcomes.append(read_outcome(problem, status, cells[start:end].tobytes()) if is_reserved else None)
        problems[0].profile.planner.work_done += work
        return outcomes
