"""Failover where the standing OVERDUE is not enough: some candidates are recovering, or copies form sub-groups."""

from collections.abc import Callable

from msgspec.structs import replace

from subsched.fleet.compiled import Mask
from subsched.fleet.placements import Placement, bound_rows
from subsched.placement.filters.candidates import Refusal
from subsched.placement.problem import SCHEDULED, STUCK_DETAIL, Outcome, Problem, Shortfall
from subsched.placement.tables.standing import LEAVE, OVERDUE

MAX_MEMBERS_TRIED = 16
RECOVERING = Refusal("Readiness", "has not been ready for long", "have not been ready for long")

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
    if moved.packed and moved is not problem.held:
        problem = problem.holding(moved, staying.divided_by)
        outcome = settle(problem)
        outcome.shaped_by_load |= staying.shaped_by_load
    if outcome.shortfall is None and problem.holds_on(candidates.overdue):
        after = problem.holding(outcome.placement, outcome.divided_by)
        outcome.shortfall = Shortfall(after, SCHEDULED, None, STUCK_DETAIL, rearranges=not problem.held.pod_sets)
    return outcome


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
