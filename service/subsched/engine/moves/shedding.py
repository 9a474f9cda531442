"""A cluster that has been smaller than its reservations for `failoverSeconds` sheds them, lowest priority first."""

import math

from subsched.engine.causes import is_updated
from subsched.engine.commit import Commit
from subsched.engine.publishing import commit_outcome
from subsched.engine.stages import SEARCHING
from subsched.engine.subscription import Subscription
from subsched.fleet.placements import bound_rows
from subsched.model.decision import Cause, Reason, What
from subsched.placement.moves.shedding import shed
from subsched.placement.profile import PluginFailed
from subsched.placement.solve import solve

LOOKED_AT_ONCE = 256  # with `short_steps`
SHORTEST_PAUSE_SECONDS = 10.0  # between passes; it doubles while they shed nothing, up to `failoverSeconds`


class Shedding:
    """It goes through the holders in a pass. What found no room has another pass once room was freed anywhere."""

    def __init__(self, commit: Commit) -> None:
        self._commit, self._state, self._fleet = commit, commit.state, commit.state.fleet
        self._due: set[int] = set()  # cluster rows
        self._holders: list[int] = []  # the owners that this pass has yet to try, the next one last
        self._tried: set[int] = set()  # the clusters on which the next one has been
        self._pause_seconds = SHORTEST_PAUSE_SECONDS
        self._passed_at, self._freed_at = -math.inf, 0

    def next_timer(self) -> float:
        """Infinite if there is none."""
        if self._holders:
            return self._fleet.now
        return min(self._next_pass(), self._fleet.limits.shrunk_timers.next())

    def run(self) -> None:
        state, fleet = self._state, self._fleet
        newly_due = [row for row, _ in fleet.limits.shrunk_timers.take_due(fleet.now)]
        self._due.update(newly_due)
        if newly_due:  # a cluster that sheds holds no `togetherGroup` in place
            state.groups.clusters_changed(set(newly_due))
        if newly_due or (not self._holders and self._next_pass() <= fleet.now):
            self._passed_at, self._freed_at = fleet.now, fleet.ledger.last_freed_at
            self._forget_relieved(set(self._due))
            self._tried.clear()
            longer = min(2 * self._pause_seconds, max(SHORTEST_PAUSE_SECONDS, fleet.config.failover_seconds))
            self._pause_seconds = SHORTEST_PAUSE_SECONDS if newly_due else longer
            self._holders = fleet.ledger.holders_on(fleet.clusters.mask([*self._due]))[::-1] if self._due else []
        end, left = state.work_done() + state.slice_work, LOOKED_AT_ONCE if state.short_steps else math.inf
        while self._holders and self._due and left and state.work_done() < end:
            left -= 1
            subscription = state.by_number[self._holders[-1] // 2]
            if subscription and subscription.spec and self._shed(subscription, end):
                return
            self._holders.pop()
            self._tried.clear()
        if not self._due:
            self._holders.clear()

    def _next_pass(self) -> float:
        has_hope = self._due and self._fleet.ledger.last_freed_at > self._freed_at
        return self._passed_at + self._pause_seconds if has_hope else math.inf

    def _forget_relieved(self, rows: set[int]) -> None:
        limits = self._fleet.limits
        for row in rows:
            if not self._fleet.clusters.present[row] or not self._fleet.ledger.excess(row):
                limits.set_shrunk(row, None)
                self._state.clusters_to_note.add(row)
            if row not in limits.shrunk_since or row in limits.shrunk_timers.times:
                self._due.remove(row)
                self._state.groups.clusters_changed({row})

    def _shed(self, subscription: Subscription, end: float) -> bool:
        """Returns whether the work ran out before it was tried on all its clusters."""
        state, commit, names = self._state, self._commit, self._fleet.clusters.names
        queued, is_nominee = state.queue.state(subscription.key), subscription.nominated_until is not None
        if queued and queued.insist and subscription.reason != Reason.REJECTED:  # a plugin fails, perhaps for ever
            return False
        is_changing = is_updated(subscription) or subscription.is_stepping or subscription.stage is SEARCHING
        if is_changing or is_nominee or (queued and queued.insist):
            self._freed_at = 0  # the next pass tries it again
            return False
        for row in sorted(bound_rows(subscription.placement) & self._due - self._tried, key=names.__getitem__):
            if state.work_done() >= end:
                return True
            self._tried.add(row)
            self._forget_relieved({row})
            problem = state.describe(subscription)
            if queued and queued.place == "active" and problem.is_afresh:  # dividing twice would swap its nodes
                self._freed_at = 0
                break
            try:
                placement = shed(problem, row) if row in self._due else problem.held
            except PluginFailed:
                break
            if placement is not problem.held:
                outcome = solve(problem.holding(placement, problem.divided_by))
                outcome.cause = Cause(What.SHRUNK, names[row])
                commit_outcome(commit, subscription, outcome)
                commit.enqueue(subscription)
                self._pause_seconds = SHORTEST_PAUSE_SECONDS
        return False
