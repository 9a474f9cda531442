"""What the hub holds now, as far as the bridge has heard. One object that cannot be read costs only itself."""

from collections import Counter
from collections.abc import Callable, Container, Set
from contextlib import suppress

import msgspec

from subsched.hub.objects import (
    Identity,
    Inventory,
    Outline,
    Stamped,
    identify,
    read_cordon,
    read_inventory,
    read_object,
    stand_in,
)
from subsched.hub.resources import CLUSTERS, INVENTORIES, MANIFESTS, SUBSCRIPTIONS, Resource
from subsched.hub.subscriptions import Subscription, read_subscription
from subsched.model.brackets import cut_to_depth
from subsched.model.errors import InvalidInput
from subsched.model.names import qualified_name
from subsched.runtime.bridging import BridgeError

MAX_LEVELS = 200  # nothing is read from so deep, and few objects have brackets enough to need a look

_decode_outline = msgspec.json.Decoder(Outline).decode


class Mirror:
    """Everything is by the key of its event."""

    def __init__(self, served: Container[str]) -> None:
        self.identities: dict[str, Identity] = {}
        self.subscriptions: dict[str, Subscription] = {}
        self.events: dict[str, Stamped] = {}  # of all other kinds, and cordons
        self.inventories: dict[str, Inventory] = {}
        self.refused: dict[str, str] = {}  # with the cause
        self.workloads = Counter[str]()  # how many Manifests hold each
        self.listeners: list[Callable[[str], None]] = []
        self._served = served
        self._workload_by_manifest: dict[str, str] = {}

    def put(self, resource: Resource, body: bytes, *, is_listed: bool = False) -> str:
        """The answer to a patch overtakes the watch, so an older version is passed over. A list is always believed."""
        body = cut_to_depth(body, MAX_LEVELS)
        outline = _outline(resource, body)
        identity = identify(resource, outline.metadata)
        key, known = identity.key, self.identities.get(identity.key)
        if known and not is_listed and not known.is_older_than(identity):
            return key
        before = self.subscriptions.get(key)
        self._drop(key)
        # A Manifest that is deleted stays deployed for as long as a subscription names it.
        if not outline.metadata.deletion_timestamp or resource is MANIFESTS:
            self.identities[key] = identity
            if resource is SUBSCRIPTIONS:
                subscription = self.subscriptions[key] = read_subscription(identity, outline, self._served, before)
                if subscription.spec.problem:
                    self.refused[key] = subscription.spec.problem
            else:
                self._read(identity, body, outline)
        self._announce(key)
        return key

    def put_answer(self, asked_about: Identity, body: bytes) -> None:
        known = self.identities.get(asked_about.key)
        if known and known.uid == asked_about.uid:  # else the watch has seen its end since
            self.put(asked_about.resource, body)

    def remove(self, resource: Resource, body: bytes) -> None:
        key = identify(resource, _outline(resource, cut_to_depth(body, MAX_LEVELS)).metadata).key
        self._drop(key)
        self._announce(key)

    def keep_only(self, resource: Resource, keys: Set[str]) -> None:
        for key in [key for key, one in self.identities.items() if one.resource is resource and key not in keys]:
            self._drop(key)
            self._announce(key)

    def event_of(self, key: str) -> Stamped | None:
        """An inventory that is out of date is kept back, or room would be taken for what cannot be deployed."""
        reader = self.subscriptions.get(rekeyed(key, SUBSCRIPTIONS.kind)) if key in self.inventories else None
        if reader and not reader.status.binding_clusters and reader.mismatch(self.inventories[key]):
            return None
        return self.events.get(key)

    def inventory_of(self, subscription_key: str) -> Inventory | None:
        return self.inventories.get(rekeyed(subscription_key, INVENTORIES.kind))

    def missing_clusters(self) -> set[str]:
        """The keys of those that a status names, and that the hub does not have."""
        bound = {name for one in self.subscriptions.values() for name in one.status.binding_clusters}
        keys = set()
        for name in bound:
            with suppress(InvalidInput):
                keys.add(f"{CLUSTERS.kind}/{qualified_name(name, '')}")
        return keys - self.identities.keys()

    def _read(self, identity: Identity, body: bytes, outline: Outline) -> None:
        key = identity.key
        if identity.resource is CLUSTERS and (cordon := read_cordon(identity, outline.metadata.annotations)):
            self.events[rekeyed(key, "Cordon")] = cordon
        try:
            found = read_object(identity.resource, body, outline)
        except InvalidInput as error:
            named = f"{identity.resource.kind} {identity.namespace}/{identity.name}: "
            self.refused[key] = str(error).removeprefix(named)
            if identity.resource is CLUSTERS:
                self.events[key] = stand_in(identity, outline.metadata)
            return
        if found:
            self.events[key], workload = found
            if workload:
                self._workload_by_manifest[key] = workload
                self.workloads[workload] += 1
            if identity.resource is INVENTORIES:
                self.inventories[key] = read_inventory(outline)

    def _drop(self, key: str) -> None:
        for by_key in self.identities, self.subscriptions, self.events, self.inventories, self.refused:
            by_key.pop(key, None)
        if key.startswith(CLUSTERS.kind):
            self.events.pop(rekeyed(key, "Cordon"), None)
        if workload := self._workload_by_manifest.pop(key, ""):
            self.workloads[workload] -= 1
            if not self.workloads[workload]:
                del self.workloads[workload]

    def _announce(self, key: str) -> None:
        for listener in self.listeners:
            if key.startswith(CLUSTERS.kind):
                listener(rekeyed(key, "Cordon"))
            elif key.startswith(SUBSCRIPTIONS.kind):
                listener(rekeyed(key, INVENTORIES.kind))
            listener(key)


def rekeyed(key: str, kind: str) -> str:
    return f"{kind}/{key.partition('/')[2]}"


def _outline(resource: Resource, body: bytes) -> Outline:
    try:
        return _decode_outline(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BridgeError(f"the hub sent a {resource.kind} that is no Kubernetes object: {error}") from None
