"""Saying for a person why a subscription lacks replicas."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from msgspec import structs

from subsched.fleet.accounts import FREE, UNLIMITED
from subsched.fleet.compiled import Ints
from subsched.fleet.placements import PodSet
from subsched.model.decision import Reason
from subsched.model.quantity import readable_quantity
from subsched.placement.filters.candidates import ACCEPTED, Refusal
from subsched.placement.filters.node_offers import Obstacle, under_rules, without_obstacles
from subsched.placement.filters.places import resources_met
from subsched.placement.problem import Problem, Shortfall
from subsched.placement.profile import PluginFailed

NO_NODE_FITS = Refusal("ResourcesFit", "has no node that fits", "have no node that fits")


def diagnose(shortfall: Shortfall, *, is_move: bool = False) -> str:
    """The problem of a move holds only the replicas that stay."""
    pod_set, parts = shortfall.pod_set, [shortfall.detail] if shortfall.detail else []
    if pod_set is None:
        return shortfall.detail
    try:
        problem = shortfall.problem.profile.with_plugins(shortfall.problem)
    except PluginFailed as failure:
        return str(failure)
    if len(problem.pod_sets) > 1:
        parts.append(f"short of {pod_set.feed}")
    held = problem.held.totals().get(pod_set.feed, 0)
    if not (problem.candidates.replicates or is_move) and 0 < held < pod_set.replicas:
        parts.append(f"holds {held} of {pod_set.replicas} replicas")
    is_quota = shortfall.reason is Reason.QUOTA
    return "; ".join([*parts, _quota_left(problem, pod_set) if is_quota else _census(problem, pod_set, held)])


def fit_verdicts(problem: Problem, pod_set: PodSet) -> tuple[Ints, Ints, tuple[Refusal, ...]]:
    """For each candidate, a pod set's room and an index into the refusals, of which the last accepts."""
    candidates, request = problem.candidates, pod_set.request
    [rooms] = problem.profile.planner.rooms(structs.replace(problem, pod_sets=(pod_set,)))
    needed = most = np.full(candidates.size, pod_set.replicas if candidates.replicates else min(1, pod_set.replicas))
    if candidates.replicates and (pod_set.feed, request) in [(one.feed, one.request) for one in problem.held.pod_sets]:
        needed = needed - problem.held.by_cluster([pod_set], len(candidates.standing))[0, candidates.rows]
        most[:] = needed.max(initial=0)
    verdicts = resources_met(problem.profile.fleet, problem.table, request, candidates.rows, most)
    refusals, is_short = _lacks(*request.amounts), rooms < needed
    for obstacle, more in _rooms_without_obstacles(problem, pod_set):
        verdicts[is_short & (more >= needed) & (verdicts <= len(request.amounts))] = len(refusals)
        refusals += (obstacle.refusal,)
    verdicts[~is_short] = len(refusals)
    return rooms, verdicts, (*refusals, ACCEPTED)


def _rooms_without_obstacles(problem: Problem, pod_set: PodSet) -> Iterator[tuple[Obstacle, Ints]]:
    fleet = problem.profile.fleet
    for obstacle, rules in without_obstacles(fleet, pod_set.request.needs.nodes) if fleet.nodes.names else ():
        freer = structs.replace(problem, pod_sets=(under_rules(fleet, pod_set, rules),))
        yield obstacle, problem.profile.planner.rooms(freer)[0]


def _census(problem: Problem, pod_set: PodSet, held: int) -> str:
    """Such as "0 of 12 clusters fit: 9 do not match, 3 lack cpu"."""
    candidates, missing = problem.candidates, pod_set.replicas - held
    tally = [(len(rows), refusal) for refusal, rows in problem.profile.candidates.refused(candidates)]
    if not (clusters := candidates.size + sum(count for count, _ in tally)):
        return "the fleet has no clusters"
    rooms, verdicts, refusals = fit_verdicts(problem, pod_set)
    *lacks, fitting = np.bincount(verdicts, minlength=len(refusals)).tolist()
    tally += zip(lacks, refusals, strict=False)
    causes = ", ".join([f"{count} {refusal.one if count == 1 else refusal.many}" for count, refusal in tally if count])
    text = f"{fitting} of {clusters} clusters fit{': ' if causes else ''}{causes}"
    if not fitting or missing <= 0 or candidates.replicates:
        return text
    if (room := int(rooms.sum())) < missing:
        bounds = [one.limits_room for one, more in _rooms_without_obstacles(problem, pod_set) if more.sum() > room]
        return f"{', '.join([f'room for {room} of {missing} replicas', *bounds])}; {text}"
    limits = "its cluster limits, sub-groups or topology spread"
    cause = limits if candidates.constrained or candidates.groups else "its other feeds"
    return f"{cause} leave too little room; {text}"


@lru_cache(maxsize=256)
def _lacks(*resources: str) -> tuple[Refusal, ...]:
    return *(Refusal("ResourcesFit", f"lacks {name}", f"lack {name}") for name in resources), NO_NODE_FITS


def _quota_left(problem: Problem, pod_set: PodSet) -> str:
    amounts, names = pod_set.request.amounts, problem.profile.fleet.requests.resource_ids
    free = {name: left for name, at in names.items() if (left := problem.quota.item(FREE, at, 0)) != UNLIMITED}
    name = min(sorted(free.keys() & amounts or free), key=lambda name: free[name] // amounts.get(name, 1))
    rest = readable_quantity(name, max(0, free[name]))
    each = readable_quantity(name, amounts.get(name, 0), round_up=True)
    return f"the quota of namespace {problem.spec.namespace} has {rest} {name} left, and a replica takes {each}"
