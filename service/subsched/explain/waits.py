"""What a subscription's next move waits for."""

from collections.abc import Iterator

from msgspec.structs import replace

from subsched.engine.moves.pacing import Pace, foresee
from subsched.engine.moves.readiness import starting
from subsched.engine.state import State, for_steps
from subsched.engine.subscription import Subscription
from subsched.explain.holdings import draining, not_ready
from subsched.fleet.compiled import Mask
from subsched.fleet.placements import CLUSTER, bound_rows
from subsched.model.decision import Reason
from subsched.model.names import first_few
from subsched.model.objects import Strategy
from subsched.model.reports import Wait, WaitsFor
from subsched.placement.diagnosis import diagnose
from subsched.placement.moves.failover import RECOVERING
from subsched.placement.moves.relocation import released
from subsched.placement.moves.steps import on_clusters
from subsched.placement.moves.targets import breaks_limits
from subsched.placement.problem import Problem, Shortfall
from subsched.placement.solve import settle
from subsched.placement.tables.standing import OPEN

NOT_OURS = Wait(WaitsFor.OWNER, "its object is missing or another scheduler's, so its placement is kept as it is")


def chief_wait(state: State, subscription: Subscription) -> Wait:
    """For one that holds something on a cluster that is draining or not ready."""
    if subscription.spec is None:
        return NOT_OURS
    problem = state.describe(subscription)
    found = Waits(state, subscription, problem, foresee(state, subscription, problem))
    return next(iter(found), Wait(WaitsFor.TURN, "it is about to move"))


def starting_on(state: State, subscription: Subscription) -> dict[int, bool]:
    """As `starting`, for the replicas of its step, or for the copy that replaces its last one."""
    move = subscription.move
    if move is None or subscription.spec is None:
        return {}
    if subscription.is_stepping:
        return starting(state, subscription, move.added, move.since)
    if subscription.policy.strategy is not Strategy.REPLICATION:
        return {}
    new = on_clusters(subscription.placement, state.fleet.clusters.mask([*move.gained]))
    return starting(state, subscription, new, move.since)


class Waits:
    """Once it is iterated, `lack` is why the replicas that should leave fit nowhere else, if they do not."""

    def __init__(self, state: State, subscription: Subscription, problem: Problem, pace: Pace) -> None:
        self.lack: tuple[Problem, Shortfall] | None = None
        self._state, self._subscription, self._problem, self._pace = state, subscription, problem, pace
        self._config, self._clusters = state.config, state.fleet.clusters
        self._held = self._clusters.mask(problem.held.cells[CLUSTER])

    def __iter__(self) -> Iterator[Wait]:
        state, subscription = self._state, self._subscription
        drained, down = self._held & draining(state), self._held & not_ready(state)
        if rows := starting_on(state, subscription):
            yield self._start(rows)
        elif subscription in state.turns.in_line:
            under_way = f"{len(state.turns.under_way)} of concurrentMoves {self._config.concurrent_moves} are under way"
            yield Wait(WaitsFor.TURN, f"it waits for its turn to move: {under_way}")
        elif not self._pace.outcome.placement.same_as(self._problem.held):
            return  # its next attempt changes it
        elif drained.any():
            yield self._cannot_leave(drained, for_steps(subscription, self._problem))
        elif not down.any():
            yield from self._better_placement()
        if (down := down & ~drained).any():
            yield self._failover(down)
        yield from self._shedding()
        if subscription in state.put_off:
            latest = self._within(state.put_off[subscription] + self._config.stable_seconds)
            yield Wait(
                WaitsFor.USAGE, f"it evicts nothing for a spike in usage, until that has lasted: {latest} at most"
            )

    def _start(self, rows: dict[int, bool]) -> Wait:
        move, config = self._subscription.move, self._config
        assert move is not None
        if not (reported := [row for row, is_reported in rows.items() if is_reported]):
            left, where = self._within(move.since + config.settle_seconds), self._names(self._clusters.mask([*rows]))
            return Wait(
                WaitsFor.SETTLING, f"the old replicas leave in {left}, once those on {where} have had settleSeconds"
            )
        text = f"the old replicas leave once those on {self._names(self._clusters.mask(reported))} are reported ready"
        if self._subscription.is_stepping:
            text += f"; otherwise the step is undone in {self._within(move.since + config.startup_seconds)}"
        return Wait(WaitsFor.READINESS, text)

    def _failover(self, down: Mask) -> Wait:
        candidates, clusters, seconds = self._problem.candidates, self._clusters, self._config.failover_seconds
        if candidates.moves == "Never":
            return self._cannot_leave(down, self._problem)
        if candidates.replicates and not candidates.groups:
            return Wait(WaitsFor.CLUSTER, f"under Replication it stays bound to {self._names(down)}, ready or not")
        overdue = down & (clusters.down_since + seconds <= self._state.clock())
        if not overdue.any():
            left = self._within(float(clusters.down_since[down].min()) + seconds)
            return Wait(WaitsFor.FAILOVER, f"it fails over from {self._names(down)} in {left}, as far as there is room")
        if (recovering := candidates.recovering) is not None:
            rooms = self._problem.profile.planner.rooms(self._problem).any(axis=0)
            if (with_room := recovering & clusters.mask(candidates.rows[rooms])).any():
                left = self._within(float(clusters.up_since[with_room].min()) + seconds)
                text = f"it may fail over to {self._names(with_room)} in {left}, after failoverSeconds of being ready"
                return Wait(WaitsFor.RECOVERY, text)
        return self._cannot_leave(overdue, self._problem, barred=recovering)

    def _cannot_leave(self, rows: Mask, problem: Problem, barred: Mask | None = None) -> Wait:
        where = self._names(rows)
        if problem.candidates.moves == "Never":
            return Wait(WaitsFor.POLICY, f"it stays on {where}: its policy is moves: Never")
        if problem.candidates.replicates:
            which = "its sub-group's member" if problem.candidates.groups else "its last copy"
            return Wait(WaitsFor.ROOM, f"{which} on {where} stays until another cluster can take a copy")
        candidates = problem.candidates.without(barred, RECOVERING)
        rest = released(replace(problem.as_held(), candidates=candidates), rows)
        problem.profile.planner.renew_budget()
        outcome = settle(rest)
        if limit := outcome.broken_limit:
            return Wait(WaitsFor.LIMIT, f"it cannot leave {where}: {limit}")
        if (shortfall := outcome.shortfall) is None or shortfall.reason is Reason.SCHEDULED:
            return Wait(WaitsFor.ROOM, f"it cannot leave {where}: no step has room elsewhere")
        self.lack = (rest, shortfall) if barred is None else None
        what = WaitsFor.LIMIT if shortfall.reason is Reason.CONSTRAINT else WaitsFor.ROOM
        why = diagnose(replace(shortfall, detail="") if shortfall.pod_set else shortfall, is_move=True)
        return Wait(what, f"it cannot leave {where}: {why}")

    def _better_placement(self) -> Iterator[Wait]:
        subscription, problem, shortfall = self._subscription, self._problem, self._pace.outcome.shortfall
        if subscription.move is not None and breaks_limits(problem, problem.held):
            yield Wait(WaitsFor.LIMIT, "its move ended half way, and it needs room to keep minClusters and maxClusters")
        is_auto, is_static = subscription.moves == "Auto", subscription.policy.strategy is Strategy.STATIC
        if subscription.moves == "Never" or (problem.candidates.replicates and not problem.candidates.groups):
            return
        openings = {
            row: opening.since
            for row, of_cluster in self._state.fleet.openings.by_row.items()
            for opening in of_cluster
            if (is_auto or (is_static and opening.uncordoned))
            and problem.candidates.standing[row] == OPEN
            and subscription.placed_at < opening.since
            and opening.is_new_to(subscription.policy)
        }
        if openings:
            left = self._within(min(openings.values()) + self._config.stable_seconds)
            where = self._names(self._clusters.mask([*openings]))
            yield Wait(WaitsFor.RECOVERY, f"it rebalances in {left}, after stableSeconds of {where} being eligible")
        elif shortfall is not None and shortfall.better is not None:
            where = self._names(self._clusters.mask(shortfall.better))
            yield Wait(WaitsFor.ROOM, f"room on {where} may let it mend a preference, a skew or an overflow")

    def _shedding(self) -> Iterator[Wait]:
        fleet, candidates = self._state.fleet, self._problem.candidates
        if candidates.moves == "Never" or (candidates.replicates and not candidates.groups):
            return
        shrunk = fleet.limits.shrunk_since
        if rows := [row for row in bound_rows(self._problem.held) & shrunk.keys() if fleet.ledger.excess(row)]:
            due = min(shrunk[row] for row in rows) + self._config.failover_seconds
            text = f"more is reserved on {self._names(self._clusters.mask(rows))} than is left there; the excess leaves"
            if due > self._state.clock():
                yield Wait(WaitsFor.FAILOVER, f"{text} in {self._within(due)}, lowest priority first")
            else:
                yield Wait(WaitsFor.ROOM, f"{text} once there is room elsewhere")

    def _names(self, rows: Mask) -> str:
        return first_few([self._clusters.names[row] for row in self._clusters.rows_by_name(rows)[:4].tolist()])

    def _within(self, time: float) -> str:
        return f"{max(0, time - self._state.clock()):.0f} s"
