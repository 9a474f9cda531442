"""The status that a decision stands for on the hub, or why writing it would do harm."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from subsched.engine import Engine
from subsched.explain.bindings import idle_bindings
from subsched.fleet.requests import needs_shown
from subsched.hub.objects import Inventory
from subsched.hub.subscriptions import Status, Subscription
from subsched.model.decision import Decision, Reason
from subsched.model.names import first_few
from subsched.model.objects import PODS

WHOLE_COPY = ""  # in place of a feed: all of them, each with its full count

Holdings = dict[tuple[str, str], int]  # by cluster and feed


def is_about(decision: Decision | None, subscription: Subscription) -> bool:
    """Whether it is about this very object, and one that is scheduled here."""
    return decision is not None and decision.uid == subscription.identity.uid and subscription.spec.written is not None


def why_held(subscription: Subscription, decision: Decision, inventory: Inventory | None) -> str:
    """Without a count for a feed, or without an inventory, the deployer runs the full count on each bound cluster."""
    spec = subscription.spec
    if not spec.divides:
        return ""
    if (mismatch := subscription.mismatch(inventory)) or inventory is None:
        return mismatch
    if decision.reason == Reason.FEEDS:
        return decision.message
    divided = spec.feeds.keys() & decision.requests.keys()
    if uncounted := divided - inventory.counted:
        return f"its FeedInventory has no count for {first_few(sorted(uncounted))}, so the deployer cannot divide that"
    if decision.binding_clusters and not all(decision.replicas.get(feed) for feed in inventory.counted):
        return "it has not been divided by the counts of its FeedInventory yet"
    return ""


def wanted_status(
    engine: Engine, subscription: Subscription, decision: Decision, inventory: Inventory | None, bound: Iterable[str]
) -> Status:
    """Of the clusters that are `bound` now, it keeps those that it may: unbinding one deletes its other feeds there."""
    spec, clusters = subscription.spec, decision.binding_clusters
    counted = inventory.counted if inventory and spec.divides else frozenset()
    if counted:
        clusters = sorted(idle_bindings(engine, decision.key, bound, is_placed=bool(clusters)).union(clusters))
    if not clusters:
        return Status(spec_hash=spec.hash if subscription.status != Status() else 0)
    replicas = {}
    for feed in spec.feeds if spec.divides else ():
        counts = dict(zip(decision.binding_clusters, decision.replicas.get(feed, ()), strict=False))
        replicas[feed] = [counts.get(name, 0) for name in clusters] if feed in counted else []
    return Status(clusters, replicas, len(clusters), spec.hash)


def merge_patch(subscription: Subscription, wanted: Status) -> dict[str, Any]:
    """It lands only on the version that it was worked out from."""
    status, identity = subscription.status, subscription.identity
    replicas = dict.fromkeys(status.replicas) | wanted.replicas if wanted.replicas else None
    fields = {name: value or None for name, value in msgspec.to_builtins(wanted).items()} | {"replicas": replicas}
    return {"metadata": {"uid": identity.uid, "resourceVersion": identity.version}, "status": fields}


def held_by(placed: Status | Decision, subscription: Subscription) -> Holdings:
    clusters, replicas = placed.binding_clusters, placed.replicas
    if not subscription.spec.divides or not any(replicas.values()):
        return {(name, WHOLE_COPY): 1 for name in clusters}
    return {
        (name, feed): count
        for feed, counts in replicas.items()
        for name, count in zip(clusters, counts, strict=False)
        if count > 0
    }


def sizes_in(decision: Decision) -> dict[str, Counter[str]]:
    """By feed, what one replica takes; and what a whole copy does, if any is placed."""
    sizes, copy = {}, Counter[str]()
    for feed, requests in decision.requests.items():
        sizes[feed] = size = Counter({PODS: 1} | dict(needs_shown(requests).requests))
        count = max(decision.replicas.get(feed, ()), default=0)
        copy.update({name: count * amount for name, amount in size.items()})
    return sizes | {WHOLE_COPY: copy} if +copy else sizes


def beyond(these: Holdings, those: Holdings) -> Holdings:
    return {place: count - those.get(place, 0) for place, count in these.items() if count > those.get(place, 0)}


def at_most(these: Holdings, those: Holdings) -> Holdings:
    """What is held if either may be."""
    return these | {place: count for place, count in those.items() if count > these.get(place, 0)}


def giving_up_only(wanted: Status, subscription: Subscription) -> Status:
    """The first half of a change: what it frees, and nothing that it takes."""
    held, bound = held_by(subscription.status, subscription), set(subscription.status.binding_clusters)
    kept = [(at, name) for at, name in enumerate(wanted.binding_clusters) if name in bound]
    replicas = {
        feed: [min(counts[at], held.get((name, feed), 0)) for at, name in kept] if counts else []
        for feed, counts in wanted.replicas.items()
    }
    return Status([name for _, name in kept], replicas if kept else {}, len(kept), wanted.spec_hash)
