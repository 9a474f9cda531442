"""One attempt: describe the problem, solve it, preempt if it may, commit the outcome, and take a step of any move."""

from subsched.engine.commit import Commit
from subsched.engine.intake.adoption import learn_requests
from subsched.engine.moves.in_step import solve_in_step
from subsched.engine.moves.pacing import is_paced, next_step
from subsched.engine.moves.readiness import too_slow
from subsched.engine.preempting import keep_waiting, preempt
from subsched.engine.publishing import commit_outcome
from subsched.engine.stages import WAITING
from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.fleet.placements import Placement, bound_rows
from subsched.model.decision import Reason
from subsched.placement.moves.steps import Move
from subsched.placement.preemption.search import wants_to_preempt
from subsched.placement.problem import ADOPTED, SCHEDULED, Outcome, Shortfall
from subsched.placement.solve import solve

MAX_PACES = 3  # copies may leave at once before a step starts


def attempt(commit: Commit, subscription: Subscription, outcome: Outcome | None = None) -> None:
    """It is in flight in the queue, and stays so only while its search for victims goes on.

    The `outcome` may be given if it is known already, and is whole.
    """
    state, is_retry = commit.state, subscription.stage is WAITING and subscription is not commit.wakeups.woken
    if is_retry and subscription.failed_at == state.fleet.ledger.version:
        state.stats.attempts["unschedulable"] += 1
        commit.wait(subscription, None)
        return
    before, move = subscription.placement, subscription.move
    outcome = outcome or _solve(commit, subscription, is_retry and move is None)
    if outcome is None:
        return
    is_as_before = is_retry and move is None and outcome.placement is before and outcome.reason == subscription.reason
    lack = shortfall = (outcome if is_as_before else commit_outcome(commit, subscription, outcome)).shortfall
    if is_paced(state, subscription):
        shortfall = _pace(commit, subscription, lack, before, move)
    had_step = move is not None and bool(move.added.packed)
    if shortfall is None or (lack is None and shortfall.reason is SCHEDULED):
        state.stats.attempts["scheduled"] += 1
        commit.rest(subscription) if shortfall is None else commit.park(subscription, shortfall)
    elif shortfall.reason is Reason.PLUGIN:
        state.stats.attempts["error"] += 1
        commit.confirm(subscription)
        commit.insist(subscription)
    elif (had_step and not subscription.is_stepping) or _may_preempt_now(state, subscription, before, shortfall):
        state.stats.attempts["unschedulable"] += 1
        commit.confirm(subscription)
        commit.enqueue(subscription)  # no longer tied to those clusters, it may preempt
    else:
        state.stats.attempts["unschedulable"] += 1
        commit.wait(subscription, None if is_as_before and subscription.placement is before else shortfall)


def _may_preempt_now(state: State, subscription: Subscription, before: Placement, shortfall: Shortfall) -> bool:
    """Whether a copy or a member that it has just given up was all that kept it from being whole by preempting."""
    candidates = shortfall.problem.candidates
    if not (candidates.groups or candidates.replicates) or bound_rows(before) <= bound_rows(subscription.placement):
        return False
    return wants_to_preempt(state.describe(subscription), shortfall)


def _solve(commit: Commit, subscription: Subscription, is_retry: bool) -> Outcome | None:
    """None if it preempts, which commits for itself."""
    state = commit.state
    if subscription.divided_by == ADOPTED:
        learn_requests(commit, subscription)
    if subscription.move is not None and subscription.is_stepping:
        if slow := too_slow(state, subscription):
            commit.found_slow(subscription, slow, state.clock())
        return solve_in_step(state, subscription, state.describe(subscription), subscription.move)
    problem = state.describe(subscription)
    if is_retry and commit.wakeups.is_idle:  # no need of its is met, so only its reason can be new
        outcome = solve(problem, options=0)
        if outcome.placement is problem.held and outcome.divided_by == problem.divided_by and outcome.shortfall:
            return outcome
    outcome = commit.wakeups.outcome_of(subscription) or solve(problem)
    if subscription.nominated_until is not None and keep_waiting(commit, subscription, problem, outcome):
        return None
    return preempt(commit, subscription, problem, outcome) if outcome.shortfall and problem.spec.preempts else outcome


def _pace(
    commit: Commit, subscription: Subscription, shortfall: Shortfall | None, before: Placement, move: Move | None
) -> Shortfall | None:
    """Gives what it then waits for. The attempt began with `before` and `move`."""
    state = commit.state
    for _ in range(0 if subscription.is_stepping else MAX_PACES):
        held = subscription.placement
        pace = next_step(state, subscription, state.describe(subscription), shortfall, before)
        if move and _repeats(pace.outcome, before, move):  # else it might be taken and undone for ever
            commit.found_slow(subscription, frozenset(bound_rows(move.added)), state.clock())
            pace = next_step(state, subscription, state.describe(subscription), shortfall, before)
        if pace.has_rebalanced and subscription.rebalance is not None:
            commit.ask_to_rebalance(subscription, None)
        (state.turns.line_up if pace.awaits_turn else state.turns.leave)(subscription)
        outcome = pace.outcome
        if outcome.placement is not held or outcome.move is not None or subscription.move is not None:
            outcome = commit_outcome(commit, subscription, outcome)
        shortfall = outcome.shortfall
        if subscription.placement is held or subscription.is_stepping:
            break
    return shortfall


def _repeats(outcome: Outcome, before: Placement, move: Move) -> bool:
    """Whether it takes the very step that this attempt has undone."""
    is_step = bool(move.added.packed) and outcome.move is not None and outcome.move.added.same_as(move.added)
    return is_step and outcome.cause == move.cause and outcome.placement.same_as(before)
