"""Where an engine starts from: the checkpoint if it can be trusted, else the beginning of both topics."""

from contextlib import aclosing
from dataclasses import dataclass, field

import anyio
from anyio.lowlevel import checkpoint

from subsched.engine import Engine
from subsched.model.dead_letter import DeadLetter
from subsched.model.errors import InvalidInput
from subsched.runtime import collector
from subsched.runtime.context import FleetContext
from subsched.runtime.cursor import Cursor
from subsched.runtime.dead_letters import parse_dead_letter
from subsched.runtime.ports import (
    CheckpointConflict,
    CheckpointDamaged,
    CheckpointStore,
    Entries,
    Head,
    Log,
    LogInfo,
    Offsets,
    StoreError,
    Topic,
    covers,
)
from subsched.runtime.rebalances import OwedRebalance, parse_rebalance

CHECKPOINT_FORMAT = 1
NOTES = "notes"
LETTERS = "letters"  # dead letters that were still owed for records below the head's offsets
REBALANCES = "rebalances"  # likewise, requests that no committed offsets had passed
STATE_SECTIONS = [*(section for section in Engine.SECTIONS if section != NOTES), LETTERS, REBALANCES]
STATE_TOPICS = (Topic.EVENTS, Topic.DECISIONS)
MAX_LOAD_TRIES = 5
MARKER_WAIT_SECONDS = 0.5


class EventsLost(Exception):
    """Records that the state depends on are gone from the log."""


@dataclass
class Owed:
    """What a checkpoint has read past, and no leader had answered."""

    letters: dict[str, DeadLetter] = field(default_factory=dict)
    rebalances: dict[str, OwedRebalance] = field(default_factory=dict)


@dataclass
class Replica:
    """An engine, and how far into the log it has got. They are dropped together."""

    engine: Engine
    info: LogInfo
    events: Cursor
    decisions: Cursor
    version: str | None  # of the checkpoint that it was loaded from
    owed: Owed = field(default_factory=Owed)  # in that checkpoint


async def recover(context: FleetContext) -> Replica:
    """Return a following engine that has yet to read on from its cursors."""
    info = await context.log.prepare()
    cause, store_error = "there is no checkpoint store", None
    if context.store:
        try:
            return await _restore(context, context.store, info)
        except StoreError as error:
            cause, store_error = str(error), error
        except (CheckpointDamaged, CheckpointConflict, InvalidInput) as error:
            cause = str(error)
    try:
        offsets = await _resume_offsets(context, None)
    except EventsLost:
        if store_error:  # the checkpoint may well bridge the gap, so wait for it
            raise store_error from None
        raise
    context.logger.info("rebuilding from the topics", cause=cause)
    return _replica(context, _engine(context, info), info, offsets, None)


async def load_notes(context: FleetContext, info: LogInfo) -> tuple[dict[str, bytes], str | None]:
    """The queue's state and the timers, with their version if whole. The engine checks each, so any will do."""
    notes: dict[str, bytes] = {}
    try:
        head = await context.store.head() if context.store else None
        if context.store and head and (head.format, head.log) == (CHECKPOINT_FORMAT, info.identity):
            async with aclosing(context.store.load(head.version, [NOTES])) as chunks:
                async for _, entries in chunks:
                    notes.update(entries)
            return notes, head.version
    except (StoreError, CheckpointDamaged, CheckpointConflict) as error:
        context.logger.warning("attempts and timers may start afresh", cause=str(error))
    return notes, None


def restore_entries(engine: Engine, owed: Owed, section: str, entries: Entries) -> None:
    if section == LETTERS:
        owed.letters.update({key: parse_dead_letter(value, f"the entry {key!r}") for key, value in entries.items()})
    elif section == REBALANCES:
        owed.rebalances.update({key: parse_rebalance(value, f"the entry {key!r}") for key, value in entries.items()})
    else:
        engine.restore(section, entries)
        engine.settle()  # chunk by chunk: left to the end, it would hold the loop


def check_format(head: Head) -> None:
    if head.format != CHECKPOINT_FORMAT:
        raise InvalidInput(f"the checkpoint has format {head.format}, and this version reads {CHECKPOINT_FORMAT}")


async def check_usable(head: Head, log: Log, info: LogInfo, now: float) -> None:
    """Raise InvalidInput unless reading on from this checkpoint gives the present state."""
    check_format(head)
    if head.log != info.identity:
        raise InvalidInput("the checkpoint is of another Kafka cluster, or of other topics")
    if now - head.time > info.tombstone_retention_seconds:
        raise InvalidInput("the checkpoint is older than the topics' tombstone retention")
    for topic, offsets in zip(STATE_TOPICS, (head.events, head.decisions), strict=True):
        if not covers(await log.end_offsets(topic), offsets):
            await anyio.sleep(MARKER_WAIT_SECONDS)  # a commit is acknowledged just before it becomes readable
            if not covers(await log.end_offsets(topic), offsets):
                raise InvalidInput(f"the checkpoint is ahead of the {topic} topic")


async def find_gaps(log: Log, head: Head | None) -> tuple[list[Offsets], list[str]]:
    """Return where each of STATE_TOPICS can be read from, and what has been deleted between the head and there."""
    resumed, gaps = [], []
    for topic, wanted in zip(STATE_TOPICS, (head.events, head.decisions) if head else ({}, {}), strict=True):
        starts = await log.start_offsets(topic)
        resumed.append({partition: max(start, wanted.get(partition, 0)) for partition, start in starts.items()})
        gaps += [
            f"offsets {wanted.get(partition, 0)} to {start - 1} of partition {partition} of the {topic} topic"
            for partition, start in starts.items()
            if start > wanted.get(partition, 0)
        ]
    return resumed, gaps


async def _resume_offsets(context: FleetContext, head: Head | None) -> list[Offsets]:
    offsets, gaps = await find_gaps(context.log, head)
    if gaps and not context.accept_gap:
        raise EventsLost(
            f"fleet {context.name}: {', '.join(gaps)} were deleted, and no checkpoint covers them; "
            "pass --accept-gap to go on without them"
        )
    if gaps:
        context.logger.warning("accepting a gap", lost=gaps)
    return offsets


async def _restore(context: FleetContext, store: CheckpointStore, info: LogInfo) -> Replica:
    for _ in range(MAX_LOAD_TRIES):
        engine = _engine(context, info)
        owed = Owed()
        head = await store.head()
        if head is None:
            raise InvalidInput("there is no checkpoint")
        check_format(head)
        try:
            with collector.releasing_on_error(engine):
                async with aclosing(store.load(head.version, STATE_SECTIONS)) as chunks:
                    async for section, entries in chunks:
                        restore_entries(engine, owed, section, entries)
                        await checkpoint()
                # Only now: a busy leader replaces the version sooner than the log can answer these.
                await check_usable(head, context.log, info, context.clock())
                replica = _replica(context, engine, info, await _resume_offsets(context, head), head)
        except CheckpointConflict:
            continue  # the leader wrote before the load could hold it off
        replica.owed = owed
        context.logger.info("loaded the checkpoint", version=head.version)
        return replica
    raise CheckpointConflict("the checkpoint changed whenever it was being loaded")


def _engine(context: FleetContext, info: LogInfo) -> Engine:
    return Engine(
        context.config,
        context.clock,
        following=True,
        max_decision_bytes=info.max_decision_bytes,
        short_steps=True,
        history=True,
    )


def _replica(
    context: FleetContext, engine: Engine, info: LogInfo, offsets: list[Offsets], head: Head | None
) -> Replica:
    current_at = head.time if head else context.clock()
    events, decisions = (
        Cursor(context, topic, start, current_at, info.tombstone_retention_seconds)
        for topic, start in zip(STATE_TOPICS, offsets, strict=True)
    )
    return Replica(engine, info, events, decisions, head.version if head else None)
