"""Which record of a key is the newest, where the events topic has several partitions.

Adding partitions moves keys, and offsets do not compare across partitions. There a higher generation of the same object
wins, and else the later timestamp. With one partition only the last moments are remembered.
"""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from subsched.engine import Engine
from subsched.engine.checkpoint.store import Section
from subsched.engine.subscription import is_older, same_identity
from subsched.model.objects import Event


class Origin(Struct, array_like=True, omit_defaults=True, gc=False):
    """Of the record that is in force. A checkpoint has it as JSON."""

    partition: int
    timestamp: int
    holders: list[int] | None  # the partitions whose last record of the key is no tombstone; None if any may be
    early_delete: tuple[str, int, int] | None = None  # uid, partition and timestamp: its object is not read yet

    def yields_to_early_delete(self, event: Event, timestamp: int) -> bool:
        """If this version's delete was read first, and passed over as another object's, that is now in force."""
        if not self.early_delete or event.uid != self.early_delete[0] or timestamp > self.early_delete[2]:
            return False
        (_, self.partition, self.timestamp), self.early_delete = self.early_delete, None
        return True


_decode = msgspec.json.Decoder(Origin).decode


class Origins:
    def __init__(self, engine: Engine, stored: Mapping[str, bytes] = {}, now: float = 0.0) -> None:
        self.section = Section(journalled=True)
        self.section.entries.update(stored)
        self._state = engine.state
        self._objects = engine.state.store.objects.entries
        self._deleted_at = dict.fromkeys(sorted(stored.keys() - self._objects.keys()), now)  # oldest first
        # With one partition: the timestamps of what was read since it was last known to be the only one.
        self.recent: dict[str, int] = {}
        self._earlier: dict[str, int] = {}
        self._earlier_until = now

    def find(self, key: str) -> Origin | None:
        if stored := self.section.entries.get(key):
            return _decode(stored)
        timestamp = self.recent.get(key, self._earlier.get(key, -1))
        return Origin(0, timestamp, None) if timestamp >= 0 or key in self._objects else None

    def is_superseded(self, origin: Origin | None, event: Event, partition: int, timestamp: int) -> bool:
        if origin is None or origin.partition == partition or timestamp >= origin.timestamp:
            return False
        known = self._state.version_of(event.key)
        return not (known and same_identity(event.uid, known.uid) and is_older(known.generation, event.generation))

    def note(self, key: str, origin: Origin, partition: int, *, is_tombstone: bool, now: float) -> None:
        """A record of the key has been read in that partition, and this origin is now in force."""
        if origin.holders is not None:
            origin.holders = [other for other in origin.holders if other != partition]
            origin.holders += [] if is_tombstone else [partition]
        self.section.put(key, msgspec.json.encode(origin))
        self._deleted_at.pop(key, None)
        if key not in self._objects:
            self._deleted_at[key] = now

    def forget_recent(self, before: float, now: float) -> None:
        if self._earlier_until < before:
            self._earlier, self.recent, self._earlier_until = self.recent, {}, now

    def forget_deleted(self, before: float, limit: int) -> None:
        """A delete is remembered until every partition has been read past the versions that it overrules."""
        for _ in range(min(limit, len(self._deleted_at))):
            key, deleted_at = next(iter(self._deleted_at.items()))
            if deleted_at >= before:
                return
            del self._deleted_at[key]
            self.section.remove(key)
