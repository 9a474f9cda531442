"""What each strategy makes of the kernel's plans: which to ask for, and which of them stands."""

import numpy as np
from msgspec import structs

from subsched.fleet.node_rules import FORGOTTEN_RULES
from subsched.fleet.placements import CLUSTER, COUNT, IDLE, NO_NODE, NOWHERE, Placement, PodSet, make_cells, packed
from subsched.fleet.requests import needs_shown
from subsched.model.decision import Reason
from subsched.model.names import first_few
from subsched.model.objects import Strategy
from subsched.placement.filters.candidates import REJECTED
from subsched.placement.problem import SCHEDULED, UNMET, Outcome, Problem, Shortfall
from subsched.placement.strategies.planner import shortage
from subsched.placement.tables.columns import TIER
from subsched.placement.tables.flags import AFRESH, COUNT_OVERDUE, FROZEN
from subsched.placement.tables.standing import LEAVE, STAY


def replicate(problem: Problem, options: int) -> Outcome:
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


def divide(problem: Problem, options: int) -> Outcome:
    candidates, afresh, options = problem.candidates, problem.is_afresh, options & FROZEN
    if not problem.pod_sets[0].replicas and not any(pod_set.replicas for pod_set in problem.pod_sets):
        return _bind_only(problem)
    outcome = problem.profile.planner.plan(problem, options | AFRESH * afresh)
    if afresh and problem.held.packed and candidates.policy.strategy is Strategy.STATIC:
        has_groups = any(subscriber.keep_clusters for subscriber in candidates.policy.subscribers)
        has_groups |= bool(problem.spec.apart_group or problem.spec.together_group)
        is_plain = not (candidates.dropped or candidates.plugin_scores or has_groups)
        outcome.shaped_by_load |= outcome.reason is not SCHEDULED or not is_plain
    if candidates.constrained and (outcome.broken_limit or (afresh and problem.held.packed)):
        return _within_limits(problem, outcome, options)
    return outcome


def _within_limits(problem: Problem, outcome: Outcome, options: int) -> Outcome:
    """Move replicas to meet `minClusters` or `maxClusters` only if that works, and gives none up."""
    plan, afresh, held = problem.profile.planner.plan, problem.is_afresh, problem.held
    if not afresh and outcome.placement.packed == held.packed and problem.divided_by != UNMET:
        return outcome
    if afresh:
        fresh, gentle = outcome, plan(problem, options) if held.packed else outcome
    else:
        fresh, gentle = outcome if problem.candidates.moves == "Never" else plan(problem, options | AFRESH), outcome
    totals = fresh.placement.totals()
    if not fresh.broken_limit and all(totals.get(feed, 0) >= n for feed, n in gentle.placement.totals().items()):
        return fresh
    if gentle.shortfall is not None and gentle.shortfall.detail and gentle.broken_limit:
        gentle = plan(problem, options | COUNT_OVERDUE)  # replicas that could not leave keep their cluster
        if not afresh and not gentle.broken_limit:
            return gentle
    shortfall = gentle.shortfall = gentle.shortfall or Shortfall(problem, SCHEDULED)
    gentle.divided_by, shortfall.rearranges = UNMET, True
    unmet = "its topology spread constraints" if problem.candidates.policy.topology else "replicasPerCluster.max"
    shortfall.detail = gentle.broken_limit or f"{unmet} cannot be met"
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
        rows = candidates.rows[np.lexsort((-problem.profile.planner.ranks(problem), candidates.columns[TIER]))[:1]]
    placement = packed((), make_cells([(IDLE, row, NO_NODE, 0) for row in rows.tolist()]))
    return Outcome(problem.held if placement.same_as(problem.held) else placement, candidates.divides_by)


def wait_for_feeds(problem: Problem) -> Outcome:
    placement = on_clusters_that_stay(problem)
    detail = f"the replica count of {first_few(problem.uncounted)} is not known yet"
    shortfall = Shortfall(problem, Reason.FEEDS, None, detail)
    return Outcome(placement, problem.divided_by if placement.packed else "", shortfall)


def on_clusters_that_stay(problem: Problem) -> Placement:
    cells = problem.held.cells
    stays = problem.candidates.standing[cells[CLUSTER]] != LEAVE
    return problem.held if stays.all() else problem.held.recounted(np.where(stays, cells[COUNT], -1))


def _with_uncounted_as_held(problem: Problem) -> tuple[PodSet, ...]:
    """A replicated feed whose count is no longer known goes on as its decision has it, so without node rules."""
    fleet, counted = problem.profile.fleet, {pod_set.feed for pod_set in problem.pod_sets}
    lost = [one for one in problem.held.pod_sets if one.feed in problem.uncounted and one.feed not in counted]
    counts = problem.held.by_cluster(lost, len(problem.candidates.standing)).max(axis=1).tolist()
    needs = (structs.replace(needs_shown(one.request.shown), nodes=FORGOTTEN_RULES) for one in lost)
    held = map(PodSet, [one.feed for one in lost], map(fleet.request, needs), counts)
    return tuple(sorted((*problem.pod_sets, *held), key=lambda pod_set: pod_set.feed))
