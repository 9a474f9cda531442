"""Where a voluntary move leads. It is worked out again for each step, from the fleet as it is then."""

import numpy as np
from msgspec.structs import replace

from subsched.fleet.clusters import UP
from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.placements import CLUSTER, COUNT, Placement, bound_rows, lost_rows
from subsched.model.objects import Strategy
from subsched.placement.filters.candidates import CandidateSet, Refusal
from subsched.placement.moves.failover import with_members_replaced
from subsched.placement.moves.relocation import released
from subsched.placement.problem import SCHEDULED, UNMET, Outcome, Problem
from subsched.placement.solve import settle
from subsched.placement.strategies.planner import broken_limit
from subsched.placement.tables.standing import OPEN, OVERDUE

ABOVE_SCORES = 1 << 17
UNSTABLE = Refusal("Readiness", "has only just become eligible", "have only just become eligible")


def drained(problem: Problem) -> Outcome:
    """As much as has room leaves the clusters that are draining, unless that breaks a limit which holds now."""
    problem, draining = problem.as_held(), problem.candidates.draining
    assert draining is not None
    if problem.candidates.replicates:
        return Outcome(with_members_replaced(problem, draining, settle), problem.divided_by)
    outcome = settle(replace(problem, candidates=problem.candidates.leaving(draining, OVERDUE)))
    lacks_members = bool(problem.candidates.groups) and outcome.reason is not SCHEDULED
    if lacks_members or (outcome.broken_limit and not breaks_limits(problem, problem.held)):
        outcome.placement = problem.held
    return outcome


def within_limits(problem: Problem) -> Placement:
    """The nearest placement that keeps `minClusters` and `maxClusters`, after a move that ended half way."""
    outcome = settle(replace(problem.as_held(), divided_by=UNMET))
    return problem.held if outcome.broken_limit or outcome.reason is not SCHEDULED else outcome.placement


def breaks_limits(problem: Problem, placement: Placement) -> bool:
    cells = placement.cells
    return bool(broken_limit(problem, len(set(cells[CLUSTER, cells[COUNT] > 0].tolist())), int(cells[COUNT].sum())))


def rebalanced(problem: Problem, kept: Mask, unstable: Mask | None) -> Placement:
    """What it would get if it were new, with its own room given back. Ties go to the present holders.

    It takes nothing from the `kept` clusters, nor from those that may get no replicas for the time being.
    """
    candidates = problem.candidates.without(unstable, UNSTABLE)
    hides_skew = bool(candidates.policy.topology) and problem.holds_on(candidates.standing != OPEN)
    if hides_skew or (candidates.replicates and not candidates.groups):
        return problem.held
    target = _as_new(problem, candidates, np.zeros_like(kept))
    is_of_use = target is not problem.held and not kept[lost_rows(problem.held, target)].any()
    return target if is_of_use or not kept.any() else _as_new(problem, candidates, kept)


def _as_new(problem: Problem, candidates: CandidateSet, kept: Mask) -> Placement:
    held = problem.held
    is_movable = (candidates.standing == OPEN) & (problem.profile.fleet.clusters.down_since == UP) & ~kept
    new = released(replace(problem.as_held(), candidates=candidates), is_movable)
    size = len(is_movable)
    replicas = _by_cluster(held, size)
    points = 2 * np.sign(replicas)
    # Webster's method goes by shares, and only then by score. Binpack and sub-groups choose by score.
    is_by_score = candidates.policy.strategy is Strategy.BINPACK or bool(candidates.groups)
    for _ in range(2):  # holders tie with each other too: the second time, those win that lost replicas the first
        scored = candidates.favouring(points, 4) if is_by_score else candidates.favouring(points * ABOVE_SCORES, 1)
        outcome = settle(replace(new, candidates=scored))
        if outcome.reason is not SCHEDULED or outcome.broken_limit:
            return held
        change = _by_cluster(outcome.placement, size) - replicas
        if not change.any() or bound_rows(outcome.placement).isdisjoint(bound_rows(held)):
            break
        points = points - np.sign(change) * np.sign(replicas)
    return outcome.placement


def _by_cluster(placement: Placement, size: int) -> Ints:
    """An idle cell counts as one replica."""
    return np.bincount(placement.cells[CLUSTER], placement.cells[COUNT].clip(1), size).astype(np.int64)
