"""A gang holds all that it asks for, or what it held when that was all, or nothing."""

from collections.abc import Callable

from subsched.fleet.placements import NOWHERE, Placement, PodSet, bound_rows
from subsched.placement.filters.candidates import NO_MATCH
from subsched.placement.filters.node_offers import under_rules_of
from subsched.placement.problem import SCHEDULED, Outcome, Problem
from subsched.placement.tables.standing import LEAVE

Solve = Callable[[Problem], Outcome]


def whole_or_nothing(problem: Problem, short: Outcome, solve: Solve, give_up_only: Solve) -> Outcome:
    """For a gang whose outcome lacks something. `solve` does not know of gangs."""
    kept = _as_it_was(problem, short, solve, give_up_only)
    if kept is not problem.held:  # what it gave up or replaced may let it be whole after all
        problem = problem.holding(kept, problem.divided_by if kept.packed else problem.candidates.divides_by)
        short = solve(problem)
    if short.shortfall is None or short.reason is SCHEDULED:
        return short
    short.shortfall.problem = problem
    return short if short.placement is kept else Outcome(kept, problem.divided_by, short.shortfall)


def intact(held: Placement, kept: Placement) -> Placement:
    """What is kept of a gang, unless that lacks a replica."""
    return kept if kept.totals() == held.totals() else NOWHERE


def lacks_a_copy(problem: Problem, kept: Placement) -> bool:
    """Under Replication: whether something is gone that it held, and still asks for."""
    candidates, rows = problem.candidates, bound_rows(kept)
    if candidates.groups and len(rows) < len(bound_rows(problem.held)):  # a sub-group asks for another member
        return True
    asked, left = {one.feed: one.replicas for one in problem.pod_sets}, kept.by_feed_and_cluster()
    return any(
        left.get((feed, row), 0) < min(count, asked.get(feed, 0))
        for (feed, row), count in problem.held.by_feed_and_cluster().items()
        if row in rows or (candidates.standing[row] != LEAVE and not candidates.groups)
    )


def _as_it_was(problem: Problem, short: Outcome, solve: Solve, give_up_only: Solve) -> Placement:
    held = problem.held
    if short.placement is held:
        return held
    if not held.pod_sets:
        return NOWHERE if short.placement.pod_sets else short.placement
    if problem.candidates.replicates:  # it no longer asks for a cluster that it must leave
        kept = give_up_only(problem).placement
        return _with_copies_mended(problem, solve) if lacks_a_copy(problem, kept) else kept
    if _has_only_shrunk(problem, short.placement):
        return short.placement
    return intact(held, solve(_as_held(problem)).placement)


def _has_only_shrunk(problem: Problem, placement: Placement) -> bool:
    """Whether that has every replica that is asked for, and no feed has more than before."""
    asked, had = {one.feed: one.replicas for one in problem.pod_sets if one.replicas}, problem.held.totals()
    is_no_more = all(count <= had.get(feed, 0) for feed, count in asked.items())
    return is_no_more and asked != had and placement.totals() == asked and not problem.uncounted


def _with_copies_mended(problem: Problem, solve: Solve) -> Placement:
    mending, clusters = _as_held(problem), problem.profile.fleet.clusters
    had = problem.held.by_cluster(mending.pod_sets, len(problem.candidates.standing)).max(axis=1).tolist()
    pairs = zip(mending.pod_sets, had, strict=True)
    mending.pod_sets = tuple([PodSet(one.feed, one.request, min(one.replicas, count)) for one, count in pairs])
    if not problem.candidates.groups:
        mending.candidates = problem.candidates.without(~clusters.mask([*bound_rows(problem.held)]), NO_MATCH)
    mended = solve(mending)
    has_all_members = bool(problem.candidates.groups) and mended.reason is SCHEDULED
    return mended.placement if has_all_members or not lacks_a_copy(problem, mended.placement) else NOWHERE


def _as_held(problem: Problem) -> Problem:
    as_held = problem.as_held()
    as_held.pod_sets = under_rules_of(problem.profile.fleet, as_held.pod_sets, problem.pod_sets)
    return as_held
