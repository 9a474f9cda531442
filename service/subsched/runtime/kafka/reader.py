"""Reading committed records from given offsets."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
import anyio.lowlevel
from aiokafka import AIOKafkaConsumer, TopicPartition

from subsched.runtime.kafka.batches import Expansion
from subsched.runtime.kafka.cluster import QUERY_SECONDS, Cluster
from subsched.runtime.kafka.topics import MIB
from subsched.runtime.kafka.workarounds import own_parser
from subsched.runtime.ports import Fetched, Offsets

# `getmany` does not return when a position only passed markers, so it is called in slices.
SLICE_SECONDS = 0.05
# A partition with a backlog can be held up this long by a fetch that waits on idle ones.
FETCH_WAIT_MS = 100


@asynccontextmanager
async def open_reader(cluster: Cluster, topic: str, offsets: Offsets) -> AsyncIterator["KafkaReader"]:
    expansion = Expansion()
    consumer = cluster.make(
        AIOKafkaConsumer,
        isolation_level="read_committed",
        auto_offset_reset="none",
        enable_auto_commit=False,
        request_timeout_ms=QUERY_SECONDS * 1000,
        fetch_max_wait_ms=FETCH_WAIT_MS,
        max_partition_fetch_bytes=4 * MIB,
        fetch_max_bytes=16 * MIB,
        **own_parser(expansion),
    )
    async with cluster.started(consumer, f"read {topic}"):
        yield KafkaReader(cluster, consumer, expansion, topic, offsets)


class KafkaReader:
    def __init__(self, cluster: Cluster, consumer: Any, expansion: Expansion, topic: str, offsets: Offsets) -> None:
        self._cluster = cluster
        self._consumer = consumer
        self._expansion = expansion
        self._doing = f"read {topic}"
        self._reported = {TopicPartition(topic, partition): offset for partition, offset in offsets.items()}
        consumer.assign(list(self._reported))
        for partition, offset in self._reported.items():
            consumer.seek(partition, offset)

    async def read(self, max_records: int, wait_seconds: float) -> list[Fetched]:
        await anyio.lowlevel.checkpoint()  # `getmany` never yields while it has records
        give_up = anyio.current_time() + wait_seconds
        with self._cluster.deadline(self._doing, wait_seconds + QUERY_SECONDS):
            while True:
                left = max(0, give_up - anyio.current_time())
                fetched = await self._poll(max_records, min(left, SLICE_SECONDS))
                if fetched or left <= SLICE_SECONDS:
                    return fetched

    async def _poll(self, max_records: int, wait_seconds: float) -> list[Fetched]:
        self._expansion.total_bytes = 0
        records = await self._consumer.getmany(timeout_ms=wait_seconds * 1000, max_records=max_records)
        fetched = []
        for partition, reported in self._reported.items():
            position = await self._consumer.position(partition)  # known since `seek`, so this never waits
            if position != reported:
                self._reported[partition] = position
                fetched.append(Fetched(partition.partition, records.get(partition, ()), position))
        return fetched
