"""What a leader says of itself beside its committed offsets. It outlives Redis, and the decisions topic."""

import msgspec
from msgspec import Struct

MARK_FORMAT = 1


class Mark(Struct, rename="camel"):
    format: int
    log: str  # LogInfo.identity
    decided: int  # the decisions topic's end offsets add up to at least this
    lacks_events: bool  # the events topic was made anew, and has not got every object back yet
    config: str  # its digest; empty after a restore


def encode_mark(mark: Mark) -> str:
    return msgspec.json.encode(mark).decode()


def read_mark(text: str) -> Mark | None:
    """None where something else committed the offsets: an earlier release, or an operator's tool."""
    try:
        mark = msgspec.json.decode(text, type=Mark)
    except (msgspec.DecodeError, RecursionError):
        return None
    return mark if mark.format == MARK_FORMAT else None
