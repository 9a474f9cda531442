"""Events that the project's own clients send. Each has its Kafka key in `key`, and its value in `source`."""

import msgspec

from subsched.model import wire
from subsched.model.decode import decode_record
from subsched.model.objects import Event, Rejection


def rejection_event(rejection: Rejection) -> Event:
    [event] = decode_record(None, msgspec.json.encode(wire.Rejection(**msgspec.structs.asdict(rejection))))
    return event
