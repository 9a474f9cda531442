"""Where a voluntary move leads. It is worked out again for each step, from the fleet as it is then."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.placements import CLUSTER, COUNT, NODE, Placement, PodSet
from subsched.model.objects import CPU, MEMORY, Strategy
from subsched.placement.filters.candidates import Refusal
from subsched.placement.moves.failover import MAX_MEMBERS_TRIED, all_elsewhere, with_members_replaced
from subsched.placement.problem import SCHEDULED, UNMET, Outcome, Problem
from subsched.placement.solve import settle
from subsched.placement.strategies.planner import broken_limit
from subsched.placement.tables.standing import OPEN, OVERDUE

ABOVE_SCORES = 1 << 17
MAX_FEEDS_IN_TURN = 16  # more are divided together, and their ties go by all their replicas
UNSTABLE = Refusal("Readiness", "has only just become eligible", "have only just become eligible")


def drained(problem: Problem) -> Outcome:
    """As much as has room leaves the clusters that are draining, unless that breaks a limit which holds now."""
    problem, draining = problem.as_held(), problem.candidates.draining
    assert draining is not None
    if problem.candidates.replicates:
        return Outcome(with_members_replaced(problem, draining, settle), problem.divided_by)
    together, clusters = _left(problem, draining), problem.profile.fleet.clusters
    rows = clusters.rows_by_name(draining & clusters.mask(problem.held.cells[CLUSTER]))
    is_held_back = together.placement is problem.held and len(rows) > 1
    if is_held_back and (
        problem.candidates.constrained or problem.candidates.groups
    ):  # some must stay, and others may go
        alone = (_left(problem, clusters.mask([row])) for row in rows[:MAX_MEMBERS_TRIED].tolist())
        return next((one for one in alone if one.placement is not problem.held), together)
    return together


def _left(problem: Problem, clusters: Mask) -> Outcome:
    outcome = settle(replace(problem, candidates=problem.candidates.leaving(clusters, OVERDUE)))
    outcome = all_elsewhere(problem, outcome, clusters, settle) or outcome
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


def rebalanced(problem: Problem, unstable: Mask | None, planned: Placement | None = None) -> Placement:
    """What it would get if it were new, with its own room given back. Ties go to the present holders.

    It takes nothing from clusters that may get no replicas for the time being. A move that goes on takes a feed's
    replicas only from the clusters where that was `planned`, so it takes nothing back, and ends.
    """
    held, candidates = problem.held, problem.candidates.without(unstable, UNSTABLE)
    hides_skew = bool(candidates.policy.topology) and problem.holds_on(candidates.standing != OPEN)
    if hides_skew or (candidates.replicates and not candidates.groups):
        return held
    problem = replace(problem.as_held(), candidates=candidates)
    is_movable = candidates.standing[held.cells[CLUSTER]] == OPEN
    target = _as_new(problem, is_movable)
    if planned is None:
        return target
    sources, after = planned.by_feed_and_cluster(), target.by_feed_and_cluster()
    losing = (place for place, count in held.by_feed_and_cluster().items() if after.get(place, -1) < count)
    if target is not held and all(place in sources for place in losing):
        return target
    feeds = [*(one.feed for one in held.pod_sets), ""]
    is_source = [(feeds[number], row) in sources for number, row in held.cells[:NODE].T.tolist()]
    return _as_new(problem, is_movable & np.array(is_source))


def _as_new(problem: Problem, is_movable: Mask) -> Placement:
    """By cell of what it holds. It is that itself if no whole placement is found."""
    held, divided_by = problem.held, problem.candidates.divides_by
    new = problem.holding(held.recounted(np.where(is_movable, -1, held.cells[COUNT])), divided_by)
    size = len(problem.candidates.standing)
    if 1 < len(problem.pod_sets) <= MAX_FEEDS_IN_TURN and not problem.candidates.groups:
        # Each feed has holders of its own, so they are divided one by one, in the planner's order.
        so_far, counts, holders = new, Counter(new.held.totals()), held.by_cluster(problem.pod_sets, size)
        for number, pod_set in sorted(enumerate(problem.pod_sets), key=lambda item: _size(item[1]), reverse=True):
            counts[pod_set.feed] = pod_set.replicas
            pod_sets = tuple([replace(one, replicas=counts[one.feed]) for one in problem.pod_sets])
            outcome = _with_ties_to(replace(so_far, pod_sets=pod_sets), holders[number], pod_set)
            if outcome is None:
                break
            so_far = so_far.holding(outcome.placement, divided_by)
        else:
            return so_far.held
    outcome = _with_ties_to(new, _by_cluster(held, size), None)
    return held if outcome is None else outcome.placement


def _size(pod_set: PodSet) -> tuple[int, ...]:
    amounts = pod_set.request.amounts
    return len(amounts), amounts.get(CPU, 0), amounts.get(MEMORY, 0)


def _with_ties_to(problem: Problem, holders: Ints, pod_set: PodSet | None) -> Outcome | None:
    """`holders` is by cluster row, the replicas of one pod set or of all. None if the outcome is not whole."""
    candidates, points = problem.candidates, 2 * np.sign(holders)
    # Webster's method goes by shares, and only then by score. Binpack and sub-groups choose by score.
    is_by_score = candidates.policy.strategy is Strategy.BINPACK or bool(candidates.groups)
    for _ in range(2):  # holders tie with each other too: the second time, those win that lost replicas the first
        scored = candidates.favouring(points, 4) if is_by_score else candidates.favouring(points * ABOVE_SCORES, 1)
        outcome = settle(replace(problem, candidates=scored))
        if outcome.reason is not SCHEDULED or outcome.broken_limit:
            return None
        placed = outcome.placement
        counts = _by_cluster(placed, len(holders)) if pod_set is None else placed.by_cluster([pod_set], len(holders))[0]
        change = np.sign(counts - holders) * np.sign(holders)
        if not change.any() or not (counts * holders).any():
            break
        points = points - change
    return outcome


def _by_cluster(placement: Placement, size: int) -> Ints:
    """An idle cell counts as one replica."""
    return np.bincount(placement.cells[CLUSTER], placement.cells[COUNT].clip(1), size).astype(np.int64)
