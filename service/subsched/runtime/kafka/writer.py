"""Writing: the leader's transactions, and the clients' events."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from typing import Any

from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import READ_UNCOMMITTED
from aiokafka.protocol.offset import OffsetResetStrategy

from subsched.runtime.kafka import ranges, topics
from subsched.runtime.kafka.appends import STEP_SECONDS, Appends, fields, make_producer
from subsched.runtime.kafka.cluster import Cluster
from subsched.runtime.kafka.topics import TopicState
from subsched.runtime.ports import HistoryTail, LogError, Mend, Message, Offsets, Record


@asynccontextmanager
async def open_writer(
    cluster: Cluster,
    events: TopicState,
    decisions: TopicState,
    dead_letters: TopicState,
    history: TopicState | None,
    offsets_group: str,
) -> AsyncIterator["KafkaWriter"]:
    # Named for the topic that it guards, so that whoever writes there is fenced, whatever their other settings.
    producer = make_producer(
        cluster, filter(None, (events, decisions, dead_letters, history)), transactional_id=decisions.name
    )
    async with cluster.started(producer, f"become the writer of {decisions.name}", STEP_SECONDS):
        yield KafkaWriter(cluster, producer, events, decisions, dead_letters, history, offsets_group)


@asynccontextmanager
async def open_producer(cluster: Cluster, events: TopicState) -> AsyncIterator["KafkaProducer"]:
    producer = make_producer(cluster, (events,))
    async with cluster.started(producer, f"write to {events.name}", STEP_SECONDS):
        yield KafkaProducer(cluster, producer, events)


class KafkaWriter:
    def __init__(
        self,
        cluster: Cluster,
        producer: Any,
        events: TopicState,
        decisions: TopicState,
        dead_letters: TopicState,
        history: TopicState | None,
        offsets_group: str,
    ) -> None:
        self.history = HistoryTail()
        self.max_event_bytes = events.max_record_bytes if events.writable else 0
        self._decided: Offsets = {}
        self._cluster = cluster
        self._producer = producer
        self._events = events
        self._decisions = decisions
        self._dead_letters = dead_letters
        self._history = history
        self._offsets_group = offsets_group

    async def commit(
        self,
        decisions: Sequence[tuple[str, bytes | None]],
        dead_letters: Sequence[Message],
        consumed: Offsets | None,
        history: Sequence[Message] = (),
        mark: str = "",
    ) -> Offsets:
        producer = self._producer
        with self._cluster.deadline(f"commit to {self._decisions.name}", STEP_SECONDS) as scope:
            await producer.begin_transaction()
            # Every batch is acknowledged before the commit, which would succeed even if one had been refused.
            with closing(Appends(producer, scope)) as appends:
                await appends.send(self._decisions, ((key.encode(), value) for key, value in decisions))
                await appends.send(self._dead_letters, fields(dead_letters))
                if self._history:
                    await appends.send(self._history, fields(history), by_key=False)
                ends = await appends.acknowledged()
                written = await appends.ranges(self._decisions)
            # A producer knows a topic by its name. Offsets that do not go on from the last may be another topic's.
            if any(offsets.start < self._decided.get(partition, offsets.stop) for partition, offsets in written):
                await self._check_same(self._decisions)
            self._decided |= ends.get(self._decisions.name, {})
            if consumed:
                offsets = {TopicPartition(self._events.name, part): (offset, mark) for part, offset in consumed.items()}
                await producer.send_offsets_to_transaction(offsets, self._offsets_group)
            await producer.commit_transaction()
        if self._history and history:
            self.history.next_offset = ends[self._history.name][0] + 1
        return ends.get(self._decisions.name, {})

    async def mend(self, mends: Sequence[Mend], read: Offsets, counts: Callable[[Record], bool]) -> bool:
        """Once its records have their offsets, nothing can come before them. So look then, and commit or abort."""
        producer = self._producer
        with self._cluster.deadline(f"write to {self._events.name}", STEP_SECONDS) as scope:
            await producer.begin_transaction()
            with closing(Appends(producer, scope)) as appends:
                await appends.send_mends(self._events, mends)
                written = await appends.ranges(self._events)
            await self._check_same(self._events)
            keys = {mend.key for mend in mends}
            if await self._is_contested(lambda record: record.key in keys and counts(record), read, written):
                await producer.abort_transaction()
                return False
            await producer.commit_transaction()
        return True

    async def _is_contested(
        self, contests: Callable[[Record], bool], read: Offsets, written: list[tuple[int, range]]
    ) -> bool:
        cluster, name = self._cluster, self._events.name
        ends = await ranges.list_offsets(cluster, name, OffsetResetStrategy.LATEST, READ_UNCOMMITTED)
        ends |= {partition: offsets.start for partition, offsets in written}  # what follows its last batch is newer
        for partition, end in ends.items():
            if (start := read.get(partition, 0)) < end:
                own = [offsets for other, offsets in written if other == partition]
                for record in await ranges.read(cluster, name, partition, start, end, READ_UNCOMMITTED):
                    if not any(record.offset in offsets for offsets in own) and contests(record):
                        return True
        return False

    async def _check_same(self, topic: TopicState) -> None:
        found = await self._cluster.query("describe topics", lambda: topics.find(self._cluster, [topic.name]))
        if topic.name not in found or found[topic.name].id != topic.id:
            raise LogError(f"the topic {topic.name} was made anew")


class KafkaProducer:
    def __init__(self, cluster: Cluster, producer: Any, topic: TopicState) -> None:
        self._cluster = cluster
        self._producer = producer
        self._topic = topic

    async def send(self, events: Sequence[Message]) -> Offsets:
        topic = self._topic
        compacted, limit = topic.compacted, topic.max_record_bytes
        # Refused here: a broker would refuse the whole batch, and then the producer's later ones.
        for event in events:
            if compacted and event.key is None:
                raise LogError(f"{topic.name} is compacted, so an event needs a key")
            if (size := len(event.key or b"") + len(event.value or b"")) > limit:
                raise LogError(f"{topic.name} takes {limit} bytes a record (max.message.bytes); an event has {size}")
        with (
            self._cluster.deadline(f"write to {topic.name}", STEP_SECONDS) as scope,
            closing(Appends(self._producer, scope)) as appends,
        ):
            await appends.send(topic, fields(events))
            return (await appends.acknowledged()).get(topic.name, {})
