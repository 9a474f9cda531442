"""Taking over a placement that another scheduler made, as it stands."""

import math

from msgspec import structs

from subsched.engine.commit import Commit
from subsched.engine.subscription import Subscription
from subsched.fleet.accounts import FOREIGN
from subsched.fleet.placements import CLUSTER, IDLE, NO_NODE, Placement, PodSet, gathered, make_cells
from subsched.model.decision import Reason
from subsched.model.objects import DEFAULT_NEEDS, Strategy
from subsched.placement.problem import ADOPTED


def adopt(commit: Commit, subscription: Subscription) -> None:
    spec, fleet = subscription.spec, commit.state.fleet
    if spec is None or spec.adopted is None or subscription.revision or subscription.placement.packed:
        return
    rows = [fleet.cluster_row(name) for name in spec.adopted.clusters]
    unknown = (PodSet(feed, fleet.request(DEFAULT_NEEDS)) for feed in subscription.uncounted)
    pod_sets, cells = (*subscription.pod_sets, *unknown), [(IDLE, row, NO_NODE, 0) for row in rows]
    for number, pod_set in enumerate(pod_sets):
        unstated = pod_set.replicas if subscription.policy.strategy is Strategy.REPLICATION else 0
        counts = spec.adopted.replicas.get(pod_set.feed) or [unstated] * len(rows)
        cells += [(number, row, NO_NODE, count) for row, count in zip(rows, counts, strict=True) if count]
    _hold_running(commit, subscription, gathered(pod_sets, make_cells(cells), fleet.clusters.name_rank))


def learn_requests(commit: Commit, subscription: Subscription) -> None:
    """Replicas that were adopted before their feed was known have had its requests all along."""
    if subscription.reason == Reason.FEEDS and subscription.updated:
        held, wanted = subscription.placement, {pod_set.feed: pod_set for pod_set in subscription.pod_sets}
        placement = structs.replace(held, pod_sets=tuple(wanted.get(one.feed, one) for one in held.pod_sets))
        if not placement.same_as(held):
            _hold_running(commit, subscription, placement)


def _hold_running(commit: Commit, subscription: Subscription, placement: Placement) -> None:
    """Reserve for replicas that run already. Their clusters' usage counted them as foreign load until now."""
    fleet, before = commit.state.fleet, {one.feed: one.request for one in subscription.placement.pod_sets}
    commit.hold(subscription, placement, ADOPTED, since=-math.inf)
    commit.state.clusters_to_note.update(placement.cells[CLUSTER].tolist())  # it may be more than they have
    gains = [one.request.growth_over(before.get(one.feed, fleet.requests.nothing)) for one in placement.pod_sets]
    for number, row, _, count in placement.cells.T.tolist():
        if count and any(foreign := fleet.ledger.table[FOREIGN, :, row].tolist()):
            named = zip(fleet.requests.resource_ids, foreign, strict=True)
            fleet.set_foreign(row, [max(0, load - count * gains[number].get(name, 0)) for name, load in named])
