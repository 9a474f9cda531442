"""Where an engine starts from: the checkpoint if it can be trusted, else the beginning of both topics.

If a topic was deleted, `salvage` gets its records from elsewhere. Where nothing has them, the fleet stops.
"""

from contextlib import aclosing, suppress
from functools import partial

import anyio
from anyio.lowlevel import checkpoint

from subsched.engine.checkpoint.store import DECISIONS
from subsched.model.errors import InvalidInput
from subsched.runtime import collector
from subsched.runtime.audit import audit_events
from subsched.runtime.context import FleetContext
from subsched.runtime.losses import (
    EventsLost,
    check_rebuild,
    is_being_written,
    is_related,
    resume_offsets,
    stop_unless_accepted,
    vouches_for_events,
)
from subsched.runtime.mark import read_mark
from subsched.runtime.ports import (
    CheckpointConflict,
    CheckpointDamaged,
    CheckpointStore,
    Committed,
    Head,
    Log,
    LogError,
    LogInfo,
    StoreError,
    Topic,
    covers,
)
from subsched.runtime.replica import (
    CHECKPOINT_FORMAT,
    NOTES,
    STATE_SECTIONS,
    STATE_TOPICS,
    Owed,
    Replica,
    following_engine,
    make_replica,
    restore_entries,
)
from subsched.runtime.salvage import Saved, lost_topics, salvage

MAX_LOAD_TRIES = 5
MARKER_WAIT_SECONDS = 0.5
AHEAD_PATIENCE_SECONDS = 60.0
OTHER_TOPICS = "the checkpoint is of another Kafka cluster, or of other topics"


class CheckpointAhead(InvalidInput):
    """Kafka has lost records, or is still finishing a transaction that was under way when a broker died."""


class Recovery:
    def __init__(self, context: FleetContext) -> None:
        self.remains: Saved | None = None  # of the last term
        self._context = context
        self._ahead_since: float | None = None

    async def recover(self) -> Replica:
        """Return a following engine that has yet to read on from its cursors."""
        context = self._context
        info = await context.log.prepare()
        committed = await context.log.committed()
        if self.remains and (lost := await lost_topics(self.remains, context.log, info, committed)):
            if not await self._is_checkpoint_newer(self.remains.head.log, self.remains.progress, info):
                return await salvage(context, info, committed, self.remains, lost)
        else:
            self.remains = None
        cause, store_error = "", None
        try:
            if context.store and (replica := await self._restore(context.store, info, committed)):
                self._ahead_since = None
                return replica
        except CheckpointAhead as error:
            self._stop_for_rollback(cause := str(error))
        except StoreError as error:
            cause, store_error = str(error), error
        except (CheckpointDamaged, CheckpointConflict, InvalidInput) as error:
            cause = str(error)
        try:
            await check_rebuild(context, info, committed)
            offsets = await resume_offsets(context, None)
        except EventsLost:
            if store_error:  # the checkpoint may well bridge the gap, so wait for it
                raise store_error from None
            raise
        self._ahead_since = None
        lacking = "there is no checkpoint" if context.store else "there is no checkpoint store"
        (context.logger.warning if cause else context.logger.info)("rebuilding from the topics", cause=cause or lacking)
        replica = make_replica(context, following_engine(context, info), info, offsets, context.clock(), Owed())
        replica.may_lack_events = not vouches_for_events(committed, info)
        if committed.offsets and read_mark(committed.mark) is None:
            replica.may_lack_decisions = not any((await context.log.end_offsets(Topic.DECISIONS)).values())
        replica.store_error = store_error
        return replica

    def _stop_for_rollback(self, cause: str) -> None:
        context, now = self._context, self._context.clock()
        self._ahead_since = self._ahead_since or now
        if now - self._ahead_since < AHEAD_PATIENCE_SECONDS and not context.accept_gap:
            raise LogError(f"{cause}; waiting for Kafka to catch up")
        keep = "to keep its state, delete both topics and pass --refill-topics, or "
        stop_unless_accepted(context, f"{cause}, so Kafka has lost records", keep)

    async def _is_checkpoint_newer(self, identity: str, progress: tuple[int, int], info: LogInfo) -> bool:
        store = self._context.store
        with suppress(StoreError, CheckpointDamaged):
            if store and (head := await store.head()) and head.format == CHECKPOINT_FORMAT:
                if head.log == identity:
                    return identity != info.identity and _saved(store, head).progress > progress
                return head.log == info.identity
        return False

    async def _restore(self, store: CheckpointStore, info: LogInfo, committed: Committed) -> Replica | None:
        for _ in range(MAX_LOAD_TRIES):
            if (head := await store.head()) is None:
                return None
            check_format(head)
            with suppress(CheckpointConflict):  # the leader wrote before the load could hold it off
                if head.log == info.identity:
                    return await self._load(store, head, info, committed)
                return await self._salvage(store, head, info, committed)
        raise CheckpointConflict("the checkpoint changed whenever it was being loaded")

    async def _load(self, store: CheckpointStore, head: Head, info: LogInfo, committed: Committed) -> Replica:
        context = self._context
        engine, owed = following_engine(context, info), Owed()
        with collector.releasing_on_error(engine):
            async with aclosing(store.load(head.version, STATE_SECTIONS)) as chunks:
                async for section, entries in chunks:
                    restore_entries(engine, owed, section, entries)
                    await checkpoint()
            # Only now: a busy leader replaces the version sooner than the log can answer these.
            await check_usable(head, context.log, info, context.clock())
            replica = make_replica(context, engine, info, await resume_offsets(context, head), head.time, owed)
            if read_mark(committed.mark) is None:
                await audit_events(context.log, replica)
        replica.version = head.version
        context.logger.info("loaded the checkpoint", version=head.version)
        return replica

    async def _salvage(self, store: CheckpointStore, head: Head, info: LogInfo, committed: Committed) -> Replica:
        context, saved = self._context, _saved(store, head)
        if not (lost := await lost_topics(saved, context.log, info, committed)):
            raise InvalidInput(OTHER_TOPICS)
        if not is_related(head.log, info.identity) and not context.refill_topics and not self.remains:
            # Kafka may have been lost, or this may be another deployment's checkpoint.
            is_needed = Topic.DECISIONS in lost and DECISIONS in await store.sizes() and not context.accept_gap
            if is_needed and not await is_being_written(store, head.version):
                stop_unless_accepted(
                    context,
                    f"the decisions topic is empty, and the checkpoint has placements from other topics ({head.log})",
                    "run `subsched restore FILE`, pass --refill-topics to fill the topics from the checkpoint, or ",
                )
            raise InvalidInput(OTHER_TOPICS)
        return await salvage(context, info, committed, saved, lost)


async def load_notes(context: FleetContext, replica: Replica) -> tuple[dict[str, bytes], str | None]:
    """The queue's state and the timers, with their version if whole. The engine checks each, so any will do."""
    notes: dict[str, bytes] = {}
    try:
        head = await context.store.head() if context.store else None
        is_own = head and head.log in (replica.info.identity, *context.outlived_logs)
        if context.store and head and is_own and head.format == CHECKPOINT_FORMAT:
            async with aclosing(context.store.load(head.version, [NOTES])) as chunks:
                async for _, entries in chunks:
                    notes.update(entries)
            return notes, head.version
    except (StoreError, CheckpointDamaged, CheckpointConflict) as error:
        context.logger.warning("attempts and timers may start afresh", cause=str(error))
    return notes, None


def check_format(head: Head) -> None:
    if head.format != CHECKPOINT_FORMAT:
        raise InvalidInput(f"the checkpoint has format {head.format}, and this version reads {CHECKPOINT_FORMAT}")


async def check_usable(head: Head, log: Log, info: LogInfo, now: float) -> None:
    """Raise InvalidInput unless reading on from this checkpoint gives the present state."""
    check_format(head)
    if head.log != info.identity:
        raise InvalidInput(OTHER_TOPICS)
    if now - head.time > info.tombstone_retention_seconds:
        raise InvalidInput("the checkpoint is older than the topics' tombstone retention")
    for topic, offsets in zip(STATE_TOPICS, (head.events, head.decisions), strict=True):
        if not covers(await log.end_offsets(topic), offsets):
            await anyio.sleep(MARKER_WAIT_SECONDS)  # a commit is acknowledged just before it becomes readable
            if not covers(await log.end_offsets(topic), offsets):
                raise CheckpointAhead(f"the checkpoint is ahead of the {topic} topic")


def _saved(store: CheckpointStore, head: Head) -> Saved:
    return Saved(head, partial(store.load, head.version))
