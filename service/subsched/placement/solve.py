"""From a problem to its outcome. The kernel plans; this decides which of its plans stands."""

from functools import partial

from msgspec import structs

from subsched.fleet.placements import CLUSTER, NOWHERE
from subsched.model.decision import Reason
from subsched.model.objects import Strategy
from subsched.placement.exact.search import place_exactly
from subsched.placement.filters.subgroups import has_spare_holders, subgroup_choices
from subsched.placement.gangs import whole_or_nothing
from subsched.placement.moves.failover import back_on_their_nodes, fail_over, fail_over_exactly
from subsched.placement.moves.relocation import make_whole, may_be_whole_elsewhere, moves_replicas
from subsched.placement.moves.steps import on_clusters
from subsched.placement.problem import (
    ADOPTED,
    GAVE_UP,
    HELPED_BY_ROOM,
    SCHEDULED,
    STUCK_DETAIL,
    UNMET,
    Outcome,
    Problem,
    Shortfall,
)
from subsched.placement.profile import PluginFailed
from subsched.placement.strategies.planner import OutOfWork, TooManyCells
from subsched.placement.strategies.rules import divide, on_clusters_that_stay, replicate, wait_for_feeds
from subsched.placement.tables.flags import FROZEN

MAX_ROUNDS = 5
SMALL_PROBLEM = 24  # candidates times pod sets
# Beside the kernel's options: ask the exact solver where the kernel falls short, or only if that is quick.
EXACTLY, IF_SMALL = 16, 32


def solve(problem: Problem, options: int = EXACTLY) -> Outcome:
    """What a subscription should hold. Solving again once that is committed changes nothing."""
    outcome = _solve(problem, options)
    if outcome.shortfall is not None and problem.spec.policy.gang and outcome.reason is not SCHEDULED:
        return whole_or_nothing(problem, outcome, partial(_solve, options=options), give_up_only)
    return outcome


def _solve(problem: Problem, options: int) -> Outcome:
    if problem.candidates.draining is not None and _waits_for_drain(problem):
        outcome = _solve(structs.replace(problem, divided_by=problem.candidates.divides_by), options)
        if structs.replace(problem, held=outcome.placement).holds_on(problem.candidates.draining):
            outcome.divided_by = problem.divided_by
            return outcome
    if problem.candidates.failing is not None and _waits_for_return(problem):
        outcome = _solve(structs.replace(problem, divided_by=problem.candidates.divides_by), options)
        if outcome.placement is problem.held and outcome.shortfall is None:
            return Outcome(problem.held, problem.divided_by)
    problem.profile.planner.renew_budget()
    outcome = settle(problem, options)
    if problem.candidates.overdue is not None:
        outcome = fail_over(problem, outcome, partial(settle, options=options))
        if problem.is_afresh:
            outcome = back_on_their_nodes(problem, outcome, partial(settle, options=options))
    if outcome.shortfall is not None and options & EXACTLY and outcome.shortfall.detail == STUCK_DETAIL:
        outcome = fail_over_exactly(problem, outcome, settle)
    if outcome.shortfall is not None and outcome.shortfall.pod_set and outcome.shortfall.detail == STUCK_DETAIL:
        outcome = _fail_over_as_held(problem, outcome, options)
    if outcome.shortfall is not None and options & EXACTLY and may_be_whole_elsewhere(outcome.shortfall):
        outcome = make_whole(problem, outcome, partial(settle, options=options if problem.candidates.groups else 0))
    return outcome


def settle(problem: Problem, options: int = EXACTLY) -> Outcome:
    """As `solve` and within its budget, but replicas leave only the clusters whose standing says so."""
    shaped_by_load = False
    for _ in range(MAX_ROUNDS):
        outcome = _solve_once(problem, options)
        shaped_by_load = outcome.shaped_by_load = shaped_by_load or outcome.shaped_by_load
        if outcome.shortfall is None and not problem.candidates.groups:
            return outcome
        # What it has given up may let it take more, and sub-groups are chosen by what it holds.
        is_divided_alike = outcome.divided_by == problem.divided_by or not problem.held.packed
        is_settled = outcome.placement is problem.held and is_divided_alike
        problem = problem.holding(outcome.placement, outcome.divided_by)
        if is_settled:
            break
    if outcome.shortfall is not None:
        outcome.shortfall.problem = problem
    return outcome


def is_one_plan(problem: Problem) -> bool:
    """Whether `solve` gives the kernel's first plan as it is, if that has no shortfall and breaks no limit."""
    candidates = problem.candidates
    if candidates.groups or candidates.dropped or problem.uncounted or problem.profile.extensions:
        return False
    if candidates.overdue is not None and problem.holds_on(candidates.overdue):
        return False
    is_as_divided = problem.divided_by == candidates.divides_by or not (problem.held.packed or problem.divided_by)
    return is_as_divided and bool(candidates.size and problem.pod_sets) and problem.pod_sets[0].replicas > 0


def try_whole(problem: Problem, options: int = EXACTLY) -> Outcome:
    """A trial, of which only a whole outcome may be used. Raises PluginFailed."""
    problem.profile.planner.renew_budget()
    try:
        return _plan(problem.profile.with_plugins(problem), options)
    except (OutOfWork, TooManyCells):
        return _out_of_work(problem)


def give_up_only(problem: Problem) -> Outcome:
    """Give up what must go, and take nothing. It asks no plugin."""
    problem.profile.planner.renew_budget()
    try:
        outcome = _standing(problem, _by_strategy(problem, FROZEN))
    except (OutOfWork, TooManyCells):
        return _out_of_work(problem)
    outcome.divided_by = problem.divided_by
    if problem.candidates.groups and problem.candidates.replicates:  # a copy of no replicas fits every cluster
        held = problem.profile.fleet.clusters.mask(problem.held.cells[CLUSTER])
        if not held[outcome.placement.cells[CLUSTER]].all():
            outcome.placement = on_clusters(outcome.placement, held)
    return outcome


def _fail_over_as_held(problem: Problem, short: Outcome, options: int) -> Outcome:
    """Under `maxClusters`, what it holds may fit elsewhere although all that it asks for does not."""
    if not problem.candidates.policy.max_clusters:
        return short
    problem = problem.holding(short.placement, short.divided_by)
    moved = settle(problem.as_held(), 0)
    if moved.placement is problem.held or moved.broken_limit or moved.reason is not SCHEDULED:
        return short
    return settle(problem.holding(moved.placement, moved.divided_by), options)


def _waits_for_drain(problem: Problem) -> bool:
    """Dividing only the rest afresh would take replicas from clusters that the drain is about to fill."""
    is_static = problem.candidates.policy.strategy is Strategy.STATIC and problem.divided_by != UNMET
    if not (is_static and problem.is_afresh and problem.holds_on(problem.candidates.draining)):
        return False
    most = problem.candidates.policy.max_per_cluster  # no step would mend that
    return not most or max(problem.held.by_feed_and_cluster().values()) <= most


def _waits_for_return(problem: Problem) -> bool:
    """Whether all that has changed for Static is that clusters, one of them its own, have lately failed."""
    failing = problem.candidates.failing
    return failing is not None and problem.divided_by == failing.divided_by and problem.holds_on(failing.clusters)


def _solve_once(problem: Problem, options: int) -> Outcome:
    try:
        outcome = _plan(problem.profile.with_plugins(problem), options)
        if outcome.shortfall is not None:
            outcome = _standing(problem, outcome)
    except PluginFailed as failure:
        outcome = give_up_only(problem)
        outcome.shortfall = outcome.shortfall and Shortfall(problem, Reason.PLUGIN, None, str(failure))
        return outcome
    except OutOfWork:
        return _out_of_work(problem)
    except TooManyCells:
        return Outcome(problem.held, problem.divided_by, Shortfall(problem, Reason.TOO_LARGE))
    if problem.divided_by == ADOPTED:
        clusters = problem.profile.fleet.clusters
        if not (clusters.present | clusters.deleted)[outcome.placement.cells[CLUSTER]].all():
            outcome.divided_by = ADOPTED  # it is not judged against half a fleet
    return outcome


def _standing(problem: Problem, outcome: Outcome) -> Outcome:
    """A first division is all or nothing, and larger requests never cost a subscription replicas."""
    shortfall = outcome.shortfall
    if shortfall is None or shortfall.reason in (SCHEDULED, Reason.FEEDS):
        return outcome
    if shortfall.outgrown:
        planned = shortfall.problem
        outcome.placement = _by_strategy(_with_old_requests(planned), FROZEN).placement
        if not (planned.candidates.replicates and problem.candidates.groups):  # else every plan would choose anew
            outcome.divided_by = problem.divided_by
        shortfall.detail = "the larger requests do not fit, so the old ones stand"
    elif not problem.held.pod_sets and not problem.candidates.replicates and any(p.replicas for p in problem.pod_sets):
        outcome = Outcome(NOWHERE, problem.candidates.divides_by, shortfall)
    return outcome


def _plan(problem: Problem, options: int) -> Outcome:
    outcome = _by_groups(problem, options)
    if problem.candidates.moves == "Never" and moves_replicas(problem, outcome.placement):
        outcome.shortfall = Shortfall(problem, Reason.CAPACITY, problem.pod_sets[0], outgrown=True)
    return outcome


def _by_groups(problem: Problem, options: int) -> Outcome:
    candidates = problem.candidates
    if not candidates.groups:
        return _by_strategy(problem, options)
    choices = ((structs.replace(problem, candidates=chosen), too_few) for chosen, too_few in subgroup_choices(problem))
    trials = ((_by_strategy(narrowed, options), too_few) for narrowed, too_few in choices)
    outcome, too_few = next(trials)
    if outcome.reason is not SCHEDULED:  # the choice by room stands, unless another makes it whole
        outcome, too_few = next(trials, (outcome, too_few))
    is_coupled = len(problem.pod_sets) > 1 or len(candidates.groups) > 1 or candidates.constrained
    if outcome.reason in HELPED_BY_ROOM and is_coupled:
        outcome, too_few = next((trial for trial in trials if trial[0].reason is SCHEDULED), (outcome, too_few))
    if too_few and outcome.reason is SCHEDULED:
        outcome.shortfall = Shortfall(problem, Reason.CONSTRAINT, None, too_few, rearranges=True)
    if problem.held.packed and problem.divided_by not in (ADOPTED, outcome.divided_by):
        outcome.shaped_by_load |= has_spare_holders(candidates, outcome.placement)
    return outcome


def _by_strategy(problem: Problem, options: int) -> Outcome:
    if problem.candidates.replicates:
        outcome = replicate(problem, options)
    elif problem.uncounted:
        return wait_for_feeds(problem)
    else:
        outcome = divide(problem, options)
    if outcome.shortfall is not None and options & EXACTLY and outcome.shortfall.reason in HELPED_BY_ROOM:
        is_worth_it = not options & IF_SMALL or problem.candidates.size * len(problem.pod_sets) <= SMALL_PROBLEM
        placement = place_exactly(outcome.shortfall.problem, outcome) if is_worth_it else None
        if placement is not None:  # the kernel has the last word on whether that is whole
            exact = _by_strategy(problem.holding(placement, problem.candidates.divides_by), 0)
            if problem.candidates.replicates or (exact.reason is SCHEDULED and not exact.broken_limit):
                exact.shaped_by_load = outcome.shaped_by_load
                return exact
    return outcome


def _out_of_work(problem: Problem) -> Outcome:
    shortfall = Shortfall(problem, Reason.CONSTRAINT, None, GAVE_UP)
    return Outcome(on_clusters_that_stay(problem), problem.divided_by, shortfall)


def _with_old_requests(problem: Problem) -> Problem:
    """The requests that it holds where they have grown, with the present node rules: a decision keeps no others."""
    fleet, held = problem.profile.fleet, {pod_set.feed: pod_set.request for pod_set in problem.held.pod_sets}
    pod_sets = list(problem.pod_sets)
    for number, pod_set in enumerate(pod_sets):
        if pod_set.feed in held and pod_set.request.growth_over(held[pod_set.feed]):
            needs = structs.replace(pod_set.request.needs, requests=held[pod_set.feed].needs.requests)
            pod_sets[number] = structs.replace(pod_set, request=fleet.request(needs))
    return structs.replace(problem, pod_sets=tuple(pod_sets))
