"""What a preemption leaves each side with: the victims, and the preemptor while they stop."""

import numpy as np

from subsched.fleet import placements
from subsched.fleet.compiled import Ints
from subsched.fleet.fleet import Fleet
from subsched.fleet.nodes import REFUSES
from subsched.fleet.placements import CLUSTER, COUNT, IDLE, NO_NODE, NODE, POD_SET, Placement, PodSet, packed
from subsched.fleet.reservations import AS_A_WHOLE, BY_CLUSTER, EVICTED_BY
from subsched.model.limits import MAX_REPLICAS
from subsched.placement.gangs import lacks_a_copy
from subsched.placement.moves.steps import part_of
from subsched.placement.preemption.trial import HELD_BY, SLOT, TAKEN
from subsched.placement.problem import Problem
from subsched.placement.tables.standing import LEAVE


def without_evicted(fleet: Fleet, placement: Placement, evictions: Ints) -> Placement:
    """What a victim keeps. Evictions of room that it was only nominated for take no replica."""
    lost, left = {}, set()
    for slot, taken, owner in evictions[[SLOT, TAKEN, HELD_BY]].T.tolist():
        pod_set, cluster, node = fleet.ledger.slots[slot, :COUNT].tolist()
        if fleet.ledger.owners[owner, EVICTED_BY] == BY_CLUSTER:
            left.add(cluster)
        elif not owner % 2:
            if fleet.ledger.owners[owner, EVICTED_BY] == AS_A_WHOLE:
                return placements.NOWHERE
            lost[pod_set, cluster, node] = taken
    cells = placement.cells.T.tolist()
    for cell in cells:
        cell[COUNT] -= lost.get(tuple(cell[:COUNT]), 0)
    kept = [cell for cell in cells if (cell[COUNT] or cell[POD_SET] == IDLE) and cell[CLUSTER] not in left]
    return packed(placement.pod_sets, placements.make_cells(kept)) if lost or left else placement


def additions(fleet: Fleet, new: Placement, old: Placement) -> Placement:
    """The room that one placement takes beyond another: new replicas, and the growth of those that stay."""
    cells = new.cells.copy()
    stay = np.minimum(cells[COUNT], new.counts_in(old)) if old.pod_sets else 0 * cells[COUNT]
    before = {pod_set.feed: pod_set.request for pod_set in old.pod_sets}
    growths = [one.request.growth_over(before[one.feed]) if one.feed in before else {} for one in new.pod_sets]
    cells[COUNT] -= stay
    if not any(growths):
        return packed(new.pod_sets, cells[:, cells[COUNT] > 0])
    grown = cells.copy()
    grown[POD_SET] += len(new.pod_sets)
    grown[COUNT] = stay * np.array([bool(growth) for growth in growths])[cells[POD_SET]]
    both = np.concatenate((cells, grown), axis=1)
    extras = (PodSet(one.feed, fleet.requests.exactly(more)) for one, more in zip(new.pod_sets, growths, strict=True))
    return placements.gathered((*new.pod_sets, *extras), both[:, both[COUNT] > 0], fleet.clusters.name_rank)


def running_meanwhile(problem: Problem, whole: Placement) -> Placement:
    """What a nominee holds until it may take a whole placement. Replicas that are to move run on until they can."""
    fleet, held, planned = problem.profile.fleet, problem.held, {one.feed: one for one in whole.pod_sets}
    if not held.pod_sets:
        return placements.NOWHERE
    cells, totals, pod_sets = held.cells.copy(), whole.totals(), list(held.pod_sets)
    settled = np.minimum(cells[COUNT], held.counts_in(whole))
    cells[COUNT] *= problem.candidates.standing[cells[CLUSTER]] != LEAVE
    for number, pod_set in enumerate(held.pod_sets):
        own, new = cells[POD_SET] == number, planned.get(pod_set.feed, pod_set)
        refusing = fleet.nodes.verdicts(new.request.needs.nodes)[0, cells[NODE, own]] == REFUSES
        counts = cells[COUNT, own] * ((cells[NODE, own] == NO_NODE) | ~refusing)
        if not new.request.growth_over(pod_set.request):
            stay, pod_sets[number] = np.minimum(settled[own], counts), new
            counts = stay + placements.first_replicas(counts - stay, totals.get(pod_set.feed, 0) - stay.sum())
        cells[COUNT, own] = counts
    running = packed(pod_sets, cells[:, cells[COUNT] > 0])
    if problem.candidates.replicates and running.packed:  # each copy on its own
        wanted = {one.feed: one.replicas for one in problem.pod_sets}
        most = np.array([[wanted.get(one.feed, MAX_REPLICAS)] for one in running.pod_sets])
        running = part_of(running, np.broadcast_to(most, (len(most), len(problem.candidates.standing))))
    if problem.spec.policy.gang and problem.candidates.replicates:
        running = placements.NOWHERE if lacks_a_copy(problem, running) else running
    elif problem.spec.policy.gang and (left := running.totals()) != (had := held.totals()):
        has_lost = any(left.get(feed, 0) < min(count, totals.get(feed, 0)) for feed, count in had.items())
        is_closed = problem.holds_on(problem.candidates.standing == LEAVE)
        return placements.NOWHERE if has_lost or is_closed else held
    return held if running.same_as(held) else running
