"""Taking a subscription's part of the excess off a cluster that has shrunk, as far as there is room elsewhere."""

import numpy as np
from msgspec.structs import replace

from subsched.fleet.compiled import Ints
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, POD_SET, Placement, first_replicas, lost_rows
from subsched.placement.filters.candidates import Refusal
from subsched.placement.filters.node_offers import under_rules_of
from subsched.placement.gap import Gap
from subsched.placement.moves.failover import RECOVERING, with_members_replaced
from subsched.placement.moves.steps import joined
from subsched.placement.moves.targets import breaks_limits
from subsched.placement.problem import SCHEDULED, Problem
from subsched.placement.solve import settle, solve, try_whole

SHRUNK = Refusal("ResourcesFit", "has shrunk", "have shrunk")


def shed(problem: Problem, row: int) -> Placement:
    """Raises PluginFailed."""
    held, placement = problem.held, _with_excess_elsewhere(problem, row)
    has_left = (held.counts_in(placement) < held.cells[COUNT]) & (held.cells[CLUSTER] == row)
    # The clusters that it may not shed to were left out of the plan, and their domains still count.
    return placement if has_left.any() and not Gap(problem).is_skewed_by(placement) else held


def _with_excess_elsewhere(problem: Problem, row: int) -> Placement:
    fleet, held, candidates = problem.profile.fleet, problem.held, problem.candidates
    excess, there = _excess_part(problem, row), fleet.clusters.mask([row])
    is_fixed = candidates.moves == "Never" or bool(problem.uncounted)
    if is_fixed or not excess.any() or (candidates.replicates and not candidates.groups):
        return held
    others = fleet.clusters.mask([*(fleet.limits.shrunk_since.keys() - {row})])  # a node there may still have room
    elsewhere = candidates.without(candidates.recovering, RECOVERING).without(others, SHRUNK)
    # Its other nodes may have room. Under a constraint its domain counts, as any that is full.
    may_stay = fleet.nodes.reported[row] and not candidates.replicates
    if not (may_stay or any(one.required for one in candidates.policy.topology)):
        elsewhere = elsewhere.without(there, SHRUNK)
    asked, problem = problem.pod_sets, replace(problem.as_held(), candidates=replace(elsewhere, overdue=None))
    problem.pod_sets = under_rules_of(fleet, problem.pod_sets, asked)
    if candidates.replicates:
        problem.profile.planner.renew_budget()
        return with_members_replaced(problem, there, settle)
    problem = problem.holding(held.recounted(held.cells[COUNT] - excess), problem.divided_by)
    if (whole := solve(problem)).reason is SCHEDULED and not whole.broken_limit:
        return whole.placement
    partly = try_whole(replace(problem, candidates=problem.candidates.beside(held)), 0).placement
    if lost_rows(problem.held, partly):
        return held
    cells, wanted, placed = held.cells, held.totals(), partly.totals()
    for number, pod_set in enumerate(held.pod_sets):  # those that found no room stay
        own = cells[POD_SET] == number
        excess[own] = first_replicas(excess[own], wanted[pod_set.feed] - placed.get(pod_set.feed, 0))
    placement = joined(fleet, partly, held.recounted(np.where(excess, excess, -1)))
    is_newly_broken = breaks_limits(problem, placement) and not breaks_limits(problem, held)
    return held if is_newly_broken else placement


def _excess_part(problem: Problem, row: int) -> Ints:
    """By cell, the fewest of its replicas that cover the excess of their place."""
    ledger, cells = problem.profile.fleet.ledger, problem.held.cells
    part, left = np.zeros(cells.shape[1], np.int64), dict[int, dict[str, int]]()
    for at in np.flatnonzero((cells[CLUSTER] == row) & (cells[COUNT] > 0)).tolist():
        number, _, node, replicas = cells[:, at].tolist()
        place = row if node == NO_NODE else ledger.first_node + node
        excess, amounts = left.get(place) or ledger.excess_at(place), problem.held.pod_sets[number].request.amounts
        needed = max((-(-over // amounts[name]) for name, over in excess.items() if name in amounts), default=0)
        part[at] = count = max(0, min(needed, replicas))
        left[place] = {name: over - count * amounts.get(name, 0) for name, over in excess.items()}
    return part
