"""A fleet's topics as lists, with Kafka's fencing, transaction markers, compaction and retention."""

import math
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from operator import attrgetter
from uuid import uuid4
from zlib import crc32

from anyio.lowlevel import checkpoint
from msgspec import Struct
from msgspec.structs import replace

from subsched.runtime.conditions import Conditions
from subsched.runtime.ports import (
    Committed,
    Fenced,
    Fetched,
    HistoryTail,
    LogError,
    LogInfo,
    Mend,
    Message,
    OffsetOutOfRange,
    Offsets,
    Record,
    Topic,
)

MAX_RECORD_BYTES = 1_000_000
TOMBSTONE_RETENTION_SECONDS = 3600.0
COMPACTION_LAG_SECONDS = 60.0  # a reader that keeps up sees every record
MIN_CLEAN_RECORDS = 10_000
MAX_DEAD_LETTERS = 10_000
MAX_HISTORY_BYTES = 32 << 20
RECORD_OVERHEAD_BYTES = 200

_offset = attrgetter("offset")


class StoredRecord(Struct, gc=False):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class Partition:
    def __init__(self) -> None:
        self.records: list[StoredRecord] = []
        self.start = self.end = 0
        self.clean_at_records = MIN_CLEAN_RECORDS

    def compact(self, before_seconds: float, tombstones_before_seconds: float = -math.inf) -> None:
        """Of the records older than this, keep only the last of each key."""
        last = {record.key: record for record in self.records}
        self.records = [
            record
            for record in self.records
            if record.timestamp >= before_seconds * 1000
            or (
                last[record.key] is record
                and (record.value is not None or record.timestamp >= tombstones_before_seconds * 1000)
            )
        ]

    def delete_before(self, offset: int) -> None:
        self.start = max(self.start, offset)
        del self.records[: bisect_left(self.records, offset, key=_offset)]


class MemoryLog:
    def __init__(self, fleet: str, partitions: int, clock: Callable[[], float]) -> None:
        self.topics = {topic: [Partition() for _ in range(partitions)] for topic in Topic}
        del self.topics[Topic.HISTORY][1:]
        self.info = LogInfo(
            f"events@{uuid4().hex} decisions@{uuid4().hex}",
            f"subsched.{fleet}.events",
            TOMBSTONE_RETENTION_SECONDS,
            MAX_RECORD_BYTES,
            MAX_RECORD_BYTES,
        )
        self.epoch = 0
        self.consumed: Offsets = {}
        self.mark = ""
        self.conditions = Conditions()
        self._clock = clock
        self._history_bytes = 0

    async def prepare(self) -> LogInfo:
        return self.info

    async def describe(self) -> LogInfo:
        return self.info

    async def identity(self) -> str:
        return self.info.identity

    def make_anew(self, topic: Topic, partitions: int = 1) -> None:
        """As if it had been deleted and created."""
        self.topics[topic] = [Partition() for _ in range(partitions)]
        parts = (f"{topic}@{uuid4().hex}" if part.startswith(topic) else part for part in self.info.identity.split())
        self.info = replace(self.info, identity=" ".join(parts))
        if topic is Topic.EVENTS:
            self.consumed, self.mark = {}, ""
        self.conditions.notify()

    async def start_offsets(self, topic: Topic) -> Offsets:
        return {number: partition.start for number, partition in enumerate(self.topics[topic])}

    async def end_offsets(self, topic: Topic) -> Offsets:
        return {number: partition.end for number, partition in enumerate(self.topics[topic])}

    async def committed(self) -> Committed:
        return Committed(dict(self.consumed), self.mark)

    async def committed_offsets(self) -> Offsets:
        return dict(self.consumed)

    async def history_offsets(self) -> tuple[int, int]:
        [partition] = self.topics[Topic.HISTORY]
        return partition.start, partition.end

    async def read_history(self, start: int, end: int) -> Sequence[StoredRecord]:
        await checkpoint()
        [partition] = self.topics[Topic.HISTORY]
        if start < partition.start:
            raise OffsetOutOfRange(f"offset {start} is no longer in the history")
        records = partition.records
        return records[bisect_left(records, start, key=_offset) : bisect_left(records, end, key=_offset)]

    @asynccontextmanager
    async def reader(self, topic: Topic, offsets: Offsets) -> AsyncIterator["MemoryReader"]:
        yield MemoryReader(self, topic, dict(offsets))

    @asynccontextmanager
    async def writer(self) -> AsyncIterator["MemoryWriter"]:
        self.epoch += 1
        yield MemoryWriter(self, self.epoch)

    @asynccontextmanager
    async def producer(self) -> AsyncIterator["MemoryLog"]:
        yield self

    async def send(self, events: Sequence[Message]) -> Offsets:
        await checkpoint()
        return self.append(Topic.EVENTS, events)

    def append(self, topic: Topic, messages: Iterable[Message | Mend], *, marker: bool = False) -> Offsets:
        partitions, now = self.topics[topic], self._clock()
        written: Offsets = {}
        for message in messages:
            number, timestamp = crc32(message.key or b"") % len(partitions), int(now * 1000)
            if isinstance(message, Mend):
                number = number if message.partition is None else message.partition
                timestamp = timestamp if message.timestamp is None else message.timestamp
            partition = partitions[number]
            partition.records.append(StoredRecord(partition.end, timestamp, message.key, message.value))
            written[number] = partition.end = partition.end + 1
            if topic is Topic.HISTORY:
                self._history_bytes += _size(partition.records[-1])
        for number in written:
            partitions[number].end += marker
            self._clean(topic, partitions[number], now)
        self.conditions.notify()
        return written

    def _clean(self, topic: Topic, partition: Partition, now: float) -> None:
        if topic is Topic.HISTORY:
            self._trim_history(partition)
            return
        if len(partition.records) < partition.clean_at_records:
            return
        if topic is Topic.DEAD_LETTERS:
            partition.delete_before(partition.end - MAX_DEAD_LETTERS)
        else:
            partition.compact(now - COMPACTION_LAG_SECONDS, now - self.info.tombstone_retention_seconds)
        partition.clean_at_records = max(MIN_CLEAN_RECORDS, 2 * len(partition.records))

    def _trim_history(self, partition: Partition) -> None:
        """A quarter at a time, so that the list is seldom moved."""
        if self._history_bytes > MAX_HISTORY_BYTES:
            for record in partition.records:
                self._history_bytes -= _size(record)
                if self._history_bytes <= MAX_HISTORY_BYTES * 3 // 4:
                    break
            partition.delete_before(record.offset + 1)


def _size(record: StoredRecord) -> int:
    return len(record.key or b"") + len(record.value or b"") + RECORD_OVERHEAD_BYTES


class MemoryReader:
    def __init__(self, log: MemoryLog, topic: Topic, offsets: Offsets) -> None:
        self._log = log
        self._topic = topic
        self._offsets = offsets

    @property
    def _partitions(self) -> list[Partition]:
        return self._log.topics[self._topic]

    async def read(self, max_records: int, wait_seconds: float) -> list[Fetched]:
        await checkpoint()
        await self._log.conditions.until(self._unread_partitions, wait_seconds)
        fetched = []
        for number in self._unread_partitions():
            partition, offset = self._partitions[number], self._offsets[number]
            if not partition.start <= offset <= partition.end:
                raise OffsetOutOfRange(f"offset {offset} is not in partition {number}")
            first = bisect_left(partition.records, offset, key=_offset)
            records = partition.records[first : first + max_records]
            max_records -= len(records)
            del self._offsets[number]  # to the back, so that a busy partition starves no other
            self._offsets[number] = partition.end if max_records else records[-1].offset + 1
            fetched.append(Fetched(number, records, self._offsets[number]))
            if not max_records:
                break
        return fetched

    def _unread_partitions(self) -> list[int]:
        ends = {number: partition.end for number, partition in enumerate(self._partitions)}
        return [number for number, offset in self._offsets.items() if offset != ends.get(number, offset)]


class MemoryWriter:
    def __init__(self, log: MemoryLog, epoch: int) -> None:
        self._log = log
        self._epoch = epoch
        self._decisions = log.topics[Topic.DECISIONS]
        self._events = log.topics[Topic.EVENTS]
        self.max_event_bytes = 2 * MAX_RECORD_BYTES
        self.history = HistoryTail(log.topics[Topic.HISTORY][0].end, MAX_RECORD_BYTES)

    async def commit(
        self,
        decisions: Sequence[tuple[str, bytes | None]],
        dead_letters: Sequence[Message],
        consumed: Offsets | None,
        history: Sequence[Message] = (),
        mark: str = "",
    ) -> Offsets:
        await self._begin()
        if decisions and self._decisions is not self._log.topics[Topic.DECISIONS]:
            raise LogError("the decisions topic was made anew")
        if consumed:
            self._log.consumed.update(consumed)
            self._log.mark = mark
        self._log.append(Topic.DEAD_LETTERS, dead_letters, marker=True)
        if history:
            self.history.next_offset = self._log.append(Topic.HISTORY, history, marker=True)[0] + 1
        return self._log.append(
            Topic.DECISIONS, (Message(key.encode(), value) for key, value in decisions), marker=True
        )

    async def mend(self, mends: Sequence[Mend], read: Offsets, counts: Callable[[Record], bool]) -> bool:
        await self._begin()
        if self._events is not self._log.topics[Topic.EVENTS]:
            raise LogError("the events topic was made anew")
        keys = {mend.key for mend in mends}
        for number, partition in enumerate(self._events):
            unread = partition.records[bisect_left(partition.records, read.get(number, 0), key=_offset) :]
            if any(record.key in keys and counts(record) for record in unread):
                return False
        self._log.append(Topic.EVENTS, mends, marker=True)
        return True

    async def _begin(self) -> None:
        await checkpoint()
        if self._epoch != self._log.epoch:
            raise Fenced("a newer writer has taken the fleet")
