"""Taking a backup: an engine follows the fleet as a standby's would, and writes nothing.

The decisions are read to a point between two transactions, and only then is the end of the events looked up. So each
decision has its event. Events that are newer than the decisions are answered after the restore.
"""

import time
from collections.abc import Callable
from contextlib import aclosing

from msgspec.structs import replace

from subsched.engine import Engine
from subsched.engine.checkpoint.store import DECISIONS, OBJECTS, PREVIOUS, Keeps
from subsched.model.config import Config
from subsched.model.decode import decode_record
from subsched.model.encode import known_capacity_event
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event, KnownCapacity, Rebalance, Rejection
from subsched.runtime import checkpoint_tools
from subsched.runtime.backup.file import Backup, BackupError, Section
from subsched.runtime.backup.reading import OpenLog, read_to, settled_ends
from subsched.runtime.context import FleetContext
from subsched.runtime.losses import (
    EventsLost,
    check_rebuild,
    own_offsets,
    resume_offsets,
    stop_for_lost_topic,
    stop_unless_accepted,
    vouches_for_events,
)
from subsched.runtime.ports import (
    CheckpointConflict,
    CheckpointDamaged,
    CheckpointStore,
    Offsets,
    Record,
    StoreError,
    Topic,
    covers,
)
from subsched.runtime.recovery import check_usable
from subsched.runtime.replica import NOTES, STATE_SECTIONS, Owed, Replica, make_replica, restore_entries

MIN_ROUNDS = 2  # what compaction removes during the long first one has a successor, which the next finds
MAX_ROUNDS = 10

Warn = Callable[[str], None]


async def take_backup(
    fleet: str,
    log: OpenLog,
    store: CheckpointStore | None,
    config: Config,
    warn: Warn,
    *,
    accept_gap: bool = False,
    clock: Callable[[], float] = time.time,
) -> Backup:
    context = FleetContext(fleet, log, store, config, clock, accept_gap)
    try:
        sections = await _copy_fleet(context, log, warn)
    except EventsLost as error:
        raise BackupError(str(error)) from None
    if not any(sections.values()):
        raise BackupError(f"the fleet {fleet} is empty, so there is nothing to back up")
    return Backup(fleet, clock(), sections)


async def _copy_fleet(context: FleetContext, log: OpenLog, warn: Warn) -> dict[Section, dict[str, bytes]]:
    """It stops where the service would: a backup on a schedule must not replace the one from before a loss."""
    info, committed = await log.describe(), await log.committed()
    copy, had_decisions = None, False
    try:
        if context.store:
            head, sections = await checkpoint_tools.load(context.store)
            had_decisions = head.log != info.identity and DECISIONS in sections
            await check_usable(head, log, info, context.clock())
            engine, owed = _engine(context), Owed()
            for section in STATE_SECTIONS:
                restore_entries(engine, owed, section, sections.pop(section, {}))
            replica = make_replica(context, engine, info, await resume_offsets(context, head), head.time, owed)
            copy = Copy(log, replica, sections.get(NOTES, {}), warn)
    except (InvalidInput, StoreError, CheckpointDamaged, CheckpointConflict) as error:
        warn(f"the checkpoint is not used, so the topics are read from their start: {error}")
    may_lack_events = copy is None and not vouches_for_events(committed, info)
    if copy is None:
        await check_rebuild(context, info, committed)
        offsets = await resume_offsets(context, None)
        copy = Copy(log, make_replica(context, _engine(context), info, offsets, context.clock(), Owed()), {}, warn)
    copied = copy.finish(await copy.catch_up())
    if await log.identity() != info.identity:
        raise BackupError("the topics were replaced while they were being read")
    if had_decisions and not copied[Section.DECISIONS]:
        stop_unless_accepted(context, "the decisions topic is empty, and a checkpoint of other topics has placements")
    if may_lack_events and (orphans := copy.engine.orphans()):
        stop_for_lost_topic(context, Topic.EVENTS, f"has no committed offsets and nothing of {orphans[0]}")
    return copied


def _engine(context: FleetContext) -> Engine:
    return Engine(context.config, context.clock, following=True, keeps=Keeps.SNAPSHOT)


class Copy:
    """Brings a replica to a point at which its decisions and its events agree."""

    def __init__(self, log: OpenLog, replica: Replica, notes: dict[str, bytes], warn: Warn) -> None:
        self.engine = replica.engine
        self._log, self._replica, self._notes, self._warn = log, replica, notes, warn
        self._requests: dict[str, tuple[Offsets, Event]] = {  # the last of each key, after the offsets that pass it
            owed.key.decode(): ({owed.partition: owed.offset + 1}, owed.event())
            for owed in sorted(replica.owed.rebalances.values(), key=lambda owed: owed.offset)
        }

    async def catch_up(self) -> Offsets:
        """Returns the offsets below which the decisions that were read answer every request."""
        log, events, decisions = self._log, self._replica.events, self._replica.decisions
        for rounds in range(1, MAX_ROUNDS + 1):
            before = await self._answered()
            await self._read(Topic.DECISIONS, decisions.offsets, await settled_ends(log, Topic.DECISIONS), self._learn)
            await self._read(Topic.EVENTS, events.offsets, await events.find_ends(), self._apply)
            after = await self._answered()
            # A request that was answered meanwhile may or may not have its answer among those decisions.
            if rounds >= MIN_ROUNDS and self._owed(before).keys() == self._owed(after).keys():
                break
        return after

    def finish(self, answered: Offsets) -> dict[Section, dict[str, bytes]]:
        """Leading shows which deletes are still owed, and records capacities. Its decisions go nowhere."""
        engine, requests = self.engine, self._owed(answered)
        published = engine.snapshot()
        engine.lead(self._notes)
        deletes = [key for key, decision in engine.take_decisions() if decision is None]
        clusters = engine.state.fleet.clusters
        bound = sorted(engine.state.fleet.ledger.bound_clusters())
        deletes += [f"ManagedCluster/{clusters.names[row]}" for row in bound if clusters.deleted[row]]
        rejected = {one.object.subscription for one in requests.values() if isinstance(one.object, Rejection)}
        return {
            Section.PREVIOUS: {
                key: value for key, value in published[PREVIOUS].items() if key.partition("/")[2] in rejected
            },
            Section.DECISIONS: published[DECISIONS],
            Section.DELETES: dict.fromkeys(deletes, b""),
            Section.OBJECTS: {key: _undated(key, value) for key, value in engine.snapshot()[OBJECTS].items()},
            Section.REQUESTS: {key: event.source for key, event in requests.items()},
        }

    async def _answered(self) -> Offsets:
        """Offsets past the end were committed on an earlier topic of this name."""
        offsets = own_offsets(await self._log.committed(), self._replica.info)
        return offsets if covers(await self._log.end_offsets(Topic.EVENTS), offsets) else {}

    def _owed(self, answered: Offsets) -> dict[str, Event]:
        return {key: event for key, (passed, event) in self._requests.items() if not covers(answered, passed)}

    async def _read(self, topic: Topic, positions: Offsets, ends: Offsets, take: Callable[[int, Record], None]) -> None:
        async with aclosing(read_to(self._log, topic, positions, ends)) as batches:
            async for partition, records in batches:
                for record in records:
                    take(partition, record)
                self.engine.settle()

    def _learn(self, partition: int, record: Record) -> None:
        try:
            self.engine.learn((record.key or b"").decode(errors="replace"), record.value)
        except InvalidInput as error:
            self._warn(f"record {partition}:{record.offset} of the decisions topic is left out: {error}")

    def _apply(self, partition: int, record: Record) -> None:
        """What is refused leaves the last good version in force."""
        try:
            events = decode_record(record.key, record.value)
        except InvalidInput:
            return
        for event in events:
            event.time = record.timestamp / 1000
            if isinstance(event.object, Rebalance | Rejection):
                self._requests[event.key] = {partition: record.offset + 1}, event
                continue
            try:
                self._replica.versions.apply(partition, record, event)
            except InvalidInput:
                continue


def _undated(key: str, source: bytes) -> bytes:
    """A restored report bears the time of the restore, and must not seem newer than the capacity known from it."""
    if key.startswith("KnownCapacity/"):
        [event] = decode_record(None, source)
        if isinstance(event.object, KnownCapacity):
            return known_capacity_event(replace(event.object, reported_at=None)).source
    return source
