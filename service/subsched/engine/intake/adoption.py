"""Taking over a placement that another scheduler made, as it stands."""

import math

from msgspec import structs

from subsched.engine.commit import Commit
from subsched.engine.moves.readiness import ready_on
from subsched.engine.subscription import Feeds, Subscription
from subsched.fleet.accounts import FOREIGN
from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import CLUSTER, COUNT, IDLE, NO_NODE, POD_SET, Placement, PodSet, gathered, make_cells
from subsched.model import objects
from subsched.model.decision import Reason
from subsched.model.objects import DEFAULT_NEEDS, Strategy
from subsched.placement.problem import ADOPTED


def adopt(commit: Commit, subscription: Subscription) -> None:
    spec, fleet = subscription.spec, commit.state.fleet
    if spec is None or spec.adopted is None or subscription.revision or subscription.placement.packed:
        return
    placement = as_running(fleet, spec, (subscription.pod_sets, subscription.uncounted))
    if spec.ready and subscription.policy.strategy is not Strategy.REPLICATION:
        placement = _without_unready_surplus(fleet, subscription, placement)
    _hold_running(commit, subscription, placement)


def _without_unready_surplus(fleet: Fleet, subscription: Subscription, placement: Placement) -> Placement:
    """A status may show a step under way. Undone, it is taken again; finished, it would cost ready replicas."""
    assert subscription.spec is not None and subscription.spec.ready is not None
    reported, cells, totals = subscription.spec.ready, placement.cells, placement.totals()
    surplus = {
        one.feed: totals.get(one.feed, 0) - one.replicas for one in subscription.pod_sets if one.feed in reported
    }
    counts = cells[COUNT].copy()
    for at in sorted(range(len(counts)), key=lambda at: cells[CLUSTER, at] in fleet.clusters.draining):
        if counts[at] and surplus.get(feed := placement.pod_sets[cells[POD_SET, at]].feed, 0) > 0:
            unready = counts[at] - ready_on(fleet.clusters, reported[feed], cells[CLUSTER, at])
            dropped = min(surplus[feed], max(0, unready))
            counts[at] -= dropped
            surplus[feed] -= dropped
    return placement if (counts == cells[COUNT]).all() else placement.recounted(counts)


def as_running(fleet: Fleet, spec: objects.Subscription, feeds: Feeds) -> Placement:
    """The placement in a subscription's status."""
    assert spec.adopted is not None
    rows = [fleet.cluster_row(name) for name in spec.adopted.clusters]
    unknown = (PodSet(feed, fleet.request(DEFAULT_NEEDS)) for feed in feeds[1])
    pod_sets, cells = (*feeds[0], *unknown), [(IDLE, row, NO_NODE, 0) for row in rows]
    for number, pod_set in enumerate(pod_sets):
        unstated = pod_set.replicas if spec.policy.strategy is Strategy.REPLICATION else 0
        counts = spec.adopted.replicas.get(pod_set.feed) or [unstated] * len(rows)
        cells += [(number, row, NO_NODE, count) for row, count in zip(rows, counts, strict=True) if count]
    return gathered(pod_sets, make_cells(cells), fleet.clusters.name_rank)


def learn_requests(commit: Commit, subscription: Subscription) -> None:
    """Replicas that were adopted before their feed was known have had its requests all along."""
    if subscription.reason == Reason.FEEDS and subscription.updated:
        held, wanted = subscription.placement, {pod_set.feed: pod_set for pod_set in subscription.pod_sets}
        placement = structs.replace(held, pod_sets=tuple(wanted.get(one.feed, one) for one in held.pod_sets))
        if not placement.same_as(held):
            _hold_running(commit, subscription, placement)


def _hold_running(commit: Commit, subscription: Subscription, placement: Placement) -> None:
    state = commit.state
    counted = state.others.get(subscription.key, subscription.placement)
    commit.hold(subscription, placement, ADOPTED, since=-math.inf)
    state.clusters_to_note.update(placement.cells[CLUSTER].tolist())  # it may be more than they have
    discount_usage(state.fleet, placement, counted)


def discount_usage(fleet: Fleet, placement: Placement, counted: Placement) -> None:
    """These replicas run already, so until now their clusters' usage counted them as foreign load."""
    before = {one.feed: one.request for one in counted.pod_sets}
    gains = [one.request.growth_over(before.get(one.feed, fleet.requests.nothing)) for one in placement.pod_sets]
    for number, row, _, count in placement.cells.T.tolist():
        if count and any(foreign := fleet.ledger.table[FOREIGN, :, row].tolist()):
            named = zip(fleet.requests.resource_ids, foreign, strict=True)
            fleet.set_foreign(row, [max(0, load - count * gains[number].get(name, 0)) for name, load in named])
