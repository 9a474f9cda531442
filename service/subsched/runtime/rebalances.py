"""The Rebalance events that have been read, and that no committed offsets have passed yet."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event, Rebalance
from subsched.runtime.ports import Offsets

MAX_HELD = 1000
MAX_HELD_BYTES = 16 << 20


class OwedRebalance(Struct, gc=False):
    """It is a `Record` of that one event, so that it can become a dead letter. A checkpoint has it as JSON."""

    partition: int
    offset: int
    timestamp: int
    key: bytes
    value: bytes

    @property
    def place(self) -> str:
        return f"{self.partition}/{self.offset}/{self.key.decode()}"  # a List may hold several

    def event(self) -> Event:
        events = decode_record(self.key, self.value)
        if len(events) != 1 or type(events[0].object) is not Rebalance:
            raise InvalidInput("it holds another event")
        events[0].time = self.timestamp / 1000
        return events[0]


def parse_rebalance(value: bytes, name: str) -> OwedRebalance:
    try:
        owed = msgspec.json.decode(value, type=OwedRebalance)
        owed.event()
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, InvalidInput) as error:
        raise InvalidInput(f"{name} is not a Rebalance: {error}") from None
    return owed


class OwedRebalances:
    def __init__(self, checkpointed: dict[str, OwedRebalance]) -> None:
        self._held = dict(checkpointed)
        self._bytes = sum(len(owed.value) for owed in checkpointed.values())
        self._checkpointed = set(checkpointed)

    def __bool__(self) -> bool:
        return bool(self._held)

    def __iter__(self) -> Iterator[OwedRebalance]:
        return iter(sorted(self._held.values(), key=lambda owed: (owed.partition, owed.offset, owed.key)))

    @property
    def full(self) -> bool:
        return len(self._held) >= MAX_HELD or self._bytes >= MAX_HELD_BYTES

    def hold(self, owed: OwedRebalance) -> None:
        self._held[owed.place] = owed
        self._bytes += len(owed.value)

    def drop_below(self, offsets: Offsets) -> bool:
        """Returns whether there were any."""
        held = self._held
        self._held = {place: owed for place, owed in held.items() if owed.offset >= offsets.get(owed.partition, 0)}
        self._bytes = sum(len(owed.value) for owed in self._held.values())
        return len(self._held) < len(held)

    def changes(self, *, whole: bool) -> dict[str, bytes | None]:
        """A checkpoint can pass one before the committed offsets do, and then has to keep it."""
        known, self._checkpointed = set() if whole else self._checkpointed, set(self._held)
        changes: dict[str, bytes | None] = dict.fromkeys(known - self._checkpointed)
        return changes | {place: msgspec.json.encode(owed) for place, owed in self._held.items() if place not in known}
