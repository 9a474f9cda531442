"""One fleet's topics as a `ports.Log`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import anyio
import structlog
from aiokafka.consumer.fetcher import READ_COMMITTED, READ_UNCOMMITTED
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.offset import OffsetResetStrategy

from subsched.runtime.kafka import history, ranges, topics
from subsched.runtime.kafka.cluster import RETRY_SECONDS, Cluster, check
from subsched.runtime.kafka.reader import open_reader
from subsched.runtime.kafka.topics import MIB, TopicState
from subsched.runtime.kafka.writer import open_producer, open_writer
from subsched.runtime.ports import (
    Committed,
    HistoryTail,
    LogInfo,
    NoHistory,
    Offsets,
    Producer,
    Reader,
    Record,
    Topic,
    TopicMissing,
    Writer,
)

MARKER_TRIES = 10
REQUIRED = (Topic.EVENTS, Topic.DECISIONS, Topic.DEAD_LETTERS)


class KafkaLog:
    def __init__(self, cluster: Cluster, fleet: str) -> None:
        self._cluster = cluster
        self.name_by_role = cluster.settings.topics(fleet)
        self._offsets_group = f"{cluster.settings.group}.{fleet}"
        self._warned: set[tuple[str, str]] = set()

    async def prepare(self) -> LogInfo:
        role_by_name = {self.name_by_role[role]: role.value for role in REQUIRED}
        await self._cluster.query("create topics", lambda: topics.create_missing(self._cluster, role_by_name))
        states = await self._describe(*REQUIRED)
        for role, state in zip(REQUIRED, states, strict=True):
            self._warn_of_settings(role, state)
        return _summarise(*states)

    async def describe(self) -> LogInfo:
        return _summarise(*await self._describe(*REQUIRED))

    async def identity(self) -> str:
        names = [self.name_by_role[Topic.EVENTS], self.name_by_role[Topic.DECISIONS]]
        found = await self._cluster.query("describe topics", lambda: topics.find(self._cluster, names))
        for name in names:
            if name not in found:
                raise TopicMissing(f"the topic {name} does not exist")
        return identity_of(*(found[name] for name in names))

    async def start_offsets(self, topic: Topic) -> Offsets:
        return await self._list_offsets(self.name_by_role[topic], OffsetResetStrategy.EARLIEST)

    async def end_offsets(self, topic: Topic) -> Offsets:
        return await self._list_offsets(self.name_by_role[topic], OffsetResetStrategy.LATEST)

    async def written_offsets(self, topic: Topic) -> Offsets:
        """Like `end_offsets`, but including transactions that are open, or whose markers are still on their way."""
        return await self._list_offsets(self.name_by_role[topic], OffsetResetStrategy.LATEST, READ_UNCOMMITTED)

    async def committed_offsets(self) -> Offsets:
        return (await self.committed()).offsets

    async def committed(self) -> Committed:
        group, events = self._offsets_group, self.name_by_role[Topic.EVENTS]

        async def attempt() -> Committed:
            response = await self._cluster.ask_coordinator(group, OffsetFetchRequest(group, None))
            check(response.error_code, group)
            offsets, mark = {}, ""
            for partition, offset, metadata, code in dict(response.topics).get(events, ()):
                check(code, events)
                if offset >= 0:
                    offsets[partition] = offset
                    mark = metadata or "" if partition == 0 else mark
            return Committed(offsets, mark)

        return await self._cluster.query(f"read the offsets of the group {group}", attempt)

    async def history_offsets(self) -> tuple[int, int]:
        await history.check_exists(self._cluster, self.name_by_role[Topic.HISTORY])
        # A commit is acknowledged just before its marker arrives: whoever has seen a decision must find its entry.
        written = (await self.written_offsets(Topic.HISTORY))[history.PARTITION]
        for _ in range(MARKER_TRIES):
            if (end := (await self.end_offsets(Topic.HISTORY))[history.PARTITION]) >= written:
                break
            await anyio.sleep(RETRY_SECONDS)
        return (await self.start_offsets(Topic.HISTORY))[history.PARTITION], end

    async def read_history(self, start: int, end: int) -> Sequence[Record]:
        return await ranges.read(
            self._cluster, self.name_by_role[Topic.HISTORY], history.PARTITION, start, end, READ_COMMITTED
        )

    def reader(self, topic: Topic, offsets: Offsets) -> AbstractAsyncContextManager[Reader]:
        return open_reader(self._cluster, self.name_by_role[topic], offsets)

    @asynccontextmanager
    async def writer(self) -> AsyncIterator[Writer]:
        events, decisions, dead_letters = await self._describe(*REQUIRED)
        kept, problem = None, ""
        try:
            kept = await history.writable_topic(self._cluster, self.name_by_role[Topic.HISTORY])
            self._warn_of_settings(Topic.HISTORY, kept)
        except NoHistory as error:
            problem = str(error)
        async with open_writer(self._cluster, events, decisions, dead_letters, kept, self._offsets_group) as writer:
            end = (await self.written_offsets(Topic.HISTORY))[history.PARTITION] if kept else 0
            writer.history = HistoryTail(end, kept.max_record_bytes if kept else 0, problem)
            yield writer

    @asynccontextmanager
    async def producer(self) -> AsyncIterator[Producer]:
        (events,) = await self._describe(Topic.EVENTS)
        async with open_producer(self._cluster, events) as producer:
            yield producer

    def _warn_of_settings(self, role: Topic, state: TopicState) -> None:
        for setting, harm in topics.harmful_settings(role, state, len(self._cluster.client.cluster.brokers())):
            if (state.name, setting) not in self._warned:
                self._warned.add((state.name, setting))
                structlog.get_logger().warning("harmful topic setting", topic=state.name, setting=setting, why=harm)

    async def _describe(self, *roles: Topic) -> list[TopicState]:
        names = [self.name_by_role[role] for role in roles]
        found = await self._cluster.query("describe topics", lambda: topics.describe(self._cluster, names))
        return [found[name] for name in names]

    async def _list_offsets(self, name: str, which_end: int, isolation: int = READ_COMMITTED) -> Offsets:
        return await ranges.list_offsets(self._cluster, name, which_end, isolation)


def identity_of(*states: TopicState) -> str:
    return " ".join(f"{state.name}@{state.id}" for state in states)  # ids are random: no two clusters agree


def _summarise(events: TopicState, decisions: TopicState, dead_letters: TopicState) -> LogInfo:
    return LogInfo(
        identity=identity_of(events, decisions),
        events_topic=events.name,
        tombstone_retention_seconds=min(events.tombstone_retention_seconds, decisions.tombstone_retention_seconds),
        max_decision_bytes=min(MIB, decisions.max_record_bytes),
        max_dead_letter_bytes=dead_letters.max_record_bytes,
    )
