"""How far a drain has come. The work is in small pieces, so that a service can schedule between them."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from subsched.engine.engine import Engine
from subsched.engine.stages import SETTLED, WAITING
from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.explain import holdings
from subsched.explain.waits import chief_wait, starting_on
from subsched.fleet.accounts import PODS_ID, reserved_amount
from subsched.model.decision import Reason
from subsched.model.reports import DrainProgress, DrainReport, Leftover


class DrainSurvey:
    """`count` all the `holders`, and then `describe` each of the `stuck`. Without names, it is of every drain."""

    def __init__(self, engine: Engine, names: Sequence[str], limit: int) -> None:
        self._engine, self._state, self._limit = engine, engine.state, limit
        clusters = engine.state.fleet.clusters
        draining = {clusters.names[row] for row in clusters.draining}
        asked = set(names) or draining
        self._rows = [clusters.rows[name] for name in asked & draining]
        mask = clusters.mask(self._rows)
        self.holders = holdings.holders(engine.state, mask)
        self.stuck: list[Subscription] = []  # the first by key
        self.report = DrainReport(
            sorted(asked & draining), sorted(asked - draining), holdings.replicas_on(engine.state, mask)
        )

    def count(self, some: Iterable[Subscription]) -> None:
        state, report, timer = self._state, self.report, self._engine.next_timer()
        is_behind = timer is not None and timer <= state.clock()  # it may not have come to all the holders yet
        stuck = []
        for one in some:
            if not one.placement.packed:  # it was deleted meanwhile
                continue
            if one.spec is None or one.moves == "Never" or one.reason == Reason.PLUGIN:
                stuck.append(one)
            elif one.is_stepping or starting_on(state, one):
                report.moving += 1
            elif one in state.turns.in_line or not self._has_tried(one, is_behind):
                report.waiting += 1
            else:
                stuck.append(one)
        report.stuck += len(stuck)
        self.stuck = heapq.nsmallest(self._limit, self.stuck + stuck, key=attrgetter("key"))

    def describe(self, subscription: Subscription) -> None:
        state = self._state
        if replicas := holdings.held_on(state, subscription, state.fleet.clusters.mask(self._rows)):
            kind, _, name = subscription.key.partition("/")
            self.report.leftovers.append(Leftover(kind, name, replicas, chief_wait(state, subscription)))
        else:  # it has left since it was counted
            self.report.stuck -= 1

    def _has_tried(self, subscription: Subscription, is_behind: bool) -> bool:
        if subscription.stage is WAITING:
            queued = self._state.queue.state(subscription.key)
            return queued is None or queued.place != "active"  # else room has woken it
        return subscription.stage is SETTLED and not is_behind


class DrainStarts:
    """What each draining cluster held when its drain was first seen. No topic says that."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._seen: dict[int, float] = {}
        self._replicas_by_row: dict[int, int] = {}

    def note(self) -> None:
        """Call it after events are applied, and before anything moves on their account."""
        if (draining := self._state.fleet.clusters.draining) != self._seen:
            self._replicas_by_row = {
                row: self._replicas_by_row[row] if self._seen.get(row) == since else self._replicas(row)
                for row, since in draining.items()
            }
            self._seen = draining.copy()

    def progress(self, names: Collection[str]) -> list[DrainProgress]:
        self.note()
        clusters, found = self._state.fleet.clusters, []
        for row, drain_state in holdings.drain_states(self._state).items():
            if (name := clusters.names[row]) in names:
                left, cordon = self._replicas(row), clusters.cordons.get(row)
                reason, at_start = cordon.reason if cordon else "", max(left, self._replicas_by_row[row])
                found.append(DrainProgress(name, clusters.draining[row], reason, drain_state, left, at_start))
        return sorted(found, key=attrgetter("cluster"))

    def _replicas(self, row: int) -> int:
        return reserved_amount(self._state.fleet.ledger.table, PODS_ID, row)


def survey(engine: Engine, names: Sequence[str] = (), limit: int = 0) -> DrainReport:
    """All at once."""
    whole = DrainSurvey(engine, names, limit)
    whole.count(whole.holders)
    for subscription in whole.stuck:
        whole.describe(subscription)
    return whole.report
