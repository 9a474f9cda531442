"""A Subscription on the hub, and its two forms as an event: one to schedule, and one that only counts as load."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from msgspec import Raw, Struct

from subsched.hub.objects import Identity, Inventory, Outline, Stamped, checked, feed_key, origin_of, stamped
from subsched.hub.spec_hash import spec_hash
from subsched.model import objects, wire
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_REPLICAS
from subsched.model.typed_json import decode_as

POLICY = "subsched/policy"
NOT_ADOPTED = "(not adopted)"  # a scheduler's name that no profile has


class Status(Struct, rename="camel"):
    """The fields of a status that a scheduler writes."""

    binding_clusters: list[str] = []
    replicas: dict[str, list[int]] = {}
    desired_releases: int = 0
    spec_hash: int = 0


class _Readiness(Struct, rename="camel"):
    aggregated_statuses: list[wire.AggregatedStatus] | None = None


class _Basics(Struct, rename="camel"):
    scheduler_name: str | None = None
    scheduling_strategy: str | None = None
    feeds: list[wire.Feed] | None = None


@dataclass
class Spec:
    """One generation of a spec, with its policy. It is read once, however often the status changes."""

    version: tuple[str, int, str | None]  # uid, generation and annotation
    raw: bytes
    scheduler_name: str = "default"
    divides: bool = False
    feeds: dict[str, wire.Feed] = field(default_factory=dict)
    written: wire.SubscriptionSpec | None = None  # None if it is another scheduler's, or is refused
    problem: str = ""
    priority: int = 0
    workloads: tuple[str, ...] = ()

    @cached_property
    def hash(self) -> int:
        return spec_hash(msgspec.json.decode(self.raw))


@dataclass
class Subscription:
    identity: Identity
    spec: Spec
    status: Status
    readiness: list[wire.AggregatedStatus] | None
    labels: dict[str, str] = field(default_factory=dict)  # they change without a new generation

    @property
    def generation(self) -> int:
        return self.spec.version[1]

    def mismatch(self, inventory: Inventory | None) -> str:
        """Why the deployer would not divide it by this inventory, if it would not."""
        if inventory is None or inventory.owner_uid not in ("", self.identity.uid):
            return "it has no FeedInventory yet"
        is_current = set(inventory.feeds) == self.spec.feeds.keys()
        return "" if is_current else "its FeedInventory does not list the feeds of its spec yet"

    def to_schedule(self) -> Stamped:
        """The placement is no part of its origin, so the echo of a patch is not sent."""
        assert self.spec.written is not None
        event = self._event(self.spec.written, self.spec.version[2], self.readiness)
        if not self.labels:
            return stamped(event, origin_of(self.spec.version, self.readiness))
        event.metadata.labels = Raw(msgspec.json.encode(self.labels, order="sorted"))
        return stamped(event, origin_of(self.spec.version, self.readiness, event.metadata.labels))

    def as_load(self) -> Stamped | None:
        """None if not even this much of it can be read."""
        spec, is_others = self.spec, self.spec.written is None and not self.spec.problem
        written = wire.SubscriptionSpec(
            scheduler_name=spec.scheduler_name if is_others else NOT_ADOPTED,
            scheduling_strategy="Dividing" if spec.divides else "Replication",
            feeds=list(spec.feeds.values()),
        )
        origin = origin_of(spec.version, self.status.binding_clusters, self.status.replicas, written.scheduler_name)
        load = self._event(written, None, None)
        load.metadata.uid = f"{self.identity.uid}/load"  # as another object, it ends any decision in the same step
        event = stamped(load, origin)
        try:
            checked(event)
        except InvalidInput:
            return None
        return event

    def _event(
        self, spec: wire.SubscriptionSpec, policy: str | None, readiness: list[wire.AggregatedStatus] | None
    ) -> wire.Subscription:
        identity = self.identity
        metadata = wire.SubscriptionMetadata(
            identity.name, identity.namespace, identity.version, wire.Annotations(policy) if policy else None,
            uid=identity.uid, generation=self.generation,
        )  # fmt: skip
        replicas: dict[str, list[int] | None] = {
            feed: [min(max(count, 0), MAX_REPLICAS) for count in counts]
            for feed, counts in self.status.replicas.items()
            if self.spec.divides  # the deployer reads them for no other
        }
        return wire.Subscription(
            metadata, spec, wire.SubscriptionStatus(readiness, self.status.binding_clusters, replicas)
        )


def read_subscription(
    identity: Identity, outline: Outline, served: Container[str], before: Subscription | None
) -> Subscription:
    version = identity.uid, outline.metadata.generation, outline.metadata.annotations.get(POLICY)
    is_known = before is not None and before.spec.version == version and not before.spec.problem
    spec = before.spec if before and is_known else Spec(version, bytes(outline.spec))
    subscription = Subscription(identity, spec, Status(), None, outline.metadata.labels)
    with suppress(InvalidInput):  # a status that makes no sense is written anew
        subscription.status = decode_as(Status, _status_of(outline))
    with suppress(InvalidInput):
        subscription.readiness = decode_as(_Readiness, _status_of(outline)).aggregated_statuses
    try:
        if not is_known:
            _read_spec(subscription, served)
        elif (
            spec.written
            and before
            and (subscription.readiness, subscription.labels) != (before.readiness, before.labels)
        ):
            checked(subscription.to_schedule())
    except InvalidInput as error:
        if spec.scheduler_name in served:
            spec.written, spec.problem = (
                None,
                str(error).removeprefix(f"Subscription {identity.namespace}/{identity.name}: "),
            )
    return subscription


def _status_of(outline: Outline) -> Raw | bytes:
    return outline.status or b"{}"


def _read_spec(subscription: Subscription, served: Container[str]) -> None:
    spec = subscription.spec
    basics = decode_as(_Basics, spec.raw, "spec")
    spec.scheduler_name, spec.divides = basics.scheduler_name or "default", basics.scheduling_strategy == "Dividing"
    spec.feeds = {feed_key(feed): feed for feed in basics.feeds or ()}
    if spec.scheduler_name in served:
        spec.written = decode_as(wire.SubscriptionSpec, spec.raw, "spec")
        read = checked(subscription.to_schedule())
        assert isinstance(read, objects.Subscription)
        counted = (feed.other_workload for feed in read.feeds if feed.other_workload.startswith(("Job/", "Rollout/")))
        spec.priority, spec.workloads = (
            read.priority,
            (*(feed.workload for feed in read.feeds if feed.workload), *counted),
        )
