"""When the exact solver is asked, what it may move, and the check of its answer."""

import numpy as np

from subsched.fleet.accounts import FREE, UNLIMITED
from subsched.fleet.compiled import Ints
from subsched.fleet.placements import CLUSTER, COUNT, POD_SET, Cells, Placement, gathered
from subsched.placement.exact.model import Model
from subsched.placement.filters.places import Places, fitting_part, places_of
from subsched.placement.gap import Gap
from subsched.placement.problem import UNMET, Outcome, Problem
from subsched.placement.tables.columns import DOMAINS
from subsched.placement.tables.flags import FROZEN
from subsched.placement.tables.standing import OPEN

MAX_VARIABLES = 120  # pod sets times places; of more places, the roomiest are offered
EXACT_WORK = 1 << 24  # what one program counts as


def place_exactly(problem: Problem, greedy: Outcome) -> Placement | None:
    """A placement that is whole, or under Replication has more clusters, where the kernel's outcome is short."""
    candidates = problem.candidates
    if len(problem.pod_sets) > MAX_VARIABLES or not candidates.size:
        return None
    if candidates.replicates:
        return _replicate(problem, greedy) if len(problem.pod_sets) > 1 and problem.profile.fleet.nodes.names else None
    return _divide(problem, greedy) if is_intricate(problem) else None


def is_intricate(problem: Problem) -> bool:
    """With one feed and one kind of constraint, the kernel misses nothing."""
    policy = problem.candidates.policy
    return len(problem.pod_sets) > 1 or len(policy.topology) + bool(policy.min_clusters or policy.max_clusters) > 1


def fixed_part(problem: Problem, *, may_move_all: bool) -> Problem:
    """The problem with only those replicas that no plan would move: others are to be divided afresh, or to grow."""
    held = {pod_set.feed: pod_set.request for pod_set in problem.held.pod_sets}
    if not held:
        return problem
    kept = problem.profile.planner.plan(problem, FROZEN).placement
    moves = [may_move_all or bool(one.request.growth_over(held[one.feed])) for one in kept.pod_sets]
    if any(moves):
        cells = kept.cells
        is_loose = np.array(moves)[cells[POD_SET]] & (problem.candidates.standing[cells[CLUSTER]] == OPEN)
        kept = kept.recounted(cells[COUNT] * ~is_loose)
    return problem.holding(kept, problem.divided_by)


def _divide(problem: Problem, greedy: Outcome) -> Placement | None:
    is_unmet = greedy.divided_by == UNMET and problem.candidates.moves != "Never"
    gap = Gap(fixed_part(problem, may_move_all=problem.is_afresh or is_unmet))
    if not any(gap.missing) or gap.is_hopeless():
        return None
    rows = problem.candidates.rows
    former, suggested = (np.maximum(0, gap.on_candidates(one) - gap.held) for one in (problem.held, greedy.placement))
    allowed = gap.rooms[np.array(gap.missing) > 0].any(axis=0) & (gap.bound[rows] | (gap.free_slots > 0))
    cells = _solve(gap, gap.missing, np.flatnonzero(allowed), former, suggested)
    return None if cells is None else _joined(gap.problem, cells)


def _replicate(problem: Problem, greedy: Outcome) -> Placement | None:
    """A cluster with nodes may take all feeds only if they are packed well."""
    if greedy.shortfall is not None and greedy.shortfall.outgrown:
        return None
    gap, found = Gap(problem.holding(greedy.placement, problem.divided_by)), None
    lacking, none = gap.lacking, np.zeros_like(gap.lacking)
    has_nodes = problem.profile.fleet.nodes.reported[problem.candidates.rows]
    for column in np.flatnonzero(has_nodes & lacking.any(axis=0) & (gap.rooms >= lacking).all(axis=0)).tolist():
        if not problem.profile.planner.spend(EXACT_WORK // 16):
            break
        cells = _solve(gap, lacking[:, column].tolist(), np.array([column]), none, none)
        if cells is not None and (placement := _joined(gap.problem, cells)) is not None:
            gap, found = Gap(gap.problem.holding(placement, problem.divided_by)), placement
    return found


def _solve(gap: Gap, missing: list[int], columns: Ints, former: Ints, suggested: Ints) -> Cells | None:
    places = places_of(gap.problem, columns)
    places.rooms = np.minimum(places.rooms, np.array(missing)[:, None])
    places = places.only(np.flatnonzero(places.rooms.any(axis=0)))
    most = MAX_VARIABLES // np.count_nonzero(missing)
    if len(places.columns) > most:
        places = places.only(_most_promising(gap, places, former)[:most])
    if _lack_resources(gap.problem, places, missing) or not gap.problem.profile.planner.spend(EXACT_WORK):
        return None
    return Model(gap, missing, places).solve(former, suggested)


def _most_promising(gap: Gap, places: Places, former: Ints) -> Ints:
    """Those of former holders and then the roomiest, taking turns between topology domains."""
    order = np.lexsort((-places.rooms.sum(axis=0), -former.sum(axis=0)[places.columns]))
    kinds = np.unique(gap.candidates.columns[DOMAINS:, places.columns[order]], axis=1, return_inverse=True)[1]
    by_kind, turns = kinds.argsort(kind="stable"), np.empty_like(order)
    turns[by_kind] = np.arange(len(order)) - np.searchsorted(kinds[by_kind], kinds[by_kind])
    return order[turns.argsort(kind="stable")]


def _lack_resources(problem: Problem, places: Places, missing: list[int]) -> bool:
    """Whether these places could not hold the replicas even if those could be cut to fit."""
    amounts = problem.profile.fleet.requests.amounts[[one.request.id for one in problem.pod_sets]].astype(float)
    free, most = problem.table[FREE][:, places.accounts], amounts.T @ places.rooms
    usable = np.where(free == UNLIMITED, most, np.minimum(most, free.clip(0)))
    lack_in_all = usable.sum(axis=1) * (1 + 1e-9) < missing @ amounts
    return bool(lack_in_all.any() or (places.rooms.sum(axis=1) < missing).any())


def _joined(problem: Problem, cells: Cells) -> Placement | None:
    """What it holds and these cells, if they fit their places and the quota. The solver works in floats."""
    fleet = problem.profile.fleet
    added = gathered(problem.pod_sets, cells, fleet.clusters.name_rank)
    before, after = problem.quota[FREE], problem.edited((added, 1)).quota[FREE]
    if ((after < 0) & (after < before)).any() or fitting_part(fleet, problem.table, added).packed != added.packed:
        return None
    return gathered(problem.pod_sets, np.c_[problem.held.cells_as(problem.pod_sets), cells], fleet.clusters.name_rank)
