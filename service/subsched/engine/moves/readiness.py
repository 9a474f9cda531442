"""Whether the replicas that a step added have started: as reported, or else once `settleSeconds` have passed."""

from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.fleet.clusters import Clusters
from subsched.fleet.fleet import FleetChanges
from subsched.fleet.placements import CLUSTER, Placement, bound_rows

AVOIDED_STARTUPS = 12  # so a cluster where nothing starts holds a turn for a small part of the time


def ready_on(clusters: Clusters, reported: dict[str, int], row: int) -> int:
    cluster, by_name = clusters.objects[row], reported.get(clusters.names[row].partition("/")[2], 0)
    return reported.get(f"id/{cluster.id if cluster else ''}", by_name)


def starting(state: State, subscription: Subscription, added: Placement, since: float) -> dict[int, bool]:
    """The clusters where they have not, each with whether that is by a report."""
    assert subscription.spec is not None
    clusters, reported = state.fleet.clusters, subscription.spec.ready or {}
    waits = {}
    if any(one.feed not in reported for one in added.pod_sets) or not added.pod_sets:
        is_settled = state.clock() >= since + state.config.settle_seconds
        waits = {} if is_settled else dict.fromkeys(added.cells[CLUSTER].tolist(), False)
    if reported and added.pod_sets:
        size = len(clusters.present)
        counts = added.by_cluster(added.pod_sets, size), subscription.placement.by_cluster(added.pod_sets, size)
        for pod_set, more, held in zip(added.pod_sets, *counts, strict=True):
            for row in more.nonzero()[0].tolist() if pod_set.feed in reported else ():
                if ready_on(clusters, reported[pod_set.feed], row) < held[row]:
                    waits[row] = True
    return waits


def too_slow(state: State, subscription: Subscription) -> frozenset[int]:
    """The clusters where the step under way is still not reported ready after `startupSeconds`."""
    move = subscription.move
    if move is None or state.clock() < move.since + state.config.startup_seconds:
        return frozenset()
    waits = starting(state, subscription, move.added, move.since)
    return frozenset(row for row, is_reported in waits.items() if is_reported)


def still_slow(state: State, subscription: Subscription, changes: FleetChanges) -> frozenset[int]:
    """No timer ends that, so that a fleet without events goes quiet."""
    draining, since = state.fleet.clusters.draining, subscription.slow_since
    if any(draining[row] > since for row in bound_rows(subscription.placement) & draining.keys()):
        return frozenset()
    is_long_ago = since + AVOIDED_STARTUPS * state.config.startup_seconds <= state.fleet.now
    return subscription.slow - (changes.reported if is_long_ago else changes.altered & changes.standing.keys())
