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
from subsched.runtime.ports import (
    CheckpointConflict,
    CheckpointDamaged,
    CheckpointStore,
    Head,
    LogInfo,
    Offsets,
    Record,
    StoreError,
    Topic,
    covers,
)
from subsched.runtime.recovery import NOTES, STATE_SECTIONS, Owed, check_usable, find_gaps, restore_entries

MIN_ROUNDS = 2  # what compaction removes during the long first one has a successor, which the next finds
MAX_ROUNDS = 10


async def take_backup(
    fleet: str,
    log: OpenLog,
    store: CheckpointStore | None,
    config: Config,
    warn: Callable[[str], None],
    *,
    accept_gap: bool = False,
    clock: Callable[[], float] = time.time,
) -> Backup:
    info = await log.describe()
    copy = Copy(log, config, clock, warn)
    if store:
        try:
            await copy.load(store, info)
        except (InvalidInput, StoreError, CheckpointDamaged, CheckpointConflict) as error:
            warn(f"the checkpoint is not used, so the topics are read from their start: {error}")
            copy = Copy(log, config, clock, warn, copy.had_decisions)
    (copy.events, copy.decisions), gaps = await find_gaps(log, copy.head)
    if gaps and not accept_gap:
        raise BackupError(
            f"{', '.join(gaps)} were deleted; give --redis for a checkpoint that covers them, "
            "or pass --accept-gap to back up what is left"
        )
    if gaps:
        warn(f"the backup lacks {', '.join(gaps)}")
    answered = await copy.catch_up()
    if (await log.describe()).identity != info.identity:
        raise BackupError("the topics were replaced while they were being read")
    # A backup that is taken on a schedule must not replace the one from before the loss.
    if copy.had_decisions and not copy.engine.decisions:
        raise BackupError("the topics hold no decision, and a checkpoint of other topics does: they have been lost")
    backup = Backup(fleet, clock(), copy.finish(answered))
    if not any(backup.sections.values()):
        raise BackupError(f"the fleet {fleet} is empty, so there is nothing to back up")
    return backup


class Copy:
    """A fleet's state, and how far into the topics that goes."""

    def __init__(
        self,
        log: OpenLog,
        config: Config,
        clock: Callable[[], float],
        warn: Callable[[str], None],
        had_decisions: bool = False,
    ) -> None:
        self.engine = Engine(config, clock, following=True, keeps=Keeps.SNAPSHOT)
        self.events: Offsets = {}
        self.decisions: Offsets = {}
        self.head: Head | None = None
        self.had_decisions = had_decisions  # on earlier topics, says their checkpoint
        self._log, self._clock, self._warn = log, clock, warn
        self._notes: dict[str, bytes] = {}
        self._requests: dict[str, tuple[Offsets, Event]] = {}  # the last of each key, after the offsets that pass it

    async def load(self, store: CheckpointStore, info: LogInfo) -> None:
        head, sections = await checkpoint_tools.load(store)
        self.had_decisions = head.log != info.identity and bool(sections.get(DECISIONS))
        await check_usable(head, self._log, info, self._clock())
        owed = Owed()
        for section in STATE_SECTIONS:
            restore_entries(self.engine, owed, section, sections.get(section, {}))
        for request in sorted(owed.rebalances.values(), key=lambda request: request.offset):
            self._requests[request.key.decode()] = {request.partition: request.offset + 1}, request.event()
        self.head, self._notes = head, sections.get(NOTES, {})

    async def catch_up(self) -> Offsets:
        """Returns the offsets below which the decisions that were read answer every request."""
        log = self._log
        for rounds in range(1, MAX_ROUNDS + 1):
            before = await log.committed_offsets()
            await self._read(Topic.DECISIONS, self.decisions, await settled_ends(log, Topic.DECISIONS), self._learn)
            await self._read(Topic.EVENTS, self.events, await log.end_offsets(Topic.EVENTS), self._apply)
            after = await log.committed_offsets()
            # A request that was answered meanwhile may or may not have its answer among those decisions.
            if rounds >= MIN_ROUNDS and self._owed(before).keys() == self._owed(after).keys():
                break
        # Offsets past the end were committed on an earlier topic of this name.
        return after if covers(await log.end_offsets(Topic.EVENTS), after) else {}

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
                self.engine.apply(event)
            except InvalidInput:
                continue


def _undated(key: str, source: bytes) -> bytes:
    """A restored report bears the time of the restore, and must not seem newer than the capacity known from it."""
    if key.startswith("KnownCapacity/"):
        [event] = decode_record(None, source)
        if isinstance(event.object, KnownCapacity):
            return known_capacity_event(replace(event.object, reported_at=None)).source
    return source
