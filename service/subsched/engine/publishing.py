"""From an outcome to the decision that says it, if that is news and fits in a record."""

from collections import Counter

from msgspec.structs import replace

from subsched.engine.causes import cause_of
from subsched.engine.commit import Commit
from subsched.engine.decisions import keep_zeros, render, render_move, with_ignored_fields
from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.fleet.placements import CELL_BYTES, CLUSTER, NOWHERE, Placement, amounts_of
from subsched.model.decision import Cause, Decision, Reason, encode_decision, same_content
from subsched.model.limits import MAX_AMOUNT
from subsched.model.names import first_few
from subsched.model.objects import Strategy
from subsched.model.quantity import format_quantity
from subsched.placement.diagnosis import diagnose
from subsched.placement.filters.candidates import CORDONED
from subsched.placement.moves.steps import Move, common_part, joined, without
from subsched.placement.problem import SCHEDULED, Outcome, Shortfall

PREEMPTED, TOO_LARGE = Reason.PREEMPTED, Reason.TOO_LARGE
REPLICATION = Strategy.REPLICATION


def commit_outcome(commit: Commit, subscription: Subscription, outcome: Outcome) -> Outcome:
    """Reserve and publish an outcome, which ends any nomination. Gives the one that stands: see `_too_large`."""
    state, placement, shortfall = commit.state, outcome.placement, outcome.shortfall
    reason = SCHEDULED if shortfall is None else shown_reason(subscription, shortfall)
    if (shortfall and shortfall.reason is TOO_LARGE) or has_too_many_counts(commit, subscription, placement):
        return _too_large(commit, subscription, outcome)
    move = move_after(subscription, outcome)
    if state.fleet.clusters.cordoned and outcome.divided_by != subscription.divided_by:
        outcome.shaped_by_load |= _is_divided_around_cordons(state, subscription)
    decision, encoded = decide(state, subscription, placement, reason, outcome.divided_by, move), None
    if not subscription.revision or is_news(state, subscription, decision) or needs_basis(subscription, outcome):
        message = lack_message(state, subscription, shortfall) if shortfall else ""
        decision.message = with_ignored_fields(state.fleet, subscription, placement, message)
        decision.cause = cause_of(state, subscription, outcome)
        encoded = encode_decision(decision)
        if len(encoded) > commit.max_placement_bytes:
            return _too_large(commit, subscription, outcome)
    if subscription.nominated_until is not None:
        commit.hold_nomination(subscription)
    commit.hold(subscription, placement, outcome.divided_by)
    if move is not None or subscription.move is not None:
        commit.hold_move(subscription, move)
    if encoded is not None:
        commit.publish(subscription, decision, encoded)
    return outcome


def lack_message(state: State, subscription: Subscription, shortfall: Shortfall) -> str:
    """Why it waits, and for whom the room or quota that it lacks is held."""
    message = diagnose(shortfall)
    if subscription.policy.gang and shortfall.pod_set is not None:
        message += "; as a gang it takes all of that or none"
    if not state.earmarks or shortfall.pod_set is None:
        return message
    if shortfall.reason is Reason.QUOTA:
        what, holders = "quota", [*filter(None, [state.earmarks.quota_holder(subscription)])]
    else:
        what, holders = "room", state.earmarks.binding(subscription, shortfall.problem)
    names = first_few([holder.key.partition("/")[2] for holder in holders])
    return f"{message}; {what} that is freed is held for {names}" if holders else message


def move_after(subscription: Subscription, outcome: Outcome) -> Move | None:
    return outcome.move or (None if outcome.ends_move else subscription.move)


def decide(
    state: State, subscription: Subscription, placement: Placement, reason: str, divided_by: str, move: Move | None
) -> Decision:
    """Its next decision, without the message and the cause."""
    decision = render(state.fleet, subscription, placement, reason, state.clock())
    decision.basis = divided_by or None
    if subscription.revision and subscription.follows_openings:
        # A cluster that opened before that, and is not stable yet, must not count as new to it under another leader.
        is_recent = min(subscription.placed_at, decision.time) + state.config.stable_seconds > decision.time
        decision.placed_at = min(subscription.placed_at, decision.time) if is_recent and placement.packed else None
    if move is not None:
        decision.move = render_move(state.fleet, move)
    if (
        reason is not SCHEDULED
        and subscription.waiting_since < decision.time
        and state.config.queue.reserve_after_seconds
    ):
        decision.waiting_since = subscription.waiting_since
    may_lack = reason is not SCHEDULED or (
        subscription.namespace in state.fleet.quotas.terms and subscription.policy.strategy is REPLICATION
    )
    if may_lack and (subscription.owed or subscription.placement.pod_sets):
        decision.owed = _owed(subscription, placement, move)
    if subscription.uncounted:
        keep_zeros(state.fleet, subscription, placement, decision, state.store.decisions.entries.get(subscription.key))
    return decision


def announce_loss(
    commit: Commit, subscription: Subscription, kept: Placement, reason: Reason, message: str, cause: Cause,
    *, loses_quota: bool = False,
) -> None:  # fmt: skip
    """Others took replicas from it, and any nomination. That says nothing of an update that it has yet to try."""
    move = subscription.move
    if move is not None and move.added.packed:
        # Replicas in one place are alike, so those of the step count as lost first.
        added = common_part(without(move.added, without(subscription.placement, kept)), kept)
        leaving = common_part(move.leaving, kept)
        is_only_surge = without(kept, added).same_as(without(subscription.placement, move.added))
        reason = SCHEDULED if is_only_surge and (reason, subscription.reason) == (PREEMPTED, SCHEDULED) else reason
        later = joined(commit.state.fleet, move.later_leaving, move.leaving)
        is_paused = bool(subscription.policy.max_clusters)
        ended = Move(move.cause, gained=move.gained, later_leaving=later, is_paused=is_paused)
        move = replace(move, added=added, leaving=leaving) if added.packed else ended
    decision = decide(commit.state, subscription, kept, reason, subscription.divided_by, move)
    decision.message, decision.cause = message, cause
    if loses_quota:
        decision.owed = None
    commit.hold_nomination(subscription)
    commit.hold(subscription, kept, subscription.divided_by)
    commit.hold_move(subscription, move)
    if subscription.revision:
        decision.observed_generation = subscription.decided_generation
    commit.publish(subscription, decision)


def shown_reason(subscription: Subscription, shortfall: Shortfall) -> Reason:
    """A victim says so until it is whole or updated."""
    is_victim = subscription.reason == PREEMPTED and not subscription.updated
    return PREEMPTED if is_victim and shortfall.reason is not SCHEDULED else shortfall.reason


def is_news(state: State, subscription: Subscription, decision: Decision) -> bool:
    return (
        subscription.decided_generation != decision.observed_generation
        or (subscription.reason != decision.reason and decision.reason != Reason.FINISHED)
        or subscription.must_restate
        or not same_content(decision, state.store.decisions.entries[subscription.key])
    )


def needs_basis(subscription: Subscription, outcome: Outcome) -> bool:
    """Whether a new basis is news by itself: a rebuild from the old one would divide afresh, and move replicas."""
    return outcome.shaped_by_load and bool(outcome.placement.packed) and outcome.divided_by != subscription.decided_by


def _is_divided_around_cordons(state: State, subscription: Subscription) -> bool:
    """The basis leaves cordons out, so a rebuild after they end would divide otherwise."""
    if subscription.policy.strategy is not Strategy.STATIC or (subscription.updated and not subscription.edited):
        return False
    refused = state.profiles[subscription.policy.scheduler_name].candidates.refused(state.candidates(subscription))
    return any(refusal is CORDONED for refusal, _ in refused)


def has_too_many_counts(commit: Commit, subscription: Subscription, placement: Placement) -> bool:
    """A decision has a count for each feed on each cluster. This spares building millions only to measure them."""
    most = commit.max_placement_bytes // 2 // (len(subscription.pod_sets) or 1)
    return len(placement.packed) > most * CELL_BYTES and len(set(placement.cells[CLUSTER].tolist())) > most


def _owed(subscription: Subscription, placement: Placement, move: Move | None) -> dict[str, str] | None:
    """What it has held and still asks for, beyond a new placement. Under Replication an update ends that."""
    if placement is subscription.placement and not subscription.owed:
        return None
    surge = subscription.move.added if subscription.move else NOWHERE
    most = subscription.placement.amounts() - surge.amounts() + Counter(dict(subscription.owed))
    if subscription.policy.strategy is not REPLICATION:
        most &= amounts_of(subscription.pod_sets, {one.feed: one.replicas for one in subscription.pod_sets})
    elif subscription.edited:
        return None
    elif subscription.move is not None and subscription.move.is_paused:  # the copy that leaves has been replaced
        most = placement.amounts() + Counter(dict(subscription.owed))
    owed = most - (placement.amounts() - (move.added if move else NOWHERE).amounts())
    return {name: format_quantity(name, min(MAX_AMOUNT, amount)) for name, amount in sorted(owed.items())} or None


def _too_large(commit: Commit, subscription: Subscription, refused: Outcome) -> Outcome:
    """The last published placement stands, since it is known to fit in a record."""
    if refused.move is not None and refused.move.added.packed and not subscription.is_stepping:
        stuck = Shortfall(commit.state.describe(subscription), SCHEDULED, None, "a step would not fit in a record")
        return Outcome(subscription.placement, subscription.divided_by, refused.shortfall or stuck)
    state, placement = commit.state, subscription.placement if subscription.revision else NOWHERE
    commit.hold_nomination(subscription)
    commit.hold(subscription, placement, subscription.divided_by)
    decision = decide(state, subscription, placement, TOO_LARGE, subscription.divided_by, subscription.move)
    feeds = {pod_set.feed for pod_set in placement.pod_sets}
    decision.replicas = {feed: counts for feed, counts in decision.replicas.items() if feed in feeds}
    decision.requests = {feed: requests for feed, requests in decision.requests.items() if feed in feeds}
    decision.nodes = decision.nodes and {feed: nodes for feed, nodes in decision.nodes.items() if feed in feeds}
    limit = commit.max_placement_bytes
    decision.message = f"its placement would take more than {limit} bytes: split it into several subscriptions"
    if is_news(state, subscription, decision):
        commit.publish(subscription, decision)
    return Outcome(placement, subscription.divided_by, Shortfall(state.describe(subscription), TOO_LARGE))
