"""An agent's Rejection: take back what the revision added on its cluster, back off, and avoid the cluster."""

import numpy as np

from subsched.engine.checkpoint.records import read_placement
from subsched.engine.commit import Commit
from subsched.engine.publishing import announce_loss
from subsched.engine.state import State
from subsched.engine.subscription import Subscription, same_identity
from subsched.fleet.placements import CLUSTER, COUNT, IDLE, NOWHERE, POD_SET, Placement, first_replicas
from subsched.model.decision import Cause, Reason, What, read_decision
from subsched.model.limits import MAX_MESSAGE_CHARACTERS
from subsched.model.objects import Rejection
from subsched.placement.gangs import intact
from subsched.placement.moves.steps import common_part


def apply_rejections(commit: Commit, rejections: list[Rejection]) -> None:
    """Those of one subscription's name, together: several clusters may have rejected the same revision."""
    by_subscription: dict[Subscription, list[Rejection]] = {}
    for rejection in sorted(rejections, key=lambda rejection: rejection.cluster):
        if subscription := _addressee(commit.state, rejection):
            by_subscription.setdefault(subscription, []).append(rejection)
        else:
            commit.state.stats.stale_events += 1
    for subscription, current in by_subscription.items():
        _reject(commit, subscription, current)


def _addressee(state: State, rejection: Rejection) -> Subscription | None:
    row = state.fleet.clusters.rows.get(rejection.cluster)
    for kind in [rejection.subscription_kind] if rejection.subscription_kind else ["Subscription", "Task"]:
        subscription = state.subscriptions.get(f"{kind}/{rejection.subscription}")
        is_current = subscription and subscription.spec and 0 < subscription.revision == rejection.revision
        if subscription and is_current and same_identity(rejection.uid, subscription.decided_uid):
            return subscription if row is not None and row in subscription.placement.cells[CLUSTER] else None
    return None


def _reject(commit: Commit, subscription: Subscription, rejections: list[Rejection]) -> None:
    state, key, placement = commit.state, subscription.key, subscription.placement
    previous = state.store.previous.entries.get(key)
    before = read_placement(state.fleet, read_decision(key, previous), subscription.pod_sets) if previous else NOWHERE
    by_row = {state.fleet.clusters.rows[rejection.cluster]: rejection for rejection in rejections}
    state.stats.rejections += len(rejections)
    commit.avoid(subscription, subscription.avoided.union(by_row))
    kept = _taken_back(placement, before, by_row)
    if not kept.same_as(placement):
        if subscription.policy.gang:  # it goes back to what it was, if all of that is still there
            kept = intact(before, common_part(kept, before)) if before.pod_sets else NOWHERE
        causes = [f"{r.cluster} rejected revision {r.revision}{r.message and ': '}{r.message}" for r in rejections]
        announce_loss(
            commit,
            subscription,
            kept,
            Reason.REJECTED,
            "; ".join(causes)[:MAX_MESSAGE_CHARACTERS],
            Cause(What.REJECTED, rejections[0].cluster),
        )
        commit.insist(subscription)


def _taken_back(placement: Placement, before: Placement, rejections: dict[int, Rejection]) -> Placement:
    cells, requests = placement.cells, {pod_set.feed: pod_set.request for pod_set in before.pod_sets}
    counts, had = cells[COUNT].copy(), np.minimum(cells[COUNT], placement.counts_in(before))
    for row, rejection in rejections.items():
        there = np.flatnonzero(cells[CLUSTER] == row)
        for number in set(cells[POD_SET, there].tolist()):
            own = there[cells[POD_SET, there] == number]
            if number == IDLE:  # it stays bound only if it was
                counts[own] = 0 if row in before.cells[CLUSTER] else -1
                continue
            pod_set = placement.pod_sets[number]
            kept = had[own] * (pod_set.feed in requests and not pod_set.request.growth_over(requests[pod_set.feed]))
            accepted = kept.sum() if rejection.accepted is None else rejection.accepted.get(pod_set.feed, 0)
            counts[own] = first_replicas(kept if accepted <= kept.sum() else counts[own], accepted)
    return placement.recounted(counts)
