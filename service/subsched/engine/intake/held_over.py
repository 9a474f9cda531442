"""A placement from before its manifests were read goes on as it is, until reading them costs nothing that runs."""

from collections.abc import Mapping

from msgspec.structs import replace

from subsched.engine.intake.feeds import HELD_OVER, Resolved
from subsched.engine.stages import SEARCHING
from subsched.engine.state import State
from subsched.engine.subscription import Feeds, Subscription
from subsched.fleet.placements import bound_rows
from subsched.model import objects
from subsched.model.decision import Reason, Seen
from subsched.model.objects import Strategy
from subsched.placement.problem import Outcome
from subsched.placement.solve import solve


def released(past: Mapping[str, str] | None) -> dict[str, str]:
    """A past that holds nothing back."""
    return {feed: seen for feed, seen in (past or {}).items() if seen != Seen.UNCOUNTED}


def adopted_past(spec: objects.Subscription, feeds: Feeds) -> dict[str, str]:
    """The feeds of further kinds that a status binds, and that adopting it cannot count as they run."""
    assert spec.adopted is not None
    counted = {feed for feed, counts in spec.adopted.replicas.items() if counts}
    if spec.policy.strategy is Strategy.REPLICATION:
        counted.update(one.feed for one in feeds[0])
    return {feed.key: Seen.UNCOUNTED for feed in spec.feeds if feed.other_workload and feed.key not in counted}


def is_told(state: State, key: str) -> bool:
    """Whether its last decision says that something is held back."""
    return HELD_OVER.encode() in state.store.decisions.entries.get(key, b"")


def harmless_outcome(state: State, subscription: Subscription, resolved: Resolved) -> Outcome | None:
    """What it would hold with nothing held back, if free room makes it whole and every replica stays where it runs."""
    spec, (pod_sets, uncounted), _ = resolved
    is_busy = subscription.move is not None or subscription.nominated_until is not None
    if is_busy or subscription.stage is SEARCHING or not subscription.is_current:
        return None
    if subscription.reason != Reason.SCHEDULED or state.priority_of(spec) < subscription.priority or uncounted:
        return None
    policy = spec.policy if pod_sets else subscription.policy
    problem, held = state.describe(subscription), subscription.placement
    if policy is not subscription.policy:
        problem.candidates = state.describe(replace(subscription, policy=policy)).candidates
    outcome = solve(replace(problem, spec=spec, pod_sets=pod_sets, uncounted=uncounted))
    if outcome.shortfall is not None or not bound_rows(held) <= bound_rows(outcome.placement):
        return None
    running, counted = held.by_feed_and_cluster(), {one.feed for one in subscription.pod_sets}
    others = {feed.key for feed in spec.feeds if feed.other_workload}
    for one in pod_sets:
        # A feed with no list of counts runs in full on each bound cluster, and a Job that has ended runs nowhere.
        if one.feed not in counted or (one.feed in others and not one.replicas):
            running |= {(one.feed, row): one.replicas for row in bound_rows(held)}
    planned = outcome.placement.by_feed_and_cluster()
    return outcome if all(planned.get(place, 0) >= count for place, count in running.items()) else None
