"""Draining under Replication. A copy leaves at once, unless it is the last one or a sub-group needs it."""

from msgspec.structs import replace

from subsched.engine.moves.readiness import starting
from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.fleet.clusters import UP
from subsched.fleet.placements import Placement, bound_rows
from subsched.model.decision import Cause, What
from subsched.placement.moves.steps import Move, on_clusters
from subsched.placement.problem import SCHEDULED, Outcome, Problem
from subsched.placement.solve import solve
from subsched.placement.tables.standing import LEAVE


def drop_spare_copies(state: State, subscription: Subscription, problem: Problem, before: Placement) -> Outcome | None:
    """None if there is neither a copy to drop nor a replacement to wait for. The attempt began with `before`."""
    clusters, held = state.fleet.clusters, bound_rows(problem.held)
    spare = sorted(_not_needed(problem), key=lambda row: (clusters.down_since[row] < UP, clusters.names[row]))
    if not spare:
        return None
    others = {row for row in held.difference(spare, subscription.avoided) if clusters.down_since[row] == UP}
    cause, move = Cause(What.DRAIN, clusters.names[spare[0]]), subscription.move
    if move is None or not move.is_paused:
        move = Move(cause, state.clock(), gained=frozenset(others - bound_rows(before)), is_paused=True)
    elif new := others - bound_rows(before):
        move = replace(move, since=state.clock(), gained=move.gained | new)
    waits = starting(state, subscription, on_clusters(problem.held, clusters.mask([*others])), move.since)
    is_replaced = bool(others - {row for row, is_reported in waits.items() if is_reported or row in move.gained})
    leaving = spare if is_replaced else spare[1:]
    if leaving:
        kept = on_clusters(problem.held, ~clusters.mask(leaving))
        outcome = solve(problem.holding(kept, problem.divided_by))
        outcome.cause, outcome.ends_move = Cause(What.DRAIN, clusters.names[leaving[0]]), True
    elif others:
        outcome = Outcome(problem.held, problem.divided_by)
    else:
        return None
    outcome.move = move if others and not is_replaced else None
    return outcome


def _not_needed(problem: Problem) -> list[int]:
    """The draining clusters that it is bound to, and that no sub-group would have to replace."""
    candidates, draining = problem.candidates, problem.candidates.draining
    assert draining is not None
    rows = [row for row in bound_rows(problem.held) if draining[row]]
    members = [row for row in rows if any(keep and group[row] for group, keep in candidates.groups)]
    if members:
        trial = solve(replace(problem, candidates=candidates.leaving(draining, LEAVE)))
        if trial.reason is not SCHEDULED or not bound_rows(trial.placement) <= bound_rows(problem.held):
            return [row for row in rows if row not in members]
    return rows
