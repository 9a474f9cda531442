"""From a problem to its outcome. The kernel plans; this decides which of its plans stands."""

import numpy as np
from msgspec import structs

from subsched.fleet.placements import CLUSTER, COUNT, IDLE, NO_NODE, NOWHERE, Placement, PodSet, make_cells, packed
from subsched.fleet.requests import needs_shown
from subsched.model.decision import Reason
from subsched.model.names import first_few
from subsched.model.objects import Strategy
from subsched.placement.exact.search import place_exactly
from subsched.placement.filters.candidates import REJECTED
from subsched.placement.filters.subgroups import has_spare_holders, subgroup_choices
from subsched.placement.problem import ADOPTED, GAVE_UP, HELPED_BY_ROOM, SCHEDULED, UNMET, Outcome, Problem, Shortfall
from subsched.placement.profile import PluginFailed
from subsched.placement.strategies.planner import OutOfWork, TooManyCells, shortage
from subsched.placement.tables.columns import TIER
from subsched.placement.tables.jobs import AFRESH, COUNT_OVERDUE, FROZEN
from subsched.placement.tables.standing import LEAVE, STAY

MAX_ROUNDS = 5
SMALL_PROBLEM = 24  # candidates times pod sets
# Beside the kernel's options: ask the exact solver where the kernel falls short, or only if that is quick.
EXACTLY, IF_SMALL = 16, 32


def solve(problem: Problem, options: int = EXACTLY) -> Outcome:
    """What a subscription should hold. Solving again once that is committed changes nothing."""
    problem.profile.planner.renew_budget()
    shaped_by_load = False
    for _ in range(MAX_ROUNDS):
        outcome = _solve_once(problem, options)
        shaped_by_load = outcome.shaped_by_load = shaped_by_load or outcome.shaped_by_load
        if outcome.shortfall is None and not problem.candidates.groups:
            return outcome
        # What it has given up may let it take more, and sub-groups are chosen by what it holds.
        is_settled = outcome.placement is problem.held and (
            outcome.divided_by == problem.divided_by or not problem.held.packed
        )
        problem = problem.holding(outcome.placement, outcome.divided_by)
        if is_settled:
            break
    if outcome.shortfall is not None:
        outcome.shortfall.problem = problem
    return outcome


def is_one_plan(problem: Problem) -> bool:
    """Whether `solve` gives the kernel's first plan as it is, if that has no shortfall and breaks no limit."""
    candidates = problem.candidates
    if (
        candidates.groups
        or candidates.dropped
        or problem.uncounted
        or problem.profile.extensions
        or not candidates.size
    ):
        return False
    is_as_divided = problem.divided_by == candidates.divides_by or not (problem.held.packed or problem.divided_by)
    return is_as_divided and bool(problem.pod_sets) and problem.pod_sets[0].replicas > 0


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
    return outcome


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
    candidates = problem.candidates
    if not candidates.groups:
        return _by_strategy(problem, options)
    trials = (
        (_by_strategy(structs.replace(problem, candidates=chosen), options), too_few)
        for chosen, too_few in subgroup_choices(problem)
    )
    outcome, too_few = next(trials)
    if outcome.reason is not SCHEDULED:  # the choice by room stands, unless another makes it whole
        outcome, too_few = next(trials, (outcome, too_few))
    if outcome.reason in HELPED_BY_ROOM and (
        len(problem.pod_sets) > 1 or len(candidates.groups) > 1 or candidates.constrained
    ):
        outcome, too_few = next((trial for trial in trials if trial[0].reason is SCHEDULED), (outcome, too_few))
    if too_few and outcome.reason is SCHEDULED:
        outcome.shortfall = Shortfall(problem, Reason.CONSTRAINT, None, too_few, rearranges=True)
    if problem.held.packed and problem.divided_by not in (ADOPTED, outcome.divided_by):
        outcome.shaped_by_load |= has_spare_holders(candidates, outcome.placement)
    return outcome


def _by_strategy(problem: Problem, options: int) -> Outcome:
    if problem.candidates.replicates:
        outcome = _replicate(problem, options)
    elif problem.uncounted:
        return _wait_for_feeds(problem)
    else:
        outcome = _divide(problem, options)
    if outcome.shortfall is not None and options & EXACTLY and outcome.shortfall.reason in HELPED_BY_ROOM:
        is_worth_it = not options & IF_SMALL or problem.candidates.size * len(problem.pod_sets) <= SMALL_PROBLEM
        placement = place_exactly(outcome.shortfall.problem, outcome) if is_worth_it else None
        if placement is not None:  # the kernel has the last word on whether that is whole
            exact = _by_strategy(problem.holding(placement, problem.candidates.divides_by), 0)
            if problem.candidates.replicates or (exact.reason is SCHEDULED and not exact.broken_limit):
                exact.shaped_by_load = outcome.shaped_by_load
                return exact
    return outcome


def _replicate(problem: Problem, options: int) -> Outcome:
    if problem.uncounted:
        problem = structs.replace(problem, pod_sets=_with_uncounted_as_held(problem))
    outcome, candidates = problem.profile.planner.plan(problem, options & FROZEN), problem.candidates
    if outcome.reason is SCHEDULED and (not outcome.placement.packed or candidates.dropped):
        rejecting = candidates.dropped_for(REJECTED)
        bound = outcome.placement.cells[CLUSTER]
        if not len(bound) or (rejecting is not None and not np.isin(rejecting, bound).all()):
            pod_set = next(iter(problem.pod_sets), PodSet("", problem.profile.fleet.requests.nothing))
            outcome.shortfall = Shortfall(problem, shortage(problem), pod_set, rearranges=outcome.shortfall is not None)
    return outcome


def _divide(problem: Problem, options: int) -> Outcome:
    candidates, afresh, options = problem.candidates, problem.is_afresh, options & FROZEN
    if not problem.pod_sets[0].replicas and not any(pod_set.replicas for pod_set in problem.pod_sets):
        return _bind_only(problem)
    outcome = problem.profile.planner.plan(problem, options | AFRESH * afresh)
    if afresh and problem.held.packed and candidates.policy.strategy is Strategy.STATIC:
        has_groups = any(subscriber.keep_clusters for subscriber in candidates.policy.subscribers)
        is_plain = not (candidates.dropped or candidates.plugin_scores or has_groups)
        outcome.shaped_by_load |= outcome.reason is not SCHEDULED or not is_plain
    if candidates.constrained and (outcome.broken_limit or (afresh and problem.held.packed)):
        return _within_limits(problem, outcome, options)
    return outcome


def _within_limits(problem: Problem, outcome: Outcome, options: int) -> Outcome:
    """Move replicas to meet `minClusters` or `maxClusters` only if that works, and gives none up."""
    plan, afresh, held = problem.profile.planner.plan, problem.is_afresh, problem.held
    if not afresh and outcome.placement.packed == held.packed:
        return outcome
    if afresh:
        fresh, gentle = outcome, plan(problem, options) if held.packed else outcome
    else:
        fresh, gentle = plan(problem, options | AFRESH), outcome
    totals = fresh.placement.totals()
    if not fresh.broken_limit and all(totals.get(feed, 0) >= n for feed, n in gentle.placement.totals().items()):
        return fresh
    if gentle.shortfall is not None and gentle.shortfall.detail and gentle.broken_limit:
        gentle = plan(problem, options | COUNT_OVERDUE)  # replicas that could not leave keep their cluster
        if not afresh and not gentle.broken_limit:
            return gentle
    shortfall = gentle.shortfall = gentle.shortfall or Shortfall(problem, SCHEDULED)
    gentle.divided_by, shortfall.rearranges = UNMET, True
    shortfall.detail = gentle.broken_limit or "its topology spread constraints cannot be met"
    if shortfall.pod_set is None:
        shortfall.reason, shortfall.pod_set = Reason.CONSTRAINT, max(problem.pod_sets, key=lambda one: one.replicas)
    return gentle


def _bind_only(problem: Problem) -> Outcome:
    """With no replicas it stays bound where it was, or is bound to its best cluster."""
    candidates, clusters = problem.candidates, problem.profile.fleet.clusters
    rows = clusters.rows_by_name(clusters.mask(problem.held.cells[CLUSTER].tolist()) & (candidates.standing >= STAY))
    if not len(rows):
        if not candidates.size:
            shortfall = Shortfall(problem, shortage(problem), problem.pod_sets[0], rearranges=True)
            return Outcome(NOWHERE, candidates.divides_by, shortfall)
        rows = candidates.rows[np.lexsort((-problem.profile.planner.ranks(problem)[0], candidates.columns[TIER]))[:1]]
    placement = packed((), make_cells([(IDLE, row, NO_NODE, 0) for row in rows.tolist()]))
    return Outcome(problem.held if placement.same_as(problem.held) else placement, candidates.divides_by)


def _wait_for_feeds(problem: Problem) -> Outcome:
    placement = _on_clusters_that_stay(problem)
    detail = f"the replica count of {first_few(problem.uncounted)} is not known yet"
    return Outcome(
        placement, problem.divided_by if placement.packed else "", Shortfall(problem, Reason.FEEDS, None, detail)
    )


def _out_of_work(problem: Problem) -> Outcome:
    return Outcome(
        _on_clusters_that_stay(problem), problem.divided_by, Shortfall(problem, Reason.CONSTRAINT, None, GAVE_UP)
    )


def _on_clusters_that_stay(problem: Problem) -> Placement:
    cells = problem.held.cells
    stays = problem.candidates.standing[cells[CLUSTER]] != LEAVE
    return problem.held if stays.all() else problem.held.recounted(np.where(stays, cells[COUNT], -1))


def _with_old_requests(problem: Problem) -> Problem:
    """The requests that it holds where they have grown, with the present node rules: a decision keeps no others."""
    fleet, held = problem.profile.fleet, {pod_set.feed: pod_set.request for pod_set in problem.held.pod_sets}
    pod_sets = list(problem.pod_sets)
    for number, pod_set in enumerate(pod_sets):
        if pod_set.feed in held and pod_set.request.growth_over(held[pod_set.feed]):
            needs = structs.replace(pod_set.request.needs, requests=held[pod_set.feed].needs.requests)
            pod_sets[number] = structs.replace(pod_set, request=fleet.request(needs))
    return structs.replace(problem, pod_sets=tuple(pod_sets))


def _with_uncounted_as_held(problem: Problem) -> tuple[PodSet, ...]:
    """A replicated feed whose count is no longer known goes on as its decision has it, so without node rules."""
    fleet, counted = problem.profile.fleet, {pod_set.feed for pod_set in problem.pod_sets}
    lost = [one for one in problem.held.pod_sets if one.feed in problem.uncounted and one.feed not in counted]
    counts = problem.held.by_cluster(lost, len(problem.candidates.standing)).max(axis=1).tolist()
    held = (
        PodSet(one.feed, fleet.request(needs_shown(one.request.shown)), n) for one, n in zip(lost, counts, strict=True)
    )
    return tuple(sorted((*problem.pod_sets, *held), key=lambda pod_set: pod_set.feed))
