"""Reads the kinds that say what to run: Subscription, Task, FeedInventory and the workload manifests."""

import sys
from collections import Counter
from contextlib import suppress

from subsched.model import wire
from subsched.model.errors import InvalidInput
from subsched.model.names import DEFAULT_NAMESPACE, checked_name, printable, qualified_name, quoted
from subsched.model.needs import read_task_needs, shared_requirements
from subsched.model.objects import (
    Adopted,
    Feed,
    FeedInventory,
    Manifest,
    Policy,
    ReadyReplicas,
    Strategy,
    Subscriber,
    Subscription,
)
from subsched.model.own_policy import with_own_policy
from subsched.model.policy import PART_SEPARATOR, shared_policies
from subsched.model.values import read_text
from subsched.model.workloads import NEVER_PREEMPTS, PODLESS_KINDS, read_class_name, read_workload

_TASK_POLICY = Policy(Strategy.SPREAD, (Subscriber(),))


def read_subscription(subscription: wire.Subscription) -> Subscription:
    spec = subscription.spec
    feeds, class_name = spec.feeds, spec.priority_class_name
    parts = PART_SEPARATOR.join((spec.dividing_scheduling, spec.subscribers, spec.cluster_tolerations))
    status, annotations = subscription.status, subscription.metadata.annotations
    is_from_hub = bool(subscription.metadata.resource_version)
    read = Subscription(
        sys.intern(subscription.metadata.namespace or DEFAULT_NAMESPACE),
        shared_policies[spec.scheduler_name, spec.scheduling_strategy, spec.scheduling_by_sub_group, parts],
        (_read_feed(feeds[0], 0),) if feeds and len(feeds) == 1 else _read_feeds(feeds),
        spec.priority or 0,
        spec.preemption_policy not in NEVER_PREEMPTS,
        None if status is None else (_read_hub_status if is_from_hub else _read_status)(status),
        None if status is None else _read_ready(status),
        "",
        "",
        is_from_hub,
        b"" + subscription.metadata.labels,
        None if spec.priority is not None else read_class_name(class_name) if class_name else "",
    )
    if spec.policy or (annotations and annotations.policy):
        return with_own_policy(read, bytes(spec.policy), annotations and annotations.policy)
    return read


def read_task(task: wire.Task) -> Subscription:
    namespace = task.namespace or DEFAULT_NAMESPACE
    feed = Feed(f"Task/{namespace}/{task.name}", 1, read_task_needs(task))
    return Subscription(namespace, _TASK_POLICY, (feed,), task.priority or 0)


def read_inventory(inventory: wire.FeedInventory) -> FeedInventory:
    return FeedInventory(_read_feeds(inventory.spec.feeds if inventory.spec else None))


def read_manifest(manifest: wire.Manifest) -> Manifest:
    template, metadata = manifest.template, manifest.template.metadata
    key = f"{type(template).__name__}/{metadata.namespace or DEFAULT_NAMESPACE}/{metadata.name}"
    try:
        return Manifest(key, read_workload(template))
    except InvalidInput as error:
        raise InvalidInput(f"template.{error}") from None


def _read_feeds(written: wire.Feeds) -> tuple[Feed, ...]:
    feeds: dict[str, Feed] = {}
    for index, one in enumerate(written or ()):
        feed = _read_feed(one, index)
        if feeds.setdefault(feed.key, feed) is not feed:
            raise InvalidInput(f"spec.feeds[{index}]: {quoted(feed.key)} is listed twice")
    return tuple(feeds.values())


def _read_feed(feed: wire.Feed, index: int) -> Feed:
    version, kind, namespace, name = feed.api_version, feed.kind, feed.namespace or "", feed.name
    key = f"{version}/{kind}/{namespace}/{name}" if namespace else f"{version}/{kind}/{name}"
    try:
        if not (version and kind and name and key.isprintable()) or "/" in kind or "/" in namespace or "/" in name:
            _refuse_feed_names(feed)
        needs = shared_requirements[b"" + feed.replica_requirements]  # twice as fast as bytes()
    except InvalidInput as error:
        raise InvalidInput(f"spec.feeds[{index}].{error}") from None
    replicas = feed.desired_replicas
    if kind in wire.WORKLOAD_KINDS:
        if replicas is None or needs is None:
            return Feed(key, replicas, needs, f"{kind}/{namespace or DEFAULT_NAMESPACE}/{name}", "")
    elif kind not in PODLESS_KINDS:
        return Feed(key, replicas, needs, "", f"{kind}/{namespace or DEFAULT_NAMESPACE}/{name}")
    return Feed(key, replicas, needs, "", "")


def _refuse_feed_names(feed: wire.Feed) -> None:
    checked_name(feed.api_version, "apiVersion", slashes=1)
    checked_name(feed.kind, "kind")
    checked_name(feed.namespace or DEFAULT_NAMESPACE, "namespace")
    checked_name(feed.name, "name")


def _read_ready(status: wire.SubscriptionStatus) -> ReadyReplicas | None:
    ready: ReadyReplicas = {}
    field = "status.aggregatedStatuses[].feedStatusDetails[]"
    for feed in status.aggregated_statuses or ():
        key = "/".join(filter(None, (feed.api_version, feed.kind, feed.namespace, feed.name)))
        by_cluster = ready.setdefault(key, {})
        for detail in feed.feed_status_details or ():
            replicas = (detail.replica_status and detail.replica_status.ready_replicas) or 0
            if number := read_text(detail.cluster_id, f"{field}.clusterId"):
                by_cluster[f"id/{number}"] = replicas
            # Clusters of two namespaces may share a name.
            if name := read_text(detail.cluster_name, f"{field}.clusterName"):
                by_cluster[name] = min(replicas, by_cluster.get(name, replicas))
    return ready or None


def _read_hub_status(status: wire.SubscriptionStatus) -> Adopted | None:
    """What makes sense of it. Of a cluster that is listed twice, the deployer ends with the later count."""
    index_by_cluster = {}
    for index, name in enumerate(status.binding_clusters or ()):
        with suppress(InvalidInput):
            index_by_cluster[qualified_name(name, "")] = index
    replicas = {
        feed: tuple([counts[index] if index < len(counts) else 0 for index in index_by_cluster.values()])
        for feed, counts in (status.replicas or {}).items()
        if counts
    }
    return Adopted(tuple(index_by_cluster), replicas) if index_by_cluster else None


def _read_status(status: wire.SubscriptionStatus) -> Adopted | None:
    field = "status.bindingClusters"
    clusters = [qualified_name(name, f"{field}[{index}]") for index, name in enumerate(status.binding_clusters or ())]
    if not clusters:
        return None
    [(commonest, times)] = Counter(clusters).most_common(1)
    if times > 1:
        raise InvalidInput(f"{field}: {quoted(commonest)} is listed twice")
    replicas = {feed: tuple(counts or ()) for feed, counts in (status.replicas or {}).items()}
    for feed, counts in replicas.items():
        if counts and len(counts) != len(clusters):
            raise InvalidInput(f"status.replicas.{printable(feed)}: {len(counts)} counts for {len(clusters)} clusters")
    return Adopted(tuple(clusters), replicas)
