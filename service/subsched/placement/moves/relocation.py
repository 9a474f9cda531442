"""What cannot be whole where it is, and can be whole elsewhere, moves as few replicas as it takes."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from subsched.fleet.clusters import UP
from subsched.fleet.compiled import Mask
from subsched.fleet.nodes import REFUSES
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, NODE, POD_SET, Placement, lost_rows
from subsched.model.decision import Cause, Reason, What
from subsched.placement.exact.search import is_intricate, place_exactly
from subsched.placement.filters.places import fitting_part
from subsched.placement.gap import Gap
from subsched.placement.moves.failover import RECOVERING, Settle
from subsched.placement.moves.steps import Move, at_most, joined, without
from subsched.placement.problem import HELPED_BY_ROOM, SCHEDULED, UNMET, Outcome, Problem, Shortfall
from subsched.placement.profile import PluginFailed
from subsched.placement.strategies.planner import OutOfWork, TooManyCells
from subsched.placement.tables.standing import LEAVE, OPEN, STAY

MAX_TRIED_ALONE = 8  # clusters


def may_be_whole_elsewhere(shortfall: Shortfall) -> bool:
    """One feed under one constraint, on any number of clusters, gains nothing by moving."""
    problem, candidates = shortfall.problem, shortfall.problem.candidates
    is_held_in = shortfall.reason is Reason.NO_ELIGIBLE and bool(candidates.groups)  # by members that take no more
    if not (shortfall.reason in HELPED_BY_ROOM or is_held_in) or shortfall.pod_set is None or not problem.held.pod_sets:
        return False
    is_coupled = is_intricate(problem) or _has_few_slots(problem)
    return is_coupled and not candidates.replicates and candidates.moves != "Never"


def make_whole(problem: Problem, short: Outcome, settle: Settle) -> Outcome:
    """Replicas on a cluster that is not ready are left to failover."""
    clusters, candidates = problem.profile.fleet.clusters, problem.candidates
    movable = (clusters.down_since == UP) | (candidates.standing == LEAVE)
    whole = None
    try:
        if problem.holds_on(~movable):
            problem = replace(problem, candidates=candidates.without(candidates.recovering, RECOVERING))
        emptied = released(problem, movable)
        if emptied.held is not problem.held and not Gap(emptied).is_hopeless():
            basis = UNMET if short.divided_by == UNMET else candidates.divides_by  # what it keeps must meet them too
            trials = (settle(replace(trial, divided_by=basis)) for trial in _trials(problem, short, movable))
            whole = next((one for one in trials if one.reason is SCHEDULED and not one.broken_limit), None)
    except (OutOfWork, TooManyCells, PluginFailed):
        pass
    if whole is None:
        return short
    lost = lost_rows(problem.held, whole.placement)
    is_drained = candidates.draining is not None and bool(lost and candidates.draining[lost].all())
    is_drained = is_drained and not problem.holds_on(candidates.standing < STAY)
    if (
        is_drained
        and _has_same_requests(problem)
        and (gentle := _ahead_of_drain(problem, whole, min(clusters.names[row] for row in lost)))
    ):
        return gentle
    whole.cause = Cause(What.OUTGROWN, min((clusters.names[row] for row in lost), default=None))
    whole.shaped_by_load = True
    return whole


def _has_same_requests(problem: Problem) -> bool:
    wanted, totals = {one.feed: one for one in problem.pod_sets}, problem.held.totals()
    pairs = ((one, wanted.get(one.feed)) for one in problem.held.pod_sets)
    return all(new and new.request is old.request and new.replicas >= totals[old.feed] for old, new in pairs)


def _ahead_of_drain(problem: Problem, whole: Outcome, source: str) -> Outcome | None:
    """Only the missing replicas go to where it will be whole. The drain brings the others, by steps."""
    held = problem.held.totals()
    missing = {one.feed: one.replicas - held.get(one.feed, 0) for one in problem.pod_sets}
    added = at_most(without(whole.placement, problem.held), missing)
    added = fitting_part(problem.profile.fleet, problem.table, added)
    if any(added.totals().get(feed, 0) < count for feed, count in missing.items()):
        return None
    move = Move(Cause(What.DRAIN, source), is_paused=True)
    return Outcome(joined(problem.profile.fleet, problem.held, added), whole.divided_by, None, True, move=move)


def released(problem: Problem, clusters: Mask) -> Problem:
    """The problem with its room on some clusters given back."""
    cells = problem.held.cells
    if not (goes := clusters[cells[CLUSTER]]).any():
        return problem
    return problem.holding(problem.held.recounted(np.where(goes, -1, cells[COUNT])), problem.candidates.divides_by)


def moves_replicas(problem: Problem, placement: Placement) -> bool:
    """Whether a feed would lose replicas on a cluster where they may stay, and gain some on another."""
    standing, held = problem.candidates.standing, problem.held
    if not held.pod_sets or placement is held or problem.candidates.replicates:
        return False
    held = _on_nodes_that_stay(problem)
    change = placement.by_cluster(held.pod_sets, len(standing)) - held.by_cluster(held.pod_sets, len(standing))
    return bool((((change < 0) & (standing != LEAVE)).any(axis=1) & (change > 0).any(axis=1)).any())


def _on_nodes_that_stay(problem: Problem) -> Placement:
    held, nodes = problem.held, problem.profile.fleet.nodes
    if not nodes.names:
        return held
    cells, rules = held.cells, {one.feed: one.request.needs.nodes for one in (*held.pod_sets, *problem.pod_sets)}
    verdicts = np.concatenate([nodes.verdicts(rules[one.feed]) for one in held.pod_sets])
    stays = (cells[NODE] == NO_NODE) | (verdicts[cells[POD_SET], cells[NODE]] != REFUSES)
    return held.recounted(cells[COUNT] * stays)


def _has_few_slots(problem: Problem) -> bool:
    return bool(problem.candidates.policy.max_clusters or problem.candidates.groups)


def _trials(problem: Problem, short: Outcome, movable: Mask) -> Iterator[Problem]:
    """Those that move fewer replicas come first."""
    candidates, clusters, cells = problem.candidates, problem.profile.fleet.clusters, problem.held.cells
    if is_intricate(problem) and not candidates.groups:
        exact = place_exactly(problem.profile.with_plugins(replace(problem, divided_by=UNMET)), short)
        if exact is not None:
            yield problem.holding(exact, candidates.divides_by)
    if not _has_few_slots(problem):
        return
    replicas = np.bincount(cells[CLUSTER], cells[COUNT], len(movable))
    rows = clusters.rows_by_name(movable & (replicas > 0))
    rows = rows[np.lexsort((candidates.standing[rows] == OPEN, replicas[rows]))]
    sizes = sorted({min(len(rows), 2 << doubling) for doubling in range(len(rows).bit_length())} - {1})
    for some in *rows[:MAX_TRIED_ALONE, None], *(rows[:size] for size in sizes):
        if not problem.profile.planner.spend(0):
            return
        yield released(problem, clusters.mask(some))
