"""The client's transport over Kafka. It needs no running scheduler, except to wait for one."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import anyio
import msgspec

from subsched.client.clusters import ClusterEvents, ClusterState
from subsched.client.transport import ClientError
from subsched.model.dead_letter import DeadLetter
from subsched.model.decision import DECISION_FORMAT, Decision, decode_decision
from subsched.model.errors import InvalidInput
from subsched.model.history import HistoryPage, HistoryQuery
from subsched.model.objects import Event
from subsched.runtime.dead_letters import read_dead_letter
from subsched.runtime.history.lookup import look_up
from subsched.runtime.kafka import KafkaLog, connect_kafka
from subsched.runtime.ports import Log, LogError, Message, Offsets, Producer, Reader, Record, Topic, covers
from subsched.runtime.settings import KafkaSettings

RECORDS_PER_READ = 5000
READ_WAIT_SECONDS = 1.0
POLL_SECONDS = 0.05


@dataclass
class Unsettled:
    """What was sent since the last wait that ended, and where the topics ended before that."""

    events_before: Offsets
    dead_letters_before: Offsets
    sent: Offsets = field(default_factory=dict)

    def holds(self, partition: int, offset: int) -> bool:
        return self.events_before.get(partition, 0) <= offset < self.sent.get(partition, 0)


class KafkaTransport:
    def __init__(self, log: KafkaLog, resources: AsyncExitStack) -> None:
        self._log = log
        self._resources = resources
        self._producer: Producer | None = None
        self._unsettled: Unsettled | None = None
        self._sending = anyio.Lock()  # calls from several tasks keep their order

    @classmethod
    @asynccontextmanager
    async def open(cls, address: str, fleet: str) -> AsyncIterator[Self]:
        with _as_client_error():
            async with connect_kafka(KafkaSettings.load(address)) as broker, AsyncExitStack() as resources:
                yield cls(broker.log(fleet), resources)

    async def send(self, events: Sequence[Event]) -> None:
        async with self._sending:
            with _as_client_error():
                if self._producer is None:  # only now, so that a client that only reads creates no topic
                    await self._log.prepare()
                    self._producer = await self._resources.enter_async_context(self._log.producer())
                if self._unsettled is None:
                    ends = [await self._log.end_offsets(topic) for topic in (Topic.EVENTS, Topic.DEAD_LETTERS)]
                    self._unsettled = Unsettled(ends[0], ends[1])
                try:
                    self._unsettled.sent |= await self._producer.send([_message(event) for event in events])
                except BaseException:
                    self._producer = None  # what it still holds may or may not arrive, and its sequence is broken
                    await self._resources.aclose()
                    raise

    async def settle(self, keys: Collection[str]) -> None:
        """The scheduler commits an event's offset with the decisions that it led to, or alone if it led to none."""
        if (unsettled := self._unsettled) is None:
            return
        sent = dict(unsettled.sent)
        with _as_client_error():
            await _until_reached(self._log.committed_offsets, sent)
            # The transaction's markers reach its partitions one by one, and the offsets' may have been the first.
            for topic in (Topic.DECISIONS, Topic.DEAD_LETTERS):
                await _until_reached(partial(self._log.end_offsets, topic), await self._log.written_offsets(topic))
            letters, _ = await read_dead_letters(self._log, unsettled.dead_letters_before)
        if self._unsettled is unsettled and unsettled.sent == sent and not self._sending.locked():
            self._unsettled = None
        for letter in letters:
            key = (letter.key or b"").decode(errors="replace")
            if key in keys and unsettled.holds(letter.partition, letter.offset):
                raise InvalidInput(f"the scheduler refused {key}: {letter.cause}")

    async def latest(self, keys: Collection[str]) -> dict[str, Decision]:
        if not keys:
            return {}
        with _as_client_error():
            return await self._last_decisions({key.encode() for key in keys})

    async def history(self, query: HistoryQuery, limit: int, after: int | None) -> HistoryPage:
        with _as_client_error():
            return await look_up(self._log, query, limit, after)

    async def clusters(self) -> list[ClusterState]:
        events = ClusterEvents()
        with _as_client_error():
            async for _, records in read_range(self._log, Topic.EVENTS):
                for record in records:
                    events.read(record)
        return events.clusters()

    @asynccontextmanager
    async def follow(self) -> AsyncIterator[tuple[dict[str, Decision], AsyncIterator[Decision]]]:
        with _as_client_error():
            end = await self._log.end_offsets(Topic.DECISIONS)
            current = await self._last_decisions(None, end)
            async with self._log.reader(Topic.DECISIONS, end) as reader, aclosing(_decisions_from(reader)) as later:
                yield current, later

    async def _last_decisions(self, keys: Collection[bytes] | None, end: Offsets | None = None) -> dict[str, Decision]:
        last: dict[bytes | None, bytes | None] = {}
        async for _, records in read_range(self._log, Topic.DECISIONS, end=end):
            last.update((record.key, record.value) for record in records if keys is None or record.key in keys)
        decisions = (_decoded(value) for value in last.values() if value is not None)
        return {decision.key: decision for decision in decisions if decision.phase != "Deleted"}


async def read_range(
    log: Log, topic: Topic, *, start: Offsets | None = None, end: Offsets | None = None
) -> AsyncGenerator[tuple[int, list[Record]], None]:
    """The records that are still kept between these offsets (by default all), in batches with their partition."""
    end = end or await log.end_offsets(topic)
    first = await log.start_offsets(topic)
    positions = {partition: max(first[partition], (start or first).get(partition, 0)) for partition in end}
    positions = {partition: position for partition, position in positions.items() if position < end[partition]}
    if not positions:
        return
    async with log.reader(topic, dict(positions)) as reader:
        while any(position < end[partition] for partition, position in positions.items()):
            batches = await reader.read(RECORDS_PER_READ, READ_WAIT_SECONDS)
            if not batches:
                await log.end_offsets(topic)  # raises in an outage, which a reader takes for an idle topic
            for batch in batches:
                positions[batch.partition] = batch.next_offset
                yield batch.partition, [record for record in batch.records if record.offset < end[batch.partition]]


async def read_dead_letters(log: Log, start: Offsets | None = None) -> tuple[list[DeadLetter], list[InvalidInput]]:
    """The letters, and a fault for each other record that someone has put in their topic."""
    letters, faults = [], []
    async for _, records in read_range(log, Topic.DEAD_LETTERS, start=start):
        for record in records:
            try:
                letters.append(read_dead_letter(record))
            except InvalidInput as fault:
                faults.append(fault)
    return letters, faults


async def _decisions_from(reader: Reader) -> AsyncGenerator[Decision, None]:
    deleted: set[bytes | None] = set()  # keys whose tombstone is still to come
    with _as_client_error():
        while True:
            for batch in await reader.read(RECORDS_PER_READ, READ_WAIT_SECONDS):
                for record in batch.records:
                    if record.value is not None:
                        decision = _decoded(record.value)
                        (deleted.add if decision.phase == "Deleted" else deleted.discard)(record.key)
                        yield decision
                    elif record.key in deleted:
                        deleted.remove(record.key)
                    else:
                        yield _deleted(record)


def _deleted(tombstone: Record) -> Decision:
    """In place of a Deleted decision that compaction removed before this reader came to it."""
    kind, _, subscription = (tombstone.key or b"").decode(errors="replace").partition("/")
    return Decision(
        format=DECISION_FORMAT,
        kind=kind,
        subscription=subscription,
        uid=None,
        observed_generation=None,
        revision=0,
        time=tombstone.timestamp / 1000,
        phase="Deleted",
        reason="Deleted",
        message="",
        binding_clusters=[],
        replicas={},
        requests={},
    )


def _decoded(value: bytes) -> Decision:
    try:
        return decode_decision(value)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ClientError(f"the decisions topic holds a record that is not a decision: {error}") from None


def _message(event: Event) -> Message:
    """A delete is a tombstone, which compaction clears away, unless it has a uid to carry."""
    return Message(event.key.encode(), None if event.object is None and event.uid is None else event.source)


async def _until_reached(read_positions: Callable[[], Awaitable[Offsets]], targets: Offsets) -> None:
    while not covers(await read_positions(), targets):
        await anyio.sleep(POLL_SECONDS)


@contextmanager
def _as_client_error() -> Iterator[None]:
    try:
        yield
    except LogError as error:
        raise ClientError(str(error)) from error
