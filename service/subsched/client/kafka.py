"""The client's transport over Kafka. It needs no running scheduler, except to wait for one."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import anyio
import msgspec

from subsched.client.beside import ServiceBeside
from subsched.client.clusters import ClusterEvents, ClusterState, LastEvents
from subsched.client.transport import ClientError, Followed, OnProgress, Remark, log_remark, no_progress
from subsched.model.dead_letter import DeadLetter
from subsched.model.decision import DECISION_FORMAT, Decision, decode_decision
from subsched.model.errors import InvalidInput
from subsched.model.history import HistoryPage, HistoryQuery
from subsched.model.objects import Event, Rebalance
from subsched.runtime.dead_letters import read_dead_letter
from subsched.runtime.history.lookup import look_up
from subsched.runtime.kafka import KafkaBroker, connect_kafka
from subsched.runtime.kafka.broker import FLEET_TOPICS
from subsched.runtime.ports import (
    Log,
    LogError,
    Message,
    Offsets,
    Producer,
    Reader,
    Record,
    Topic,
    UnreadableBatch,
    covers,
)
from subsched.runtime.settings import KafkaSettings

RECORDS_PER_READ = 5000
READ_WAIT_SECONDS = 1.0
POLL_SECONDS = 0.05
FIRST_LOOK_OFFSETS = 256  # of each partition
LOOK_GROWTH = 16  # each look opens a reader, so there must be few
NO_DECISION = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

ByKey = dict[bytes | None, Decision | None]  # None: a tombstone


@dataclass
class Unsettled:
    """What was sent since the last wait that ended, and where the topics ended before that."""

    events_before: Offsets
    dead_letters_before: Offsets
    sent: Offsets = field(default_factory=dict)

    def holds(self, partition: int, offset: int) -> bool:
        return self.events_before.get(partition, 0) <= offset < self.sent.get(partition, 0)


class KafkaTransport:
    def __init__(self, broker: KafkaBroker, fleet: str, resources: AsyncExitStack, on_remark: Remark) -> None:
        self._broker = broker
        self._fleet = fleet
        self._log = broker.log(fleet)
        self._on_remark = on_remark
        self.on_progress: OnProgress = no_progress
        self.service: ServiceBeside | None = None
        self._resources = resources
        self._producer: Producer | None = None
        self._unsettled: Unsettled | None = None
        self._sending = anyio.Lock()  # calls from several tasks keep their order

    @classmethod
    @asynccontextmanager
    async def open(cls, address: str, fleet: str, on_remark: Remark = log_remark) -> AsyncIterator[Self]:
        with _as_client_error():
            async with connect_kafka(KafkaSettings.load(address)) as broker, AsyncExitStack() as resources:
                yield cls(broker, fleet, resources, on_remark)

    async def send(self, events: Sequence[Event]) -> None:
        async with self._sending:
            with _as_client_error():
                if self._producer is None:  # only now, so that a client that only reads creates no topic
                    if not await self._prepare_for(events):
                        return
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

    async def _prepare_for(self, events: Sequence[Event]) -> bool:
        """Only an object to keep brings a fleet into being. False where there is nothing to send."""
        missing = await self._broker.missing_topics(self._fleet)
        if len(missing) == len(FLEET_TOPICS):
            if all(event.object is None for event in events):
                self._on_remark(f"warning: nothing to delete, since {self._broker.absence(self._fleet)}")
                return False
            if all(isinstance(event.object, Rebalance) for event in events):
                raise ClientError(self._broker.absence(self._fleet))
        await self._log.prepare()
        if missing:
            what = "the new fleet" if len(missing) == len(FLEET_TOPICS) else "missing topics of the fleet"
            self._on_remark(f"Created {what} {self._fleet}: {', '.join(missing)}")
        return True

    @asynccontextmanager
    async def _reading(self) -> AsyncIterator[None]:
        with _as_client_error():
            async with self._broker.naming_absence(self._fleet):
                yield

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
        async with self._reading():
            return await self._look_back(keys, await self._log.end_offsets(Topic.DECISIONS))

    async def history(self, query: HistoryQuery, limit: int, after: int | None) -> HistoryPage:
        async with self._reading():
            return await look_up(self._log, query, limit, after)

    async def clusters(self) -> list[ClusterState]:
        await self._read_events(events := ClusterEvents())
        return events.clusters()

    async def namesakes(self, kind: str, names: Collection[str]) -> Collection[str]:
        await self._read_events(events := LastEvents([kind], names))
        return events.by_key

    async def _read_events(self, events: LastEvents) -> None:
        async with self._reading():
            async for _, records in read_range(self._log, Topic.EVENTS, on_progress=self.on_progress):
                for record in records:
                    events.read(record)

    def follow(self) -> AbstractAsyncContextManager[Followed]:
        return self._follow(None)

    def follow_keys(self, keys: Collection[str]) -> AbstractAsyncContextManager[Followed]:
        return self._follow(keys)

    @asynccontextmanager
    async def _follow(self, keys: Collection[str] | None) -> AsyncIterator[Followed]:
        async with self._reading():
            end = await self._log.end_offsets(Topic.DECISIONS)
            if keys is None:
                current = _in_force(await self._last_decisions(None, None, end))
            else:
                current = await self._look_back(keys, end)
            async with self._log.reader(Topic.DECISIONS, end) as reader, aclosing(self._later(reader)) as later:
                yield current, later

    async def _look_back(self, keys: Collection[str], end: Offsets) -> dict[str, Decision]:
        """From the end, in growing steps, until each key is found. So what was just decided costs little to find."""
        missing, found = {key.encode() for key in keys}, dict[str, Decision]()
        first, service = await self._log.start_offsets(Topic.DECISIONS), self.service
        span = FIRST_LOOK_OFFSETS + 2 * len(keys) // len(end)
        while missing and not covers(first, end):
            start = {partition: max(first[partition], offset - span) for partition, offset in end.items()}
            last = await self._last_decisions(missing, start, end)
            found |= _in_force(last)
            missing.difference_update(last)
            end, span = start, span * LOOK_GROWTH
            if service and missing and not covers(first, end):
                if (older := await service.latest([key.decode() for key in missing])) is not None:
                    return found | older
                service = None
        return found

    async def _last_decisions(self, keys: Collection[bytes] | None, start: Offsets | None, end: Offsets) -> ByKey:
        read = partial(read_range, self._log, Topic.DECISIONS, start=start, end=end, on_progress=self.on_progress)
        last: dict[bytes | None, Record] = {}
        async for _, records in read():
            for record in records:
                if type(record) is UnreadableBatch:
                    self._on_remark(f"warning: {record.cause}")
                elif keys is None or record.key in keys:
                    last[record.key] = record
        decisions: ByKey = {}
        for key, record in last.items():
            if record.value is None:
                decisions[key] = None
            elif decision := self._decoded(record):
                decisions[key] = decision
        if hidden := {key for key in last.keys() - decisions.keys() if key}:
            async for _, records in read():  # for the last good ones
                for record in (record for record in records if record.key in hidden):
                    with suppress(*NO_DECISION):
                        decisions[record.key] = None if record.value is None else decode_decision(record.value)
        return decisions

    async def _later(self, reader: Reader) -> AsyncGenerator[Decision, None]:
        deleted: set[bytes | None] = set()  # keys whose tombstone is still to come
        with _as_client_error():
            while True:
                for batch in await reader.read(RECORDS_PER_READ, READ_WAIT_SECONDS):
                    for record in batch.records:
                        if record.value is not None:
                            if decision := self._decoded(record):
                                (deleted.add if decision.phase == "Deleted" else deleted.discard)(record.key)
                                yield decision
                        elif record.key in deleted:
                            deleted.remove(record.key)
                        else:
                            yield _deleted(record)

    def _decoded(self, record: Record) -> Decision | None:
        """Like the scheduler, a client goes on past a record that is no decision."""
        try:
            return decode_decision(record.value or b"")
        except NO_DECISION as error:
            cause = f"the record at offset {record.offset} is not a decision: {error}"
            self._on_remark(f"warning: {record.cause if type(record) is UnreadableBatch else cause}")
            return None


async def read_range(
    log: Log,
    topic: Topic,
    *,
    start: Offsets | None = None,
    end: Offsets | None = None,
    on_progress: OnProgress = no_progress,
) -> AsyncGenerator[tuple[int, list[Record]], None]:
    """The records that are still kept between these offsets (by default all), in batches with their partition."""
    end = end or await log.end_offsets(topic)
    first = await log.start_offsets(topic)
    positions = {partition: max(first[partition], (start or first).get(partition, 0)) for partition in end}
    positions = {partition: position for partition, position in positions.items() if position < end[partition]}
    if not positions:
        return

    def left() -> int:
        return sum(max(0, end[partition] - position) for partition, position in positions.items())

    total = left()
    async with log.reader(topic, dict(positions)) as reader:
        while left():
            on_progress(topic.value, total - left(), total)
            batches = await reader.read(RECORDS_PER_READ, READ_WAIT_SECONDS)
            if not batches:
                await log.end_offsets(topic)  # raises in an outage, which a reader takes for an idle topic
            for batch in batches:
                positions[batch.partition] = batch.next_offset
                yield batch.partition, [record for record in batch.records if record.offset < end[batch.partition]]
    on_progress(topic.value, total, total)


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


def _in_force(decisions: ByKey) -> dict[str, Decision]:
    return {decision.key: decision for decision in decisions.values() if decision and decision.phase != "Deleted"}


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
