"""Solving for a subscription whose step is under way: the step goes on, is finished, or is undone.

The planner sees the placement without the added replicas, whose room is taken all the same. So a change of scale
neither ends the step nor gives up the old replicas early.
"""

from msgspec.structs import replace

from subsched.engine.causes import is_updated
from subsched.engine.moves.readiness import starting
from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.fleet.clusters import UP
from subsched.fleet.placements import CLUSTER, Placement, bound_rows
from subsched.model.decision import Cause, What
from subsched.placement.filters.node_offers import under_rules_of
from subsched.placement.filters.places import lacks_nodes
from subsched.placement.moves.steps import Move, at_most, common_part, joined, on_clusters, step_size, without
from subsched.placement.moves.targets import breaks_limits
from subsched.placement.preemption.search import wants_to_preempt
from subsched.placement.problem import SCHEDULED, Outcome, Problem
from subsched.placement.solve import solve
from subsched.placement.tables.standing import LEAVE, STAY


def solve_in_step(state: State, subscription: Subscription, problem: Problem, move: Move) -> Outcome:
    still_held = common_part(move.added, problem.held)
    added, leaving = _matched(problem, still_held, move.leaving, problem.held)
    rest = without(problem.held, added)
    if not added.packed or not _may_go_on(state, subscription, problem, move, added):
        return _undone(subscription, problem, move, rest)
    if _is_gone(problem, leaving) or not starting(state, subscription, still_held, move.since):
        outcome = _ended(subscription, problem, move, without(problem.held, leaving), move.cause)
        if outcome.cause is move.cause and state.fleet.overdue()[leaving.cells[CLUSTER]].all():
            outcome.cause = Cause(What.FAILOVER, min(state.fleet.clusters.names[row] for row in bound_rows(leaving)))
        return outcome
    outcome = solve(_without_surge(problem, rest, added))
    if outcome.reason is not SCHEDULED:
        undone = _undone(subscription, problem, move, rest)
        gets_further = undone.reason is SCHEDULED or _replicas(undone.placement) > _replicas(outcome.placement)
        if gets_further or wants_to_preempt(problem, outcome.shortfall):
            return undone
    added, leaving = _matched(problem, added, leaving, outcome.placement)
    if not added.packed or not _goes_with(subscription, problem, added, outcome.placement):
        return _undone(subscription, problem, move, rest)
    placement = joined(state.fleet, outcome.placement, added)
    outcome.placement = problem.held if placement.same_as(problem.held) else placement
    outcome.shaped_by_load |= outcome.divided_by != problem.divided_by  # the surge took room
    outcome.move = replace(move, added=added, leaving=leaving)
    return outcome


def _matched(problem: Problem, added: Placement, leaving: Placement, held: Placement) -> tuple[Placement, Placement]:
    """As many of each as there are of the other. A copy goes whole or not at all."""
    if problem.candidates.replicates:
        leaving = on_clusters(held, problem.profile.fleet.clusters.mask([*bound_rows(leaving)]))
        return (added if leaving.packed else leaving), leaving
    leaving = common_part(leaving, held)
    return at_most(added, leaving.totals()), at_most(leaving, added.totals())


def _may_go_on(state: State, subscription: Subscription, problem: Problem, move: Move, added: Placement) -> bool:
    clusters = state.fleet.clusters
    source = clusters.rows.get(move.cause.cluster or "", -1)
    is_called_off = move.cause.what == What.DRAIN and source not in clusters.draining and not clusters.deleted[source]
    if is_called_off or problem.candidates.moves == "Never":
        return False
    added = replace(added, pod_sets=under_rules_of(state.fleet, added.pod_sets, problem.pod_sets))
    return not _unusable(subscription, problem, added) and not lacks_nodes(state.fleet, added)


def _unusable(subscription: Subscription, problem: Problem, added: Placement) -> set[int]:
    candidates, fleet, rows = problem.candidates, problem.profile.fleet, added.cells[CLUSTER]
    is_closed = (candidates.standing[rows] < STAY) | (fleet.clusters.down_since[rows] < UP)
    is_closed |= candidates.should_leave(rows)
    suspects = bound_rows(added) & fleet.limits.shrunk_since.keys()
    shrunk = {row for row in suspects if fleet.ledger.excess(row).keys() & added.amounts()}
    return shrunk.union(rows[is_closed].tolist(), (subscription.avoided | subscription.slow) & bound_rows(added))


def _is_gone(problem: Problem, leaving: Placement) -> bool:
    """Whether all that is to leave has stopped running, or must go at once."""
    fleet, rows = problem.profile.fleet, leaving.cells[CLUSTER]
    return bool((fleet.overdue()[rows] | (problem.candidates.standing[rows] == LEAVE)).all())


def _without_surge(problem: Problem, rest: Placement, added: Placement) -> Problem:
    """The added replicas take room, and no quota."""
    candidates = problem.candidates.beside(added)
    return replace(problem, held=rest, candidates=candidates, quota=problem.edited((added, -1)).quota)


def _goes_with(subscription: Subscription, problem: Problem, added: Placement, rest: Placement) -> bool:
    """Whether the added replicas are still like the others, no more than a step, and within the most for a cluster."""
    others = rest.pod_sets or (problem.pod_sets if problem.candidates.replicates else ())  # its copies may be empty
    amounts, totals = {one.feed: one.request.amounts for one in others}, rest.totals()
    if any(amounts.get(one.feed) != one.request.amounts for one in added.pod_sets):
        return False
    if problem.candidates.replicates:
        wanted = {one.feed: one.replicas for one in problem.pod_sets if one.replicas}
        return bound_rows(rest).isdisjoint(bound_rows(added)) and added.totals() == wanted
    if most := problem.candidates.policy.max_per_cluster:
        beside = rest.by_feed_and_cluster()
        if any(count + beside.get(place, 0) > most for place, count in added.by_feed_and_cluster().items()):
            return False
    percent = subscription.surge_percent
    is_small = _replicas(added) <= step_size(sum(totals.values()), percent)
    return is_small and all(count <= step_size(totals[feed], percent) for feed, count in added.totals().items())


def _undone(subscription: Subscription, problem: Problem, move: Move, rest: Placement) -> Outcome:
    names = problem.profile.fleet.clusters.names
    rows = _unusable(subscription, problem, move.added) or bound_rows(move.added)
    return _ended(subscription, problem, move, rest, Cause(What.STEP_UNDONE, min(names[row] for row in rows)))


def _ended(subscription: Subscription, problem: Problem, move: Move, kept: Placement, cause: Cause) -> Outcome:
    outcome = solve(problem.holding(kept, problem.divided_by))
    is_undone = cause is not move.cause
    has_lost = problem.holds_on(problem.candidates.standing == LEAVE)  # which is then the cause
    if not has_lost and (outcome.placement is kept or not (outcome.cause or is_updated(subscription))):
        outcome.cause = cause
    # What did not leave in this step may yet in the next.
    later = joined(problem.profile.fleet, move.later_leaving, move.leaving) if is_undone else move.later_leaving
    is_paused = breaks_limits(problem.with_max_clusters(subscription.policy.max_clusters), outcome.placement)
    outcome.move = Move(move.cause, gained=move.gained, later_leaving=later, is_paused=is_paused)
    return outcome


def _replicas(placement: Placement) -> int:
    return sum(placement.totals().values())
