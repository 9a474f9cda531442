"""What a subscription waits for now, in one sentence. Its decision is not published again when only that changes."""

from subsched.engine.engine import Engine
from subsched.engine.moves.pacing import foresee
from subsched.engine.publishing import lack_message
from subsched.explain import holdings
from subsched.explain.waits import chief_wait
from subsched.model.decision import Reason
from subsched.placement.profile import PluginFailed


def present_reason(engine: Engine, key: str) -> str | None:
    """It takes a dry run. None if it waits for nothing, or if its decision says all that is known."""
    state, subscription = engine.state, engine.state.subscriptions[key]
    if subscription.spec is None or subscription.nominated_until is not None:
        return None
    to_leave = holdings.not_ready(state) | holdings.draining(state)
    try:
        if subscription.reason != Reason.SCHEDULED:
            engine.verify(0)
            outcome = foresee(state, subscription, state.describe(subscription)).outcome
            if outcome.reason is Reason.SCHEDULED:
                return "it fits, and is queued"
            return lack_message(state, subscription, outcome.shortfall) if outcome.shortfall else None
        if subscription.is_stepping or holdings.held_on(state, subscription, to_leave):
            return chief_wait(state, subscription).message
    except PluginFailed as failure:
        return str(failure)
    return None
