"""Why a placement changes, where the outcome does not say: worked out from what differs, and the state of the fleet."""

from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.fleet.clusters import UP
from subsched.fleet.placements import CLUSTER, COUNT, Placement, bound_rows, lost_rows
from subsched.model.decision import Cause, Reason, What, decode_decision
from subsched.model.objects import Strategy
from subsched.placement.filters.places import lacks_nodes
from subsched.placement.moves.steps import without
from subsched.placement.problem import ADOPTED, SCHEDULED, Outcome
from subsched.placement.tables.standing import LEAVE

CREATED, UPDATED, PREEMPTING = Cause(What.CREATED), Cause(What.UPDATED), Cause(What.PREEMPTING)
WITHOUT_CLUSTERS = frozenset((Reason.NO_MATCH, Reason.NO_ELIGIBLE))


def cause_of(state: State, subscription: Subscription, outcome: Outcome) -> Cause | None:
    if not subscription.revision:
        return Cause(What.ADOPTED) if subscription.placement.packed else CREATED
    if outcome.placement is subscription.placement or _shows_alike(subscription.placement, outcome.placement):
        return None
    if outcome.cause is not None:
        return outcome.cause
    if is_updated(subscription):
        return UPDATED
    return _from_difference(state, subscription, outcome)


def is_updated(subscription: Subscription) -> bool:
    """Since its last decision. An update from before this engine led may show only in what it asks for."""
    if subscription.edited or not subscription.is_current:
        return True
    if not subscription.updated or subscription.reason != SCHEDULED or subscription.uncounted:
        return False
    held = subscription.placement
    if subscription.move is not None and subscription.policy.strategy is not Strategy.REPLICATION:
        held = without(held, subscription.move.added)
    copies = len(bound_rows(held)) if subscription.policy.strategy is Strategy.REPLICATION else 1
    totals = held.totals()
    asked = [(one.feed, one.request.shown, copies * one.replicas) for one in subscription.pod_sets if one.replicas]
    return asked != [(one.feed, one.request.shown, totals[one.feed]) for one in held.pod_sets]


def _shows_alike(old: Placement, new: Placement) -> bool:
    """A decision does not show node rules."""
    pairs = zip(old.pod_sets, new.pod_sets, strict=False)
    return old.packed == new.packed and all((a.feed, a.request.shown) == (b.feed, b.request.shown) for a, b in pairs)


def _from_difference(state: State, subscription: Subscription, outcome: Outcome) -> Cause:
    clusters, candidates = state.fleet.clusters, state.candidates(subscription)
    old, new = subscription.placement, outcome.placement
    lost, gained = (sorted(lost_rows(*pair), key=clusters.names.__getitem__) for pair in ((old, new), (new, old)))
    for row in lost:
        if candidates.standing[row] == LEAVE:
            return Cause(What.CLUSTER_LOST, clusters.names[row])
    for row in lost:
        if clusters.down_since[row] < UP and candidates.moves != "Never" and not lacks_nodes(state.fleet, old):
            return Cause(What.FAILOVER, clusters.names[row])
    if lost and gained and subscription.move is not None and candidates.constrained:  # back within its limits
        return Cause(What.OUTGROWN, clusters.names[lost[0]])
    if subscription.nominated_until is not None:
        return PREEMPTING
    named = clusters.names[(gained or lost)[0]] if gained or lost else None
    if state.fleet.nodes.names and (left := _first_without_node(state, old, new)) is not None:
        return Cause(What.NODES_CHANGED, clusters.names[left])
    was_whole = subscription.reason == SCHEDULED
    is_divided_anew = old.packed and subscription.divided_by not in (outcome.divided_by, ADOPTED)
    bound = bound_rows(old)
    joined = [row for row in gained if row not in bound]
    if subscription in state.groups.keys:
        narrowed = state.groups.narrow(subscription, candidates).standing
        if barred := [row for row in lost if narrowed[row] != candidates.standing[row]]:
            return Cause(What.GROUP, clusters.names[barred[0]])
        is_for_clusters = is_divided_anew or _has_opened_since(state, subscription, joined)
        if not is_for_clusters and (lost or was_whole or subscription.reason in WITHOUT_CLUSTERS):
            return Cause(What.GROUP, clusters.names[lost[0]] if lost else named)
    follows_clusters = candidates.digest and (
        is_divided_anew or (candidates.replicates and (lost or (joined and was_whole)))
    )
    lacked_clusters = subscription.reason in WITHOUT_CLUSTERS
    if (
        candidates.groups and subscription.reason == Reason.NO_ELIGIBLE
    ):  # it keeps a closed member while others are full
        lacked_clusters = bool(lost) or _has_opened_since(state, subscription, joined)
    if follows_clusters or lacked_clusters:
        return Cause(What.CLUSTERS_CHANGED, clusters.names[joined[0]] if joined else None)
    if subscription.reason == Reason.FEEDS:
        return UPDATED
    if subscription.reason == Reason.QUOTA and state.is_last_copy_draining(subscription):
        return Cause(What.DRAIN, min(clusters.names[row] for row in bound))
    return Cause(What.ROOM_FREED, None if subscription.reason == Reason.QUOTA else named)


def _has_opened_since(state: State, subscription: Subscription, rows: list[int]) -> bool:
    """Whether one of some clusters has become eligible for it since its last decision."""
    decided_at = decode_decision(state.store.decisions.entries[subscription.key]).time
    openings = (one for row in rows for one in state.fleet.openings.by_row.get(row, ()))
    return any(one.time > decided_at and one.is_new_to(subscription.policy) for one in openings)


def _first_without_node(state: State, old: Placement, new: Placement) -> int | None:
    cells = old.cells
    if not lacks_nodes(state.fleet, old):
        return None
    moved = cells[CLUSTER, old.counts_in(new) < cells[COUNT]].tolist()
    return min(moved, key=state.fleet.clusters.names.__getitem__, default=None)
