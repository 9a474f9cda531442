"""What must change before a subscription with a shortfall can get further. It is necessary, and not sufficient."""

import numpy as np
from msgspec import Struct, structs

from subsched.fleet.placements import CLUSTER, IDLE, NOWHERE, POD_SET
from subsched.model.decision import Reason
from subsched.model.objects import Amounts
from subsched.placement.exact.search import fixed_part
from subsched.placement.gap import Gap, Need
from subsched.placement.moves.relocation import may_be_whole_elsewhere
from subsched.placement.preemption.claims import Claim, claimed
from subsched.placement.preemption.search import may_fit_by_preempting
from subsched.placement.problem import GAVE_UP, Problem, Shortfall
from subsched.placement.profile import PluginFailed
from subsched.placement.strategies.planner import OutOfWork, TooManyCells
from subsched.placement.tables.standing import LEAVE, OPEN

BEYOND_ROOM = frozenset((Reason.FEEDS, Reason.PLUGIN, Reason.TOO_LARGE))
MAX_NEEDS = 8


class Needs(Struct, gc=False):
    """Any one of them may be enough."""

    free: list[Need]  # in the room that is free
    by_preempting: list[Need]  # in the room that there would be without lower priorities
    quota: bool  # more of its namespace's
    claim: Amounts = ()  # so much room within its namespace's guarantee
    borrowing: bool = False  # another namespace going further beyond its guarantee


def needs_of(shortfall: Shortfall, *, takes_held_room: bool = False) -> Needs:
    """The screen counts held room as taken. So for one that may take some, any gain may help."""
    problem = shortfall.problem
    if shortfall.reason in BEYOND_ROOM or shortfall.detail == GAVE_UP:
        return _anything(problem) if takes_held_room else Needs([], [], False)
    may_claim = problem.profile.fleet.quotas.terms and problem.spec.preempts and shortfall.pod_set is not None
    claim = Claim(problem) if may_claim else None
    if claim and not claim.is_by_priority:
        return _anything(problem, borrowing=claim.is_limited)
    needs = _anything(problem) if takes_held_room else _by_priority(shortfall)
    if claim:
        needs.claim = tuple(claimed(problem).items())
        needs.borrowing = claim.is_limited and _is_barred_by_guarantees(shortfall)
    return needs


def _anything(problem: Problem, *, borrowing: bool = False) -> Needs:
    """Any gain of room or quota."""
    gain = Need(problem.profile.fleet.requests.nothing, 0, np.flatnonzero(problem.candidates.standing != LEAVE), 0)
    return Needs([gain], [], True, borrowing=borrowing)


def _is_barred_by_guarantees(shortfall: Shortfall) -> bool:
    try:
        return may_fit_by_preempting(shortfall.problem, shortfall)
    except PluginFailed:
        return True


def _by_priority(shortfall: Shortfall) -> Needs:
    problem, candidates = shortfall.problem, shortfall.problem.candidates
    problem.profile.planner.renew_budget()
    is_plain = not (shortfall.rearranges or candidates.groups or problem.profile.extensions or problem.uncounted)
    try:
        has_replicas = any(pod_set.replicas for pod_set in problem.pod_sets)
        if is_plain and has_replicas and (not shortfall.outgrown or _grows_in_full(problem)):
            needs = _needs(shortfall)
            if shortfall.better is not None:
                needs.free += [Need(pod_set.request, 1, shortfall.better) for pod_set in problem.held.pod_sets]
            if shortfall.has_better_room:
                held = problem.held.cells[CLUSTER].astype(np.int64)
                needs.free.append(Need(problem.profile.fleet.requests.nothing, 0, held, 0))
            if may_be_whole_elsewhere(shortfall):
                needs.free += _to_be_whole_elsewhere(problem)
            if len(needs.free) + len(needs.by_preempting) <= MAX_NEEDS:
                return needs
    except (OutOfWork, TooManyCells):
        pass
    return _anything(problem)


def _needs(shortfall: Shortfall) -> Needs:
    problem, spec = shortfall.problem, shortfall.problem.spec
    gap = Gap(fixed_part(problem, may_move_all=problem.is_afresh) if shortfall.outgrown else problem)
    needs = Needs([], [], shortfall.reason is Reason.QUOTA or bool(gap.quota_short))
    may_preempt = spec.preempts and shortfall.pod_set is not None and not gap.quota_short
    if problem.candidates.replicates:
        needs.free = _to_replicate(gap)
    elif problem.held.pod_sets and not shortfall.outgrown:
        needs.free = _to_gain(gap)
    elif not may_preempt and not gap.quota_short:  # free room is part of the room without lower priorities
        needs.free = _to_be_whole(gap)
    if may_preempt:
        if problem.profile.fleet.ledger.holds_below(problem.priority):
            gap = Gap(gap.problem.without_lower(problem.priority))
        needs.by_preempting = _to_replicate(gap) if problem.candidates.replicates else _to_be_whole(gap)
    return _with_own_room(problem, needs) if shortfall.outgrown else needs


def _with_own_room(problem: Problem, needs: Needs) -> Needs:
    """Replicas whose requests grow give their old room back, which the ledger does not show as free."""
    wanted, cells = {pod_set.feed: pod_set.request for pod_set in problem.pod_sets}, problem.held.cells
    moves = (problem.is_afresh or wanted[one.feed].growth_over(one.request) for one in problem.held.pod_sets)
    given_back = sum(1 << number for number, does in enumerate(moves) if does)
    for each in needs.free, needs.by_preempting:
        each[:] = [structs.replace(need, given_back=given_back) for need in each]
    # Where it may have no new replicas, for the cluster's sake or a constraint's, those there may yet grow in place.
    is_closed = (problem.candidates.standing[cells[CLUSTER]] != OPEN) | problem.candidates.constrained
    if len(closed := cells[CLUSTER, is_closed].astype(np.int64)):
        needs.free.append(Need(problem.profile.fleet.requests.nothing, 0, closed, 0))
    return needs


def _grows_in_full(problem: Problem) -> bool:
    """Whether its larger requests are met only once it is whole. Few enough pod sets have a bit each."""
    held = problem.held.totals()
    copies = len(set(problem.held.cells[CLUSTER].tolist())) if problem.candidates.replicates else 1
    is_whole = all(held.get(one.feed, 0) >= copies * one.replicas for one in problem.pod_sets)
    return is_whole and len(held) < MAX_NEEDS and list(held) == [one.feed for one in problem.pod_sets]


def _to_gain(gap: Gap) -> list[Need]:
    """One more replica of a pod set that lacks some, or that has some which should move."""
    problem, needs, moving = gap.problem, [], set()
    if (is_leaving := problem.candidates.should_leave(problem.held.cells[CLUSTER])).any():
        numbers = set(problem.held.cells[POD_SET, is_leaving].tolist()) - {IDLE}
        moving = {problem.held.pod_sets[number].feed for number in numbers}
    for number, pod_set in enumerate(problem.pod_sets):
        if gap.missing[number] or pod_set.feed in moving:
            allowed = gap.open_to(number) if problem.candidates.constrained and not moving else None
            is_proof = allowed is not None and not gap.rooms[number, allowed].any()
            is_all_or_none = problem.candidates.policy.max_clusters == 1 and is_leaving.all() and len(is_leaving) == 1
            each = gap.totals[pod_set.feed] if is_all_or_none and not gap.missing[number] else 1
            needs.append(Need(pod_set.request, each, problem.candidates.rows[allowed] if is_proof else None, each))
    return needs


def _to_be_whole(gap: Gap) -> list[Need]:
    is_coupled = len(gap.problem.pod_sets) > 1 or gap.candidates.constrained
    if is_coupled and gap.bottleneck is not None:
        return [gap.bottleneck]
    return [Need(one.request, count) for one, count in zip(gap.problem.pod_sets, gap.missing, strict=True) if count]


def _to_be_whole_elsewhere(problem: Problem) -> list[Need]:
    """Room for all its replicas, its own included."""
    if len(problem.held.pod_sets) >= MAX_NEEDS:
        return [Need(problem.profile.fleet.requests.nothing, 0, None, 0)]
    given_back = (1 << len(problem.held.pod_sets)) - 1
    gap = Gap(problem.holding(NOWHERE, problem.divided_by))
    return [structs.replace(need, given_back=given_back) for need in _to_be_whole(gap)]


def _to_replicate(gap: Gap) -> list[Need]:
    """Each cluster that lacks replicas is blamed on the first pod set that it has no room for."""
    needs, rows, left = [], gap.candidates.rows, gap.lacking.any(axis=0)
    for pod_set, lacking, rooms in zip(gap.problem.pod_sets, gap.lacking, gap.rooms, strict=True):
        if (blamed := left & (rooms < lacking)).any():
            needs.append(Need(pod_set.request, 1, rows[blamed], int(lacking[blamed].min())))
            left = left & ~blamed
    if left.any():  # they fit one by one, and not together
        needs.append(Need(gap.problem.profile.fleet.requests.nothing, 0, rows[left], 0))
    return needs
