"""Putting a backup into a fleet's empty topics.

It is one transaction under the leader's transactional id. So no reader sees a part of it, a leader of the empty fleet
cannot decide on the objects before it knows their placements, and starting again aborts what an earlier try left.
The first event is a receipt, of a kind that the scheduler skips, by which a later try knows that this one succeeded.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager, closing, suppress
from itertools import chain
from typing import Any

import anyio
import msgspec
from aiokafka import TopicPartition

from subsched.model.errors import InvalidInput
from subsched.model.names import quoted
from subsched.runtime.backup.file import Backup, BackupError, Section
from subsched.runtime.backup.reading import read_to, settled_ends
from subsched.runtime.kafka import topics
from subsched.runtime.kafka.appends import STEP_SECONDS, Appends, Fields, make_producer
from subsched.runtime.kafka.broker import KafkaBroker
from subsched.runtime.kafka.cluster import Cluster
from subsched.runtime.kafka.log import identity_of
from subsched.runtime.kafka.topics import MIB, TopicState
from subsched.runtime.kafka.workarounds import shut_down
from subsched.runtime.mark import MARK_FORMAT, Mark, encode_mark
from subsched.runtime.ports import Denied, Fenced, LogError, Offsets, Topic
from subsched.runtime.settings import KafkaSettings

RECEIPT_KEY = b"Restored/backup"
MAX_TRIES = 3
ABORT_SECONDS = 3
MIN_TRANSACTION_SECONDS = 60
MAX_TRANSACTION_SECONDS = 900  # the most that a broker allows by default
SLOWEST_BYTES_PER_SECOND = MIB // 2

DECIDED = Section.PREVIOUS, Section.DECISIONS
STATED = Section.DELETES, Section.OBJECTS


async def restore(settings: KafkaSettings, fleet: str, backup: Backup, checksum: str) -> bool:
    """Returns False if these topics were restored from this backup before. It then writes nothing."""
    cluster = Cluster(settings)
    try:
        await cluster.connect()
        await cluster.check_version()
        return await Restore(cluster, fleet, backup, checksum).run()
    finally:
        await shut_down(cluster.client)


class Restore:
    def __init__(self, cluster: Cluster, fleet: str, backup: Backup, checksum: str) -> None:
        self._cluster, self._backup, self._checksum = cluster, backup, checksum
        self._log = KafkaBroker(cluster).log(fleet)
        self._names = [self._log.name_by_role[role] for role in (Topic.EVENTS, Topic.DECISIONS)]
        self._offsets_group = f"{cluster.settings.group}.{fleet}"

    async def run(self) -> bool:
        if await self._is_done():  # before anything is created, and before a leader that has work is fenced
            return False
        await self._log.prepare()
        found = await self._cluster.query("describe topics", lambda: topics.describe(self._cluster, self._names))
        events, decisions = (found[name] for name in self._names)
        size_bytes = _checked_size(events, self._backup.records(*STATED, Section.REQUESTS))
        size_bytes += _checked_size(decisions, self._backup.records(*DECIDED))
        seconds = min(MIN_TRANSACTION_SECONDS + size_bytes // SLOWEST_BYTES_PER_SECOND, MAX_TRANSACTION_SECONDS)
        for tries in range(1, MAX_TRIES + 1):
            try:
                return await self._try(events, decisions, seconds) or tries > 1
            except Denied:
                raise
            except LogError as error:  # the leader of an empty fleet takes its place back, however it then shows
                if tries == MAX_TRIES:
                    advice = "stop the service, and " if isinstance(error, Fenced) else ""
                    raise BackupError(f"{error}; {advice}run the restore again") from None
            if await self._is_done():
                break
        return True

    async def _try(self, events: TopicState, decisions: TopicState, seconds: int) -> bool:
        options = {"transactional_id": decisions.name, "transaction_timeout_ms": seconds * 1000}
        producer = make_producer(self._cluster, (events, decisions), **options)
        async with self._cluster.started(producer, f"become the writer of {decisions.name}", STEP_SECONDS):
            starts = await settled_ends(self._log, Topic.EVENTS)
            if await self._is_done():  # an open transaction may have hidden records until now
                return False
            async with self._transaction(producer):
                await self._write(producer, events, decisions, starts)
        await settled_ends(self._log, Topic.DECISIONS)  # so that whatever runs next can read it
        await settled_ends(self._log, Topic.EVENTS)
        return True

    @asynccontextmanager
    async def _transaction(self, producer: Any) -> AsyncIterator[None]:
        with self._cluster.deadline("begin the restore", STEP_SECONDS):
            await producer.begin_transaction()
        try:
            yield
        except BaseException:
            # Left open, it would hold every reader of the topics until it timed out.
            with anyio.CancelScope(shield=True), suppress(LogError), self._cluster.deadline("abort", ABORT_SECONDS):
                await producer.abort_transaction()
            raise
        with self._cluster.deadline("commit the restore", STEP_SECONDS):
            await producer.commit_transaction()

    async def _write(self, producer: Any, events: TopicState, decisions: TopicState, starts: Offsets) -> None:
        backup, receipt = self._backup, self._receipt((events, decisions))
        stated = chain([(RECEIPT_KEY, receipt)], backup.records(*STATED))
        decided = sum((await self._send(producer, decisions, backup.records(*DECIDED))).values())
        answered = starts | await self._send(producer, events, stated)
        await self._send(producer, events, backup.records(Section.REQUESTS))
        written = Counter(await self._log.written_offsets(Topic.EVENTS)) - Counter(starts)
        if written.total() != 1 + sum(len(backup.sections[section]) for section in (*STATED, Section.REQUESTS)):
            raise BackupError(  # the backup's version of that object might come after it
                f"something else wrote to {events.name} meanwhile, so nothing was restored: "
                "stop the producers, delete the topic, and run the restore again"
            )
        mark = encode_mark(Mark(MARK_FORMAT, identity_of(events, decisions), decided, False, ""))
        offsets = {TopicPartition(events.name, partition): (offset, mark) for partition, offset in answered.items()}
        with self._cluster.deadline(f"set the offsets of the group {self._offsets_group}", STEP_SECONDS):
            await producer.send_offsets_to_transaction(offsets, self._offsets_group)

    async def _send(self, producer: Any, topic: TopicState, records: Iterable[Fields]) -> Offsets:
        with (
            self._cluster.deadline(f"restore {topic.name}", STEP_SECONDS) as scope,
            closing(Appends(producer, scope)) as appends,
        ):
            await appends.send(topic, records)
            ends = await appends.acknowledged()
        return ends.get(topic.name, {})

    async def _is_done(self) -> bool:
        """False if the fleet is empty. Raises BackupError if it holds anything but this restore and what followed."""
        found = await self._cluster.query("find topics", lambda: topics.find(self._cluster, self._names))
        receipt, used = self._receipt(found.values()), []
        for role in (Topic.DECISIONS, Topic.EVENTS):  # once a restore's decisions show, its receipt is about to
            if (name := self._log.name_by_role[role]) in found:
                starts = await self._log.start_offsets(role)
                firsts = await self._first_values(role, starts)
                if receipt in firsts:
                    return True
                if firsts or any(starts.values()):
                    used.append(name)
        if used:
            raise BackupError(
                f"the fleet has data, in {' and '.join(used)}: restore under another --fleet, "
                "or stop the service and the producers and delete its events and decisions topics"
            )
        return False

    async def _first_values(self, topic: Topic, starts: Offsets) -> list[bytes | None]:
        """Of each partition that has a committed record."""
        values = []
        for partition, end in (await self._log.end_offsets(topic)).items():
            async with aclosing(read_to(self._log, topic, dict(starts), {partition: end})) as batches:
                async for _, records in batches:
                    if records:
                        values.append(records[0].value)
                        break
        return values

    def _receipt(self, states: Iterable[TopicState]) -> bytes:
        ids = sorted(state.id for state in states)  # it says nothing of a topic that has been replaced since
        return msgspec.json.encode({"kind": "Restored", "sha256": self._checksum, "topics": ids})


def _checked_size(topic: TopicState, records: Iterable[tuple[bytes, bytes | None]]) -> int:
    total, limit = 0, topic.max_record_bytes
    for key, value in records:
        if (size := len(key) + len(value or b"")) > limit:
            raise InvalidInput(
                f"{topic.name} takes {limit} bytes a record, and {quoted(key.decode())} has {size}: "
                "raise its max.message.bytes"
            )
        total += size
    return total
