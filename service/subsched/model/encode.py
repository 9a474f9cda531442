"""Events that the project itself sends. Each has its Kafka key in `key`, and its value in `source`."""

import msgspec
from msgspec.structs import asdict

from subsched.model import wire
from subsched.model.decode import decode_record
from subsched.model.objects import Cordon, Event, KnownCapacity, Rebalance, Rejection
from subsched.model.quantity import format_quantity


def rejection_event(rejection: Rejection) -> Event:
    return _event(wire.Rejection(**asdict(rejection)))


def cordon_event(cordon: Cordon) -> Event:
    return _event(wire.Cordon(**asdict(cordon)))


def rebalance_event(rebalance: Rebalance) -> Event:
    return _event(wire.Rebalance(**asdict(rebalance)))


def known_capacity_event(known: KnownCapacity) -> Event:
    allocatable = {name: format_quantity(name, amount) for name, amount in known.allocatable}
    return _event(wire.KnownCapacity(known.cluster, allocatable))


def _event(written: wire.Wire) -> Event:
    [event] = decode_record(None, msgspec.json.encode(written))
    return event
