"""What a subscription does next about a drain, a rebalance or a flaw. It changes nothing: `cycle` commits it."""

import math

from msgspec import Struct
from msgspec.structs import replace

from subsched.engine.moves.copies import drop_spare_copies
from subsched.engine.moves.in_step import solve_in_step
from subsched.engine.stages import WAITING
from subsched.engine.state import State, for_steps
from subsched.engine.subscription import Subscription
from subsched.fleet.compiled import Mask
from subsched.fleet.placements import CLUSTER, NOWHERE, Placement, bound_rows, lost_rows
from subsched.model.decision import Cause, Reason, What
from subsched.placement.moves import targets
from subsched.placement.moves.flaws import better_clusters, can_have_flaws, lessens_flaws
from subsched.placement.moves.steps import Move, Step, joined, step_toward, without
from subsched.placement.preemption.search import wants_to_preempt
from subsched.placement.problem import SCHEDULED, STUCK_DETAIL, Outcome, Problem, Shortfall
from subsched.placement.profile import PluginFailed
from subsched.placement.solve import solve
from subsched.placement.strategies.planner import OutOfWork, TooManyCells
from subsched.placement.tables.standing import OPEN

CANNOT_MOVE = frozenset((Reason.PLUGIN, Reason.TOO_LARGE))


class Pace(Struct):
    outcome: Outcome
    awaits_turn: bool = False
    has_rebalanced: bool = False  # the rebalance that was asked for has begun, or has nothing to do


def is_paced(state: State, subscription: Subscription) -> bool:
    """If not, `next_step` has nothing to add to what `solve` says."""
    if subscription.move is not None or subscription.rebalance is not None:
        return True
    if subscription.moves != "Auto" and not state.fleet.clusters.draining:
        return False
    candidates = state.candidates(subscription)
    drains = candidates.draining is not None and candidates.draining[subscription.placement.cells[CLUSTER]].any()
    return bool(drains) or (subscription.moves == "Auto" and can_have_flaws(candidates))


def foresee(state: State, subscription: Subscription, problem: Problem) -> Pace:
    """The first change that an attempt would make, short of preempting; or else how it would end."""
    move = subscription.move
    if move is not None and move.added.packed:
        return Pace(solve_in_step(state, subscription, problem, move))
    outcome = solve(problem)
    if not is_paced(state, subscription) or not outcome.placement.same_as(problem.held):
        return Pace(outcome)
    after = replace(problem, held=outcome.placement, divided_by=outcome.divided_by)
    pace = next_step(state, subscription, after, outcome.shortfall, after.held)
    pace.outcome.shaped_by_load |= outcome.shaped_by_load
    return pace


def next_step(
    state: State, subscription: Subscription, problem: Problem, shortfall: Shortfall | None, before: Placement
) -> Pace:
    """For one that holds what `solve` gave it, and has no step under way."""
    problem = for_steps(subscription, problem.with_max_clusters(subscription.policy.max_clusters))
    pacer = _Pacer(state, subscription, problem, shortfall)
    if problem.candidates.moves == "Never" or not problem.held.packed:
        return Pace(pacer.stay(), has_rebalanced=True)
    if shortfall is not None and (shortfall.reason in CANNOT_MOVE or wants_to_preempt(problem, shortfall)):
        return Pace(pacer.stay(), has_rebalanced=shortfall.reason in CANNOT_MOVE)
    problem.profile.planner.renew_budget()
    try:
        return pacer.next_step(before)
    except (OutOfWork, TooManyCells, PluginFailed):
        return Pace(pacer.stay(), has_rebalanced=True)


class _Pacer:
    def __init__(self, state: State, subscription: Subscription, problem: Problem, shortfall: Shortfall | None) -> None:
        self._state, self._subscription, self._problem, self._shortfall = state, subscription, problem, shortfall
        self._clusters, self._move = state.fleet.clusters, subscription.move
        self._why_stuck = STUCK_DETAIL

    def next_step(self, before: Placement) -> Pace:
        subscription, problem, move = self._subscription, self._problem, self._move
        drains = problem.holds_on(problem.candidates.draining)
        if drains and (outcome := self._drain_at_once(before)):
            return Pace(outcome)
        has_steps = bool(problem.candidates.groups if problem.candidates.replicates else problem.held.pod_sets)
        request = subscription.rebalance or (move.cause if move and self._goes_on(move.cause) else None)
        better = self._better_clusters()
        may_mend = better is not None and self._has_room_on(better)
        if has_steps and (drains or request or may_mend or self._is_overstepped()):
            has_turn = self._state.turns.may_start(subscription)
            if not has_turn and subscription.stage is not WAITING:  # one that had no room lines up only once it has
                return Pace(self.stay(), awaits_turn=True)
            drained = self._drain() if drains else None
            outcome = drained or (self._rebalance(request) if request else None)
            outcome = outcome or self._return_within_limits() or (self._mend(better) if may_mend else None)
            if outcome:
                return Pace(outcome, has_rebalanced=not drained) if has_turn else Pace(self.stay(), awaits_turn=True)
        return Pace(self._wait(drains, better, may_mend), has_rebalanced=True)

    def stay(self) -> Outcome:
        outcome = Outcome(self._problem.held, self._problem.divided_by, self._shortfall, ends_move=True)
        if self._move is not None and self._is_overstepped():
            outcome.move = replace(self._move, is_paused=True)
        return outcome

    def _goes_on(self, cause: Cause) -> bool:
        """A rebalance ends with the cluster that it began for."""
        row = self._clusters.rows.get(cause.cluster or "")
        return cause.what == What.REBALANCE and (row is None or self._problem.candidates.standing[row] == OPEN)

    def _wait(self, drains: bool, better: Mask | None, may_mend: bool) -> Outcome:
        """Room elsewhere wakes it."""
        outcome, problem = self.stay(), self._problem
        is_odd = outcome.move is not None or not problem.held.pod_sets
        if outcome.shortfall is None and (drains or better is not None or outcome.move is not None):
            detail = self._why_stuck if drains else ""
            rows = None if better is None else better.nonzero()[0]
            outcome.shortfall = Shortfall(
                problem, SCHEDULED, None, detail, rearranges=is_odd, better=rows, has_better_room=may_mend
            )
        return outcome

    def _drain_at_once(self, before: Placement) -> Outcome | None:
        problem = self._problem
        if problem.candidates.replicates:
            outcome = drop_spare_copies(self._state, self._subscription, problem, before)
            if outcome is not None and outcome.placement is problem.held:
                outcome.shortfall = self._shortfall
            return outcome
        if problem.held.pod_sets or not (target := targets.drained(problem).placement).packed:
            return None
        cause = self._drain_cause(problem.held)  # it has no replicas, and is only bound elsewhere
        return (
            None if target.same_as(problem.held) else Outcome(target, problem.divided_by, self._shortfall, cause=cause)
        )

    def _drain(self) -> Outcome | None:
        target = targets.drained(self._state.outlook.ahead(self._problem))
        if target.broken_limit:
            self._why_stuck = f"some replicas should leave their cluster, and cannot: {target.broken_limit}"
        step = self._step_toward(target.placement)
        return step and self._start(step, self._drain_cause(step.leaving))

    def _rebalance(self, cause: Cause) -> Outcome | None:
        move = self._move if self._subscription.rebalance is None else None  # a new request starts afresh
        if move is not None and not move.later_leaving.packed:
            return None
        unstable = None if cause.request else self._unstable()
        target = targets.rebalanced(
            self._state.outlook.ahead(self._problem), unstable, move.later_leaving if move else None
        )
        if cause.cluster and self._subscription.rebalance is not None:
            if (row := self._opened_that_gains(cause.cluster, target)) is None:
                return None  # all that differs is the drift of free room
            cause = Cause(What.REBALANCE, self._clusters.names[row])
        step = self._step_toward(target)
        return step and self._start(step, cause, move.gained if move else frozenset())

    def _opened_that_gains(self, first: str, target: Placement) -> int | None:
        """The first, or one that opened after the placement and is stable no earlier. A restart forgets the others."""
        stable, named = self._state.fleet.openings.last_stable, self._clusters.rows.get(first, -1)
        since, placed_at = stable[named].since if named in stable else math.inf, self._subscription.placed_at
        rows = [
            row
            for row in lost_rows(target, self._problem.held)
            if row == named or (row in stable and stable[row].since >= since and stable[row].time > placed_at)
        ]
        return min(rows, key=lambda row: (self._clusters.names[row] != first, self._clusters.names[row]), default=None)

    def _return_within_limits(self) -> Outcome | None:
        if self._move is None or not self._is_overstepped():
            return None
        step = self._step_toward(targets.within_limits(self._state.outlook.ahead(self._problem)))
        return step and self._start(step, Cause(What.STEP_UNDONE, self._first_name(step.leaving)))

    def _mend(self, better: Mask | None) -> Outcome | None:
        problem = self._state.outlook.ahead(self._problem, at_peak_usage=True)
        target = targets.rebalanced(problem, self._unstable())
        step = self._step_toward(target, better) if lessens_flaws(problem.candidates, problem.held, target) else None
        return step and self._start(step, Cause(What.REBALANCE, self._first_name(step.added)))

    def _step_toward(self, target: Placement, first: Mask | None = None) -> Step | None:
        if target is self._problem.held:
            return None
        return step_toward(self._problem, target, self._subscription.surge_percent, first)

    def _start(self, step: Step, cause: Cause, gained: frozenset[int] = frozenset()) -> Outcome:
        (added, leaving, target), problem = step, self._problem
        placement = joined(self._state.fleet, problem.held, added)
        after = without(placement, leaving)
        is_last = after.by_feed_and_cluster() == target.by_feed_and_cluster()
        later = (NOWHERE, NOWHERE) if is_last else (without(target, after), without(after, target))
        move = Move(cause, self._state.clock(), added, leaving, gained | bound_rows(added), *later)
        return Outcome(placement, problem.divided_by, self._shortfall, cause=cause, move=move)

    def _better_clusters(self) -> Mask | None:
        if self._subscription.moves != "Auto" or self._shortfall is not None:
            return None
        better = better_clusters(self._problem.candidates, self._problem.held)
        return None if better is None or self._problem.holds_on(self._problem.candidates.standing != OPEN) else better

    def _has_room_on(self, clusters: Mask) -> bool:
        problem, unstable = self._problem, self._unstable()
        usable = clusters if unstable is None else clusters & ~unstable
        return bool(problem.profile.planner.rooms(problem)[:, usable[problem.candidates.rows]].any())

    def _unstable(self) -> Mask | None:
        rows = self._state.fleet.openings.new_to(self._problem.candidates.policy)
        return self._clusters.mask(rows) if rows else None

    def _is_overstepped(self) -> bool:
        """Whether a move has left `minClusters` or `maxClusters` broken, as one may half way."""
        return self._move is not None and targets.breaks_limits(self._problem, self._problem.held)

    def _drain_cause(self, leaving: Placement) -> Cause:
        rows = bound_rows(leaving) & self._clusters.draining.keys() or bound_rows(self._problem.held)
        return Cause(What.DRAIN, min(self._clusters.names[row] for row in rows & self._clusters.draining.keys()))

    def _first_name(self, part: Placement) -> str:
        return min(self._clusters.names[row] for row in bound_rows(part))
