"""The keys of the events topic whose last record does not say what the engine holds.

Compaction keeps only that record. So after a bad or stale one the good version is owed again, and after a delete that
has a value, or a request that has been answered, a tombstone. `mender` pays.
"""

from collections.abc import Iterable, Mapping

import msgspec

from subsched.engine.checkpoint.store import Section

ANY_PARTITION = -1  # the topic was made anew, and has nothing of this key
MAX_TOMBSTONES = 200_000  # a rebuild finds the rest; what else is owed is bounded by the objects

_decode = msgspec.json.Decoder(set[int]).decode


class Debts:
    def __init__(self, objects: Mapping[str, bytes], stored: Mapping[str, bytes]) -> None:
        self.section = Section(journalled=True)  # the partitions of each key, as JSON
        self.keys = self.section.entries
        self.keys.update(stored)
        self.absent = {key for key in stored if ANY_PARTITION in self.partitions(key)}
        self.is_urgent = bool(stored)  # an object would be lost, and not just space
        self.settled: set[str] = set()  # those with no record since the mender last looked
        self._objects = objects

    def partitions(self, key: str) -> set[int]:
        return _decode(self.keys.get(key, b"[]"))

    def has(self, key: str, partition: int) -> bool:
        return not self.partitions(key).isdisjoint((partition, ANY_PARTITION))

    def owe(self, key: str, partitions: Iterable[int]) -> None:
        is_held = key in self._objects
        if is_held or key in self.keys or len(self.keys) < MAX_TOMBSTONES:
            self._put(key, self.partitions(key).union(partitions))
            self.is_urgent |= is_held and key in self.keys

    def clear(self, key: str, partition: int) -> None:
        """The last record of the key in that partition is right."""
        if key in self.keys:
            self._put(key, self.partitions(key) - {partition, ANY_PARTITION})

    def forgive(self, key: str) -> None:
        self._put(key, set())

    def _put(self, key: str, partitions: set[int]) -> None:
        self.settled.discard(key)
        (self.absent.add if ANY_PARTITION in partitions else self.absent.discard)(key)
        if partitions:
            self.section.put(key, msgspec.json.encode(sorted(partitions)))
        else:
            self.section.remove(key)
