"""Failover where the standing OVERDUE is not enough: some candidates are recovering, or copies form sub-groups."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from subsched.fleet.compiled import Mask
from subsched.fleet.placements import Placement, bound_rows
from subsched.placement.filters.candidates import Refusal
from subsched.placement.gap import Gap
from subsched.placement.moves.steps import joined, part_of, without
from subsched.placement.problem import SCHEDULED, STUCK_DETAIL, Outcome, Problem, Shortfall
from subsched.placement.tables.standing import LEAVE, OVERDUE

MAX_MEMBERS_TRIED = 16
RECOVERING = Refusal("Readiness", "has not been ready for long", "have not been ready for long")
LEAVING = Refusal("Readiness", "is being left", "are being left")

Settle = Callable[[Problem], Outcome]


def fail_over(problem: Problem, staying: Outcome, settle: Settle) -> Outcome:
    """From the outcome in which nothing leaves an overdue cluster. Growth may go where a failover may not."""
    candidates, outcome = problem.candidates, staying
    assert candidates.overdue is not None
    if not replace(problem, held=staying.placement).holds_on(candidates.overdue):
        return staying
    problem = problem.holding(staying.placement, staying.divided_by)
    proven = candidates.without(candidates.recovering, RECOVERING)
    if candidates.replicates:
        moved = with_members_replaced(replace(problem, candidates=proven), candidates.overdue, settle)
    else:
        moved = settle(replace(problem, candidates=proven.leaving(candidates.overdue, OVERDUE))).placement
        if proven is not candidates and Gap(problem).is_skewed_by(moved):  # a recovering cluster's domain counts
            moved = problem.held
    if moved.packed and moved is not problem.held:
        problem = problem.holding(moved, staying.divided_by)
        outcome = settle(problem)
        outcome.shaped_by_load |= staying.shaped_by_load
    if outcome.shortfall is None and problem.holds_on(candidates.overdue):
        after = problem.holding(outcome.placement, outcome.divided_by)
        outcome.shortfall = Shortfall(after, SCHEDULED, None, STUCK_DETAIL, rearranges=not problem.held.pod_sets)
    return outcome


def back_on_their_nodes(problem: Problem, outcome: Outcome, settle: Settle) -> Outcome:
    """Dividing afresh may take a replica off a node, and the failover then put one on another node of that cluster."""
    fleet, held, placed = problem.profile.fleet, problem.held, outcome.placement
    if len(held.pod_sets) != 1 or [one.request for one in held.pod_sets] != [one.request for one in placed.pod_sets]:
        return outcome
    lost, gained, rows = without(held, placed), without(placed, held), len(fleet.clusters.name_rank)
    if not (lost.pod_sets and gained.pod_sets):
        return outcome
    swapped = np.minimum(lost.by_cluster(held.pod_sets, rows), gained.by_cluster(held.pod_sets, rows))
    if not swapped.any():
        return outcome
    back = joined(fleet, without(placed, part_of(gained, swapped)), part_of(lost, swapped))
    if not settle(problem.holding(back, outcome.divided_by)).placement.same_as(back):  # its node is lost
        return outcome
    shortfall = outcome.shortfall and replace(outcome.shortfall, problem=problem.holding(back, outcome.divided_by))
    return replace(outcome, placement=back, shortfall=shortfall)


def fail_over_exactly(problem: Problem, stuck: Outcome, settle: Settle) -> Outcome:
    """Where some replicas have moved and others found no room, all may fit in another arrangement."""
    candidates = problem.candidates
    overdue = candidates.standing == OVERDUE
    overdue = overdue if candidates.overdue is None else overdue | candidates.overdue
    proven = replace(problem, candidates=candidates.without(candidates.recovering, RECOVERING))
    whole = all_elsewhere(proven, stuck, overdue, settle)
    if whole is None or (proven.candidates is not candidates and Gap(problem).is_skewed_by(whole.placement)):
        return stuck
    outcome = settle(problem.holding(whole.placement, whole.divided_by))
    outcome.shaped_by_load |= stuck.shaped_by_load
    return outcome


def all_elsewhere(problem: Problem, greedy: Outcome, leaving: Mask, settle: Settle) -> Outcome | None:
    """A plan that leaves replicas where they may stay counts as whole, so the exact solver was not asked for it."""
    has_moved_some = greedy.placement is not problem.held and replace(problem, held=greedy.placement).holds_on(leaving)
    if len(problem.pod_sets) < 2 or problem.candidates.replicates or not has_moved_some:
        return None
    outcome = settle(replace(problem, candidates=problem.candidates.barred(leaving, LEAVING, LEAVE)))
    return outcome if outcome.shortfall is None and not outcome.broken_limit else None


def with_members_replaced(problem: Problem, leaving: Mask, settle: Settle) -> Placement:
    """Under Replication: its copies on some clusters leave as far as their sub-groups find others."""
    clusters, before = problem.profile.fleet.clusters, bound_rows(problem.held)
    members = clusters.rows_by_name(leaving & clusters.mask([*before])).tolist()
    together = _without(problem, members, settle)
    if len(bound_rows(together)) >= len(before):
        return together
    for row in members[:MAX_MEMBERS_TRIED] if len(members) > 1 and bound_rows(together) - before else ():
        if len(bound_rows(alone := _without(problem, [row], settle))) >= len(before):
            problem = problem.holding(alone, problem.divided_by)
    return problem.held


def _without(problem: Problem, rows: list[int], settle: Settle) -> Placement:
    candidates = problem.candidates.leaving(problem.profile.fleet.clusters.mask(rows), LEAVE)
    return settle(replace(problem, candidates=candidates)).placement
