"""Writing: the leader's transactions, and the clients' events. Both fill batches directly, which is far cheaper
than a `send` for each record."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import anyio
import anyio.lowlevel
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.partitioner import DefaultPartitioner

from subsched.runtime.kafka.cluster import Cluster
from subsched.runtime.kafka.topics import MIB, TopicState
from subsched.runtime.kafka.workarounds import dismiss
from subsched.runtime.ports import LogError, Message, Offsets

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
    cluster: Cluster, events: str, decisions: TopicState, dead_letters: TopicState, offsets_group: str
) -> AsyncIterator["KafkaWriter"]:
    # Named for the topic that it guards, so that whoever writes there is fenced, whatever their other settings.
    producer = _make_producer(cluster, (decisions, dead_letters), transactional_id=decisions.name)
    async with cluster.started(producer, f"become the writer of {decisions.name}", STEP_SECONDS):
        yield KafkaWriter(cluster, producer, events, decisions, dead_letters, offsets_group)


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
        offsets_group: str,
    ) -> None:
        self._cluster = cluster
        self._producer = producer
        self._events = events
        self._decisions = decisions
        self._dead_letters = dead_letters
        self._offsets_group = offsets_group

    async def commit(
        self, decisions: Sequence[tuple[str, bytes | None]], dead_letters: Sequence[Message], consumed: Offsets | None
    ) -> Offsets:
        producer = self._producer
        with self._cluster.deadline(f"commit to {self._decisions.name}", STEP_SECONDS) as scope:
            await producer.begin_transaction()
            # Every batch is acknowledged before the commit, which would succeed even if one had been refused.
            records = ((key.encode(), value) for key, value in decisions)
            ends = await _append(producer, self._decisions, records, scope)
            await _append(producer, self._dead_letters, _fields(dead_letters), scope)
            if consumed:
                offsets = {TopicPartition(self._events, partition): offset for partition, offset in consumed.items()}
                await producer.send_offsets_to_transaction(offsets, self._offsets_group)
            await producer.commit_transaction()
        return ends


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
        with self._cluster.deadline(f"write to {topic.name}", STEP_SECONDS) as scope:
            return await _append(self._producer, topic, _fields(events), scope)


def _fields(messages: Iterable[Message]) -> Iterable[_Fields]:
    return ((message.key, message.value) for message in messages)


async def _append(producer: Any, topic: TopicState, records: Iterable[_Fields], scope: anyio.CancelScope) -> Offsets:
    """Send the records and await their acknowledgement. Progress moves the scope's deadline."""
    partitions = list(topic.leader_by_partition)
    several = len(partitions) > 1
    now_ms = int(time.time() * 1000)
    filling: dict[int, Any] = {}
    sent: list[tuple[int, int, asyncio.Future[Any]]] = []

    async def send(partition: int, batch: Any) -> None:
        acknowledged = await producer.send_batch(batch, topic.name, partition=partition)
        sent.append((partition, batch.record_count(), acknowledged))
        scope.deadline = anyio.current_time() + STEP_SECONDS

    try:
        for count, (key, value) in enumerate(records, 1):
            partition = _partition_of(key, partitions, partitions) if several else 0
            batch = filling.get(partition)
            while batch is None or batch.append(timestamp=now_ms, key=key, value=value) is None:
                if batch is not None:
                    await send(partition, batch)
                batch = filling[partition] = producer.create_batch()  # takes its first record whatever the size
            if count % RECORDS_BETWEEN_YIELDS == 0:
                await anyio.lowlevel.checkpoint()
        for partition, batch in filling.items():
            await send(partition, batch)
        return {partition: (await acknowledged).offset + size for partition, size, acknowledged in sent}
    finally:
        for _, _, acknowledged in sent:
            dismiss(acknowledged)
