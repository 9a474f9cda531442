"""Events that the project itself sends. Each has its Kafka key in `key`, and its value in `source`."""

from collections.abc import Iterable
from hashlib import blake2b

import msgspec
from msgspec.structs import asdict

from subsched.model import wire
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.names import checked_name, qualified_name
from subsched.model.objects import Cordon, Event, KnownCapacity, Rebalance, Rejection
from subsched.model.quantity import format_quantity


def rejection_event(rejection: Rejection) -> Event:
    return _event(wire.Rejection(**asdict(rejection)))


def cordon_event(cordon: Cordon) -> Event:
    return _event(wire.Cordon(**asdict(cordon)))


def rebalance_of(subscriptions: Iterable[str], namespace: str | None) -> Rebalance:
    """It is named by its scope, so that asking again replaces the last request in a compacted topic."""
    names = tuple(sorted({qualified_name(name, "subscriptions") for name in subscriptions})) or None
    if names and namespace is not None:
        raise InvalidInput("namespace: cannot be given beside subscriptions")
    namespace = None if namespace is None else checked_name(namespace, "namespace")
    return Rebalance(blake2b(msgspec.json.encode([names, namespace]), digest_size=6).hexdigest(), names, namespace)


def rebalance_event(rebalance: Rebalance) -> Event:
    return _event(wire.Rebalance(**asdict(rebalance)))


def known_capacity_event(known: KnownCapacity) -> Event:
    allocatable = {name: format_quantity(name, amount) for name, amount in known.allocatable}
    return _event(wire.KnownCapacity(known.cluster, allocatable, known.reported_at))


def _event(written: wire.Wire) -> Event:
    [event] = decode_record(None, msgspec.json.encode(written))
    return event
