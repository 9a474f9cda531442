"""A gang holds all that it asks for, or what it held when that was all, or nothing."""

from collections.abc import Callable

from subsched.fleet.placements import NOWHERE, Placement
from subsched.placement.problem import SCHEDULED, Outcome, Problem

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


def _as_it_was(problem: Problem, short: Outcome, solve: Solve, give_up_only: Solve) -> Placement:
    held = problem.held
    if short.placement is held:
        return held
    if not held.pod_sets:
        return NOWHERE if short.placement.pod_sets else short.placement
    if problem.candidates.replicates:  # it no longer asks for a cluster that it must leave
        return give_up_only(problem).placement
    return intact(held, solve(problem.as_held()).placement)
