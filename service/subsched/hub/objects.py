"""The hub's objects as events. Only the fields that the scheduler reads leave the hub: a Manifest may hold secrets."""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from subsched.hub.resources import Resource
from subsched.hub.templates import other_manifest
from subsched.model import wire
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.kinds import KINDS
from subsched.model.names import DEFAULT_NAMESPACE
from subsched.model.objects import Cordon, Manifest, Object
from subsched.model.typed_json import decode_as
from subsched.model.written import fields_of

CORDON, DRAIN = "subsched/cordon", "subsched/drain"  # annotations of a cluster; the value is the reason
UNREADABLE = wire.Taint("subsched/unreadable", "NoSchedule")
ORIGIN = "hub:"
MAX_EVENT_BYTES = 1_000_000  # with its key, it must fit in a record


class Owner(Struct):
    kind: str = ""
    uid: str = ""


class Metadata(Struct, rename="camel"):
    name: str
    namespace: str = DEFAULT_NAMESPACE
    uid: str = ""
    generation: int = 0
    resource_version: str = ""
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Owner] = []


class Outline(Struct):
    metadata: Metadata
    spec: Raw = wire.ABSENT
    status: Raw = wire.ABSENT
    template: Raw = wire.ABSENT


class Identity(Struct, frozen=True):
    """One version of an object."""

    resource: Resource
    namespace: str
    name: str
    uid: str
    version: str

    @property
    def key(self) -> str:
        return f"{self.resource.kind}/{self.namespace}/{self.name}"

    def is_older_than(self, other: "Identity") -> bool:
        """Versions are whole numbers, in decimal."""
        return (len(self.version), self.version) < (len(other.version), other.version)


class Stamped(Struct, frozen=True):
    """An event, marked as the bridge's own. Two versions that say the same have the same origin."""

    origin: str
    source: bytes


class Inventory(Struct, frozen=True):
    feeds: tuple[str, ...]
    counted: frozenset[str]
    owner_uid: str


class _Stamp(Struct):
    origin: Any = None


class _Reported(Struct, rename="camel"):
    last_observed_time: Any = None


class _Template(Struct):
    kind: Any = None


def identify(resource: Resource, metadata: Metadata) -> Identity:
    return Identity(resource, metadata.namespace, metadata.name, metadata.uid, metadata.resource_version)


def origin_of(*what_it_says: object) -> str:
    return ORIGIN + blake2b(msgspec.json.encode(what_it_says), digest_size=12).hexdigest()


def stamped(written: wire.Wire, origin: str) -> Stamped:
    return Stamped(origin, msgspec.json.encode({"origin": origin, "object": written}))


def stamp_in(source: bytes) -> str | None:
    """The origin of an event, if the bridge sent it."""
    with suppress(msgspec.DecodeError):
        origin = msgspec.json.decode(source, type=_Stamp).origin
        return origin if isinstance(origin, str) and origin.startswith(ORIGIN) else None
    return None


def checked(event: Stamped) -> Object | None:
    """What the scheduler will read it as. Raises InvalidInput."""
    if len(event.source) > MAX_EVENT_BYTES:
        raise InvalidInput(f"what the scheduler reads of it is over the limit of {MAX_EVENT_BYTES:,} bytes")
    return decode_record(None, event.source)[0].object


def read_object(resource: Resource, body: bytes, outline: Outline) -> tuple[Stamped, str] | None:
    """Its event, and for a Manifest the key of its workload. None if it is of no interest. Raises InvalidInput."""
    written: Any
    if resource.kind != "Manifest" or _is_workload(outline.template):
        written = decode_as(KINDS[resource.kind].shape, body)
    elif (written := other_manifest(body, bytes(outline.template))) is None:
        return None
    metadata = written.metadata = replace(written.metadata, generation=None, deletion_timestamp=None)
    said: tuple[object, ...] = (written,)
    if isinstance(written, wire.ManagedCluster):  # each report is news, since it ends a silence
        report = decode_as(_Reported | None, outline.status, "status")
        said = replace(written, metadata=replace(metadata, resource_version=None)), report
    elif isinstance(written, wire.Manifest) and written.template.spec and (pod := written.template.spec.template):
        pod.spec = Raw(msgspec.json.encode(decode_as(wire.PodSpec | None, pod.spec, "template.spec.template.spec")))
        labels = fields_of(pod.metadata).get("labels")
        pod.metadata = Raw(msgspec.json.encode(wire.PodMetadata(labels))) if labels else wire.ABSENT
    event = stamped(written, origin_of(*said))
    found = checked(event)
    return event, found.workload_key if isinstance(found, Manifest) else ""


def stand_in(cluster: Identity, metadata: Metadata) -> Stamped:
    """For a cluster that cannot be read: it keeps what runs there, and takes nothing new."""
    named = wire.ClusterMetadata(cluster.name, cluster.namespace, "1", dict(metadata.labels), uid=cluster.uid)
    written = wire.ManagedCluster(named, wire.ClusterSpec(taints=[UNREADABLE]))
    return stamped(written, origin_of(written))


def read_inventory(outline: Outline) -> Inventory:
    spec = decode_as(wire.InventorySpec | None, outline.spec, "spec") or wire.InventorySpec()
    feeds = spec.feeds or []
    counted = frozenset(feed_key(feed) for feed in feeds if feed.desired_replicas is not None)
    owner = next((one.uid for one in outline.metadata.owner_references if one.kind == "Subscription"), "")
    return Inventory(tuple(map(feed_key, feeds)), counted, owner)


def feed_key(feed: wire.Feed) -> str:
    return "/".join(filter(None, (feed.api_version, feed.kind, feed.namespace, feed.name)))


def read_cordon(cluster: Identity, annotations: Mapping[str, str]) -> Stamped | None:
    if CORDON not in annotations and DRAIN not in annotations:
        return None
    reason = annotations.get(DRAIN) or annotations.get(CORDON)
    written = wire.Cordon(f"{cluster.namespace}/{cluster.name}", DRAIN in annotations, reason)
    return stamped(written, origin_of(written))


def cordon_patch(cordon: Cordon | None) -> dict[str, Any]:
    annotations: dict[str, str | None] = dict.fromkeys((CORDON, DRAIN))
    if cordon:
        annotations[DRAIN if cordon.drain else CORDON] = cordon.reason
    return {"metadata": {"annotations": annotations}}


def _is_workload(template: Raw) -> bool:
    kind = decode_as(_Template | None, template, "template")
    return kind is not None and isinstance(kind.kind, str) and kind.kind in wire.WORKLOAD_KINDS
