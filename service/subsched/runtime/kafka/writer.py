"""Writing: the leader's transactions, and the clients' events."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from typing import Any

from aiokafka import TopicPartition

from subsched.runtime.kafka.appends import STEP_SECONDS, Appends, fields, make_producer
from subsched.runtime.kafka.cluster import Cluster
from subsched.runtime.kafka.topics import TopicState
from subsched.runtime.ports import HistoryTail, LogError, Message, Offsets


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
    producer = make_producer(cluster, filter(None, (decisions, dead_letters, history)), transactional_id=decisions.name)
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
            with closing(Appends(producer, scope)) as appends:
                await appends.send(self._decisions, ((key.encode(), value) for key, value in decisions))
                await appends.send(self._dead_letters, fields(dead_letters))
                if self._history:
                    await appends.send(self._history, fields(history), by_key=False)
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
            closing(Appends(self._producer, scope)) as appends,
        ):
            await appends.send(topic, fields(events))
            return (await appends.acknowledged()).get(topic.name, {})
