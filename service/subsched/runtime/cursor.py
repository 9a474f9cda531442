"""A position in one topic, and the task that moves it."""

from collections.abc import Iterator
from typing import NoReturn, Protocol

import anyio
from anyio.lowlevel import checkpoint

from subsched.runtime.context import SLICE_SECONDS, FleetContext
from subsched.runtime.ports import Fetched, LogError, OffsetOutOfRange, Offsets, Reader, Record, Topic, covers

MAX_READ_RECORDS = 2000
READ_WAIT_SECONDS = 5.0
REOPEN_SECONDS = 1.0
MAX_EMPTY_READS = 3  # in a row, while the topic has more; together longer than any one fetch may take
# However soon tombstones are removed, a reader gets this long to catch up; else a rebuild might never end.
MIN_CATCH_UP_SECONDS = 600.0


class StateOutdated(LogError):
    """What was read so far cannot be brought up to date by reading on."""


class Consumer(Protocol):
    def has_room(self) -> bool: ...

    def consume(self, partition: int, records: Iterator[Record]) -> None:
        """Take all of these records. The cursor has passed them when the iterator ends."""


class Cursor:
    def __init__(
        self, context: FleetContext, topic: Topic, offsets: Offsets, current_at: float, retention_seconds: float
    ) -> None:
        self.offsets = offsets
        self.current_at = current_at  # every record that was written before this time has been read
        self.probed_at = current_at  # no partition that was there at this time is missing from `offsets`
        self._context = context
        self._topic = topic
        self._max_behind_seconds = max(retention_seconds, MIN_CATCH_UP_SECONDS)
        self._ends: Offsets = {}
        self._milestone: tuple[Offsets, float] | None = None  # ends that are yet to be reached, and their time
        self._reading = anyio.CancelScope()

    @property
    def lag(self) -> int:
        return sum(max(0, end - self.offsets[partition]) for partition, end in self._ends.items())

    async def find_ends(self) -> Offsets:
        asked_at = self._context.clock()
        self._ends = ends = await self._context.log.end_offsets(self._topic)
        for partition in ends.keys() - self.offsets.keys():
            self.offsets[partition] = 0
            self._reading.cancel()
        self.probed_at = asked_at
        self._milestone = self._milestone or (ends, asked_at)
        self._note_progress()
        return ends

    async def follow(self, consumer: Consumer) -> None:
        """Feed the consumer for ever, through outages and new partitions."""
        while True:
            try:
                with anyio.CancelScope() as self._reading:
                    async with self._context.log.reader(self._topic, dict(self.offsets)) as reader:
                        await self._read(reader, consumer)
            except (OffsetOutOfRange, StateOutdated):
                raise
            except LogError as error:
                self._context.logger.warning("cannot read", topic=self._topic.value, cause=str(error))
                await anyio.sleep(REOPEN_SECONDS)

    async def _read(self, reader: Reader, consumer: Consumer) -> NoReturn:
        """A client whose brokers have all gone retries in silence, and only a new one finds the others."""
        empty_reads = 0
        while empty_reads < MAX_EMPTY_READS:
            is_behind = self.lag > 0
            batch = await reader.read(MAX_READ_RECORDS, READ_WAIT_SECONDS)
            empty_reads = empty_reads + 1 if is_behind and not batch else 0
            for fetched in batch:
                await self._feed(consumer, fetched)
        raise LogError(f"no record has come for {MAX_EMPTY_READS * READ_WAIT_SECONDS:g} s, though the topic has more")

    async def _feed(self, consumer: Consumer, fetched: Fetched) -> None:
        unread = iter(fetched.records)
        while self.offsets[fetched.partition] < fetched.next_offset:
            await self._context.conditions.until(consumer.has_room)
            if self._context.clock() - self.current_at > self._max_behind_seconds:
                raise StateOutdated(f"the {self._topic} topic was unread for longer than it keeps tombstones")
            consumer.consume(fetched.partition, self._slice(fetched, unread))
            self._note_progress()
            self._context.conditions.notify()
            await checkpoint()

    def _slice(self, fetched: Fetched, unread: Iterator[Record]) -> Iterator[Record]:
        clock = self._context.clock
        deadline = clock() + SLICE_SECONDS
        for record in unread:
            yield record
            if clock() > deadline:
                self.offsets[fetched.partition] = record.offset + 1
                return
        self.offsets[fetched.partition] = fetched.next_offset

    def _note_progress(self) -> None:
        if self._milestone and covers(self.offsets, self._milestone[0]):
            self.current_at, self._milestone = self._milestone[1], None
