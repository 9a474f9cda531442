"""A voluntary move, and its next step toward a target: replicas are added first, and as many leave later."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import (
    CLUSTER,
    COUNT,
    IDLE,
    NOWHERE,
    POD_SET,
    Placement,
    PodSet,
    bound_rows,
    first_replicas,
    gathered,
)
from subsched.model.decision import Cause
from subsched.placement.filters.places import fitting_part
from subsched.placement.problem import Problem

MAX_FEEDS_IN_STEP = 128  # each takes a plan of its own


class Move(Struct, frozen=True, eq=False):
    """Between steps, nothing is `added`. During one, the placement includes both the added and the leaving."""

    cause: Cause
    since: float = 0.0  # the start of the step
    added: Placement = NOWHERE
    leaving: Placement = NOWHERE
    gained: frozenset[int] = frozenset()  # the clusters that it has added to
    # What later steps would add and remove, by the target that this one was cut from.
    later_added: Placement = NOWHERE
    later_leaving: Placement = NOWHERE
    is_paused: bool = False  # it has no step, and must not be forgotten: a limit is broken, or a new copy is starting


class Step(NamedTuple):
    added: Placement
    leaving: Placement
    target: Placement


def step_toward(problem: Problem, target: Placement, surge_percent: int, first: Mask | None = None) -> Step | None:
    """None if no step has room. `first` limits where it may add.

    Raises OutOfWork and TooManyCells.
    """
    if problem.candidates.replicates:
        return _replace_one_copy(problem, target)
    fleet = problem.profile.fleet
    held, candidates, planner = problem.held, problem.candidates, problem.profile.planner
    size, totals = len(candidates.standing), held.totals()
    change = target.by_cluster(held.pod_sets, size) - held.by_cluster(held.pod_sets, size)
    left, parts, given_up = step_size(sum(totals.values()), surge_percent), [], np.zeros_like(change)
    candidates = candidates.beside(held)
    problem = replace(problem, held=NOWHERE, candidates=candidates, quota=fleet.quotas.uncapped)
    problem = problem.edited()  # its own copy, which it fills
    for number in np.flatnonzero(change.any(axis=1)).tolist():
        feed, request = held.pod_sets[number].feed, held.pod_sets[number].request
        wanted = change[number].clip(0) if first is None else change[number].clip(0) * first
        [rooms] = planner.rooms(replace(problem, pod_sets=(PodSet(feed, request),)))
        wanted, surplus = np.minimum(wanted[candidates.rows], rooms), (-change[number]).clip(0)
        count = min(left, step_size(totals[feed], surge_percent), int(wanted.sum()), int(surplus.sum()))
        if count:
            there = candidates.weighted(_shares(count, wanted))
            parts.append(
                planner.plan(replace(problem, pod_sets=(PodSet(feed, request, count),), candidates=there)).placement
            )
            fleet.ledger.charge(problem.table, problem.quota, parts[-1], 1)
            given_up[number, fleet.clusters.by_name] = _shares(count, surplus[fleet.clusters.by_name])
            left -= count
        if not left or len(parts) == MAX_FEEDS_IN_STEP:
            break
    return Step(joined(fleet, *parts), part_of(held, given_up), target) if parts else None


def joined(fleet: Fleet, *placements: Placement) -> Placement:
    """Each feed has the request that it has in the first of them."""
    pod_sets = list({one.feed: one for placement in reversed(placements) for one in placement.pod_sets}.values())
    cells = np.concatenate([placement.cells_as(pod_sets) for placement in placements], axis=1)
    return gathered(pod_sets, cells, fleet.clusters.name_rank)


def without(placement: Placement, part: Placement) -> Placement:
    """An idle cell of the part unbinds its cluster."""
    if not part.packed or not placement.packed:
        return placement
    return placement.recounted(placement.cells[COUNT] - _common(placement, part))


def common_part(part: Placement, placement: Placement) -> Placement:
    """As much of a part as a placement still has."""
    if not part.packed:
        return part
    counts, is_idle = _common(part, placement), part.cells[POD_SET] == IDLE
    return part if (counts == part.cells[COUNT] + is_idle).all() else part.recounted(counts - is_idle)


def part_of(placement: Placement, counts: Ints) -> Placement:
    """So many of its replicas, by pod set and cluster row."""
    cells = placement.cells
    own = cells[COUNT].astype(np.int64)
    is_first = np.diff(cells[CLUSTER], prepend=-1).astype(bool) | np.diff(cells[POD_SET], prepend=-2).astype(bool)
    ahead = own.cumsum() - own
    ahead -= np.maximum.accumulate(ahead * is_first)
    taken = np.clip(counts[cells[POD_SET], cells[CLUSTER]] - ahead, 0, own)
    return placement.recounted(np.where(cells[POD_SET] == IDLE, -1, taken))


def at_most(part: Placement, totals: dict[str, int]) -> Placement:
    """So many of each feed's replicas, from the front."""
    if all(count <= totals.get(feed, 0) for feed, count in part.totals().items()):
        return part
    cells = part.cells
    counts = cells[COUNT].copy()
    for number, pod_set in enumerate(part.pod_sets):
        own = cells[POD_SET] == number
        counts[own] = first_replicas(counts[own], totals.get(pod_set.feed, 0))
    return part.recounted(counts)


def step_size(replicas: int, surge_percent: int) -> int:
    return max(1, replicas * surge_percent // 100)


def on_clusters(placement: Placement, clusters: Mask) -> Placement:
    cells = placement.cells
    return placement.recounted(np.where(clusters[cells[CLUSTER]], cells[COUNT], -1))


def _common(ours: Placement, theirs: Placement) -> Ints:
    """For each of our cells, how many of its replicas they have too. An idle cell that both have counts as 1."""
    cells, others = ours.cells, theirs.cells
    common: Ints = np.minimum(cells[COUNT], ours.counts_in(theirs)).astype(np.int64)
    if cells[POD_SET, 0] == IDLE:  # those come first
        common += (cells[POD_SET] == IDLE) & np.isin(cells[CLUSTER], others[CLUSTER, others[POD_SET] == IDLE])
    return common


def _shares(count: int, limits: Ints) -> Ints:
    """In proportion to the limits and within them, by largest remainder."""
    shares, remainders = np.divmod(limits * count, limits.sum())
    shares[np.argsort(-remainders, kind="stable")[: count - shares.sum()]] += 1
    return np.asarray(shares)


def _replace_one_copy(problem: Problem, target: Placement) -> Step | None:
    clusters, held, wanted = problem.profile.fleet.clusters, bound_rows(problem.held), bound_rows(target)
    new, old = (sorted(rows, key=clusters.names.__getitem__) for rows in (wanted - held, held - wanted))
    if not new or not old:
        return None
    groups = [members for members, keep in problem.candidates.groups if keep and members[new[0]]]
    replaced = max(old, key=lambda row: sum([bool(members[row]) for members in groups]))
    added = on_clusters(target, clusters.mask(new[:1]))
    if fitting_part(problem.profile.fleet, problem.table, added).packed != added.packed:
        return None  # the room is still another move's
    return Step(added, on_clusters(problem.held, clusters.mask([replaced])), target)
