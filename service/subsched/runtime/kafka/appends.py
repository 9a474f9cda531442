"""Sending records by filling batches directly, which is far cheaper than a `send` for each."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any

import anyio
import anyio.lowlevel
from aiokafka import AIOKafkaProducer
from aiokafka.partitioner import DefaultPartitioner

from subsched.runtime.kafka.cluster import Cluster
from subsched.runtime.kafka.topics import MIB, TopicState
from subsched.runtime.kafka.workarounds import dismiss
from subsched.runtime.ports import Mend, Message, Offsets

STEP_SECONDS = 15  # a write fails when no batch moves for this long
MAX_BATCH_BYTES = MIB // 2
RECORDS_BETWEEN_YIELDS = 2000

Fields = tuple[bytes | None, bytes | None]  # key and value

_partition_of = DefaultPartitioner()  # the same as Java's


def make_producer(cluster: Cluster, topics: Iterable[TopicState], **options: object) -> Any:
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


def fields(messages: Iterable[Message]) -> Iterable[Fields]:
    return ((message.key, message.value) for message in messages)


class Appends:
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

    async def send(self, topic: TopicState, records: Iterable[Fields], *, by_key: bool = True) -> None:
        partitions = list(topic.leader_by_partition)
        several = by_key and len(partitions) > 1
        now_ms = int(time.time() * 1000)
        placed = (
            (_partition_of(key, partitions, partitions) if several else 0, now_ms, key, value) for key, value in records
        )
        await self._send_placed(topic, placed)

    async def send_mends(self, topic: TopicState, mends: Iterable[Mend]) -> None:
        partitions, now_ms = list(topic.leader_by_partition), int(time.time() * 1000)
        oldest_ms = now_ms - topic.max_age_ms / 2  # a broker would refuse an older time

        def place(mend: Mend) -> tuple[int, int, bytes | None, bytes | None]:
            partition = _partition_of(mend.key, partitions, partitions) if mend.partition is None else mend.partition
            timestamp = now_ms if mend.timestamp is None or mend.timestamp < oldest_ms else mend.timestamp
            return partition, timestamp, mend.key, mend.value

        await self._send_placed(topic, map(place, mends))

    async def ranges(self, topic: TopicState) -> list[tuple[int, range]]:
        """The partition and the offsets of each batch, in order."""
        firsts = [(sent, (await sent[-1]).offset) for sent in self._sent if sent[0] == topic.name]
        return [(partition, range(first, first + size)) for (_, partition, size, _), first in firsts]

    async def _send_placed(
        self, topic: TopicState, records: Iterable[tuple[int, int, bytes | None, bytes | None]]
    ) -> None:
        filling: dict[int, Any] = {}
        for count, (partition, timestamp, key, value) in enumerate(records, 1):
            batch = filling.get(partition)
            while batch is None or batch.append(timestamp=timestamp, key=key, value=value) is None:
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
