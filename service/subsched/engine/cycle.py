"""One attempt: describe the problem, solve it, preempt if it may, and commit the outcome."""

from subsched.engine.commit import Commit
from subsched.engine.intake.adoption import learn_requests
from subsched.engine.preempting import keep_waiting, preempt
from subsched.engine.publishing import commit_outcome
from subsched.engine.stages import WAITING
from subsched.engine.subscription import Subscription
from subsched.model.decision import Reason
from subsched.placement.problem import ADOPTED, Outcome
from subsched.placement.solve import solve


def attempt(commit: Commit, subscription: Subscription, outcome: Outcome | None = None) -> None:
    """It is in flight in the queue, and stays so only while its search for victims goes on.

    The `outcome` may be given if it is known already, and is whole.
    """
    state, is_retry = commit.state, subscription.stage is WAITING and subscription is not commit.wakeups.woken
    if is_retry and subscription.failed_at == state.fleet.ledger.version:
        state.stats.attempts["unschedulable"] += 1
        commit.wait(subscription, None)
        return
    outcome = outcome or _solve(commit, subscription, is_retry)
    if outcome is None:
        return
    is_as_before = is_retry and outcome.placement is subscription.placement and outcome.reason == subscription.reason
    shortfall = (outcome if is_as_before else commit_outcome(commit, subscription, outcome)).shortfall
    if shortfall is None:
        state.stats.attempts["scheduled"] += 1
        commit.rest(subscription)
    elif shortfall.reason is Reason.PLUGIN:
        state.stats.attempts["error"] += 1
        commit.confirm(subscription)
        commit.insist(subscription)
    else:
        state.stats.attempts["unschedulable"] += 1
        commit.wait(subscription, None if is_as_before else shortfall)


def _solve(commit: Commit, subscription: Subscription, is_retry: bool) -> Outcome | None:
    """None if it preempts, which commits for itself."""
    if subscription.divided_by == ADOPTED:
        learn_requests(commit, subscription)
    problem = commit.state.describe(subscription)
    if is_retry and commit.wakeups.is_idle:  # no need of its is met, so only its reason can be new
        outcome = solve(problem, options=0)
        if outcome.placement is problem.held and outcome.divided_by == problem.divided_by and outcome.shortfall:
            return outcome
    outcome = commit.wakeups.outcome_of(subscription) or solve(problem)
    if subscription.nominated_until is not None and keep_waiting(commit, subscription, problem, outcome):
        return None
    return preempt(commit, subscription, problem, outcome) if outcome.shortfall and problem.spec.preempts else outcome
