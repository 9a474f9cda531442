"""Writing: the leader's transactions, and the clients' events. Both fill batches directly, which is far cheaper
than a `send` for each record."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, closing
from typing import Any

import anyio
import anyio.lowlevel
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.partitioner import DefaultPartitioner

from subsched.runtime.kafka.cluster import Cluster
from subsched.runtime.kafka.topics import MIB, TopicState
from subsched.runtime.kafka.workarounds import dismiss
from subsched.runtime.ports import HistoryTail, LogError, Message, Offsets

STEP_SECONDS = 15  # a write fails when no batch moves for this long
MAX_BATCH_BYTES = MIB // 2
RECORDS_BETWEEN_YIELDS = 2000

_Fields = tuple[bytes | None, bytes | None]  # key and value

_partition_of = DefaultPartitioner()  # the same as Java's


def _make_producer(cluster: Cluster, topics: Iterable[TopicState], **options: object) -> Any:
    return cluster.make(
        AIOKafkaProducer,
        enable_idempotence=True,
        compression_type=cluster.settings.compression,
        max_batch_size=min(MAX_BATCH_BYTES, *(topic.max_record_bytes for topic in topics)),
        retry_backoff_ms=20,
        # Longer than our deadline, so a slow request is never sent twice. The late twin of a commit request
        # would end the next transaction half-way.
        request_timeout_ms=2 * STEP_SECONDS * 1000,
        **options,
    )


@asynccontextmanager
async def open_writer(
    cluster: Cluster,
    events: str,
    decisions: TopicState,
    dead_letters: TopicState,
    history: TopicState | None,
    offsets_group: str,
) -> AsyncIterator["KafkaWriter"]:
    # Named for the topic that it guards, so that whoever writes there is fenced, whatever their other settings.
    producer = _make_producer(
        cluster, filter(None, (decisions, dead_letters, history)), transactional_id=decisions.name
    )
    async with cluster.started(producer, f"become the writer of {decisions.name}", STEP_SECONDS):
        yield KafkaWriter(cluster, producer, events, decisions, dead_letters, history, offsets_group)


@asynccontextmanager
async def open_producer(cluster: Cluster, events: TopicState) -> AsyncIterator["KafkaProducer"]:
    producer = _make_producer(cluster, (events,))
    async with cluster.started(producer, f"write to {events.name}", STEP_SECONDS):
        yield KafkaProducer(cluster, producer, events)


class KafkaWriter:
    def __init__(
        self,
        cluster: Cluster,
        producer: Any,
        events: str,
        decisions: TopicState,
        dead_letters: TopicState,
        history: TopicState | None,
        offsets_group: str,
    ) -> None:
        self.history = HistoryTail()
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
    ) -> Offsets:
        producer = self._producer
        with self._cluster.deadline(f"commit to {self._decisions.name}", STEP_SECONDS) as scope:
            await producer.begin_transaction()
            # Every batch is acknowledged before the commit, which would succeed even if one had been refused.
            with closing(_Appends(producer, scope)) as appends:
                await appends.send(self._decisions, ((key.encode(), value) for key, value in decisions))
                await appends.send(self._dead_letters, _fields(dead_letters))
                if self._history:
                    await appends.send(self._history, _fields(history), by_key=False)
                ends = await appends.acknowledged()
            if consumed:
                offsets = {TopicPartition(self._events, partition): offset for partition, offset in consumed.items()}
                await producer.send_offsets_to_transaction(offsets, self._offsets_group)
            await producer.commit_transaction()
        if self._history and history:
            self.history.next_offset = ends[self._history.name][0] + 1
        return ends.get(self._decisions.name, {})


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
            closing(_Appends(self._producer, scope)) as appends,
        ):
            await appends.send(topic, _fields(events))
            return (await appends.acknowledged()).get(topic.name, {})


def _fields(messages: Iterable[Message]) -> Iterable[_Fields]:
    return ((message.key, message.value) for message in messages)


class _Appends:
    """Sends records, and awaits their acknowledgement apart from that, so that several topics share round trips.

    Progress moves the scope's deadline.
    """

    def __init__(self, producer: Any, scope: anyio.CancelScope) -> None:
        self._producer = producer
        self._scope = scope
        self._sent: list[tuple[str, int, int, asyncio.Future[Any]]] = []

    def close(self) -> None:
        for *_, acknowledged in self._sent:
            dismiss(acknowledged)

    async def send(self, topic: TopicState, records: Iterable[_Fields], *, by_key: bool = True) -> None:
        partitions = list(topic.leader_by_partition)
        several = by_key and len(partitions) > 1
        now_ms = int(time.time() * 1000)
        filling: dict[int, Any] = {}
        for count, (key, value) in enumerate(records, 1):
            partition = _partition_of(key, partitions, partitions) if several else 0
            batch = filling.get(partition)
            while batch is None or batch.append(timestamp=now_ms, key=key, value=value) is None:
                if batch is not None:
                    await self._send_batch(topic, partition, batch)
                batch = filling[partition] = self._producer.create_batch()  # takes its first record whatever the size
            if count % RECORDS_BETWEEN_YIELDS == 0:
                await anyio.lowlevel.checkpoint()
        for partition, batch in filling.items():
            await self._send_batch(topic, partition, batch)

    async def acknowledged(self) -> dict[str, Offsets]:
        """By topic and partition, the offset after the last record."""
        ends: dict[str, Offsets] = {}
        for topic, partition, size, acknowledged in self._sent:
            ends.setdefault(topic, {})[partition] = (await acknowledged).offset + size
        return ends

    async def _send_batch(self, topic: TopicState, partition: int, batch: Any) -> None:
        acknowledged = await self._producer.send_batch(batch, topic.name, partition=partition)
        self._sent.append((topic.name, partition, batch.record_count(), acknowledged))
        self._scope.deadline = anyio.current_time() + STEP_SECONDS
