"""Starting from a state whose events or decisions topic has since been deleted.

The state is a checkpoint, or what this instance held when its last term ended. What a lost topic had comes from there,
and is written back once the instance leads: decisions in one transaction before all else, and events as `debts`.
"""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from itertools import islice

from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from subsched.engine.checkpoint.store import DECISIONS, OBJECTS, PREVIOUS
from subsched.model.decode import decode_record
from subsched.runtime import collector
from subsched.runtime.context import Decisions, FleetContext
from subsched.runtime.debts import ANY_PARTITION
from subsched.runtime.losses import (
    has_decisions,
    own_offsets,
    replaced_topics,
    resume_offsets,
    stop_unless_accepted,
    vouches_for_events,
)
from subsched.runtime.mark import read_mark
from subsched.runtime.ports import Committed, Entries, Head, Log, LogInfo, Topic, covers
from subsched.runtime.replica import (
    CHECKPOINT_FORMAT,
    LETTERS,
    REBALANCES,
    Owed,
    Replica,
    following_engine,
    make_replica,
    restore_entries,
)
from subsched.runtime.versions import DEBTS, ORIGINS

CHUNK_ENTRIES = 1000

Chunks = AsyncGenerator[tuple[str, Entries], None]


@dataclass
class Saved:
    head: Head
    load: Callable[[Sequence[str]], Chunks]
    is_checkpoint: bool = True
    unsent: Decisions = ()  # those that it holds, and that may not have been committed
    lacks_events: bool = False  # its events topic may not have got every object back yet

    @property
    def progress(self) -> tuple[int, int]:
        return sum(self.head.decisions.values()) + len(self.unsent), sum(self.head.events.values())


def remains_of(replica: Replica, unsent: Decisions) -> Saved:
    """What is kept of a replica that is dropped, until it is clear that the topics are still there."""
    sections = {**replica.engine.state.store.sections, **replica.versions.sections}
    entries: Mapping[str, Entries] = {name: section.entries for name, section in sections.items()}

    async def load(names: Sequence[str]) -> Chunks:
        for name in names:
            unread = iter(entries.get(name, {}).items())
            while chunk := dict(islice(unread, CHUNK_ENTRIES)):
                yield name, chunk

    events, decisions = replica.events, replica.decisions
    head = Head(CHECKPOINT_FORMAT, "", replica.info.identity, events.offsets, decisions.offsets, events.current_at)
    return Saved(head, load, False, unsent, bool(replica.versions.debts.absent or replica.is_salvaged))


async def lost_topics(saved: Saved, log: Log, info: LogInfo, committed: Committed) -> set[Topic]:
    """The topics that this state can fill again. None, if another instance has done it."""
    replaced = replaced_topics(saved.head.log, info.identity)
    lost: set[Topic] = set()
    if not vouches_for_events(committed, info):
        lost |= {Topic.EVENTS} if Topic.EVENTS in replaced or saved.lacks_events else set()
    elif Topic.EVENTS in replaced:
        return lost
    if Topic.DECISIONS in replaced and not await has_decisions(log):
        lost.add(Topic.DECISIONS)
    return lost


async def salvage(
    context: FleetContext, info: LogInfo, committed: Committed, saved: Saved, lost: set[Topic]
) -> Replica:
    head, engine, owed = saved.head, following_engine(context, info), Owed()
    # Past the tombstones' retention its objects are of no use, and the events topic has them all.
    keeps_place = Topic.EVENTS not in lost and context.clock() - head.time <= info.tombstone_retention_seconds
    sections = [OBJECTS] if keeps_place or Topic.EVENTS in lost else []
    sections += [DECISIONS, PREVIOUS] if Topic.DECISIONS in lost else []
    sections += [LETTERS, REBALANCES, DEBTS, ORIGINS] if keeps_place else []
    events = head.events if keeps_place else {}
    if not saved.is_checkpoint:  # it has no list of what is unanswered, so that is read again
        answered = own_offsets(committed, info)
        events = {partition: min(offset, answered.get(partition, 0)) for partition, offset in events.items()}
    with collector.releasing_on_error(engine):
        await _check_not_behind(context, info, committed, saved, lost)
        if Topic.DECISIONS not in lost:  # the topic may still show these as placed, and their deletes are lost
            for key in (key for key, value in saved.unsent if value is None):
                engine.apply(*decode_record(key.encode(), None))
        async with aclosing(saved.load(sections)) as chunks:
            async for section, entries in chunks:
                restore_entries(engine, owed, section, entries)
                if section == OBJECTS and Topic.EVENTS in lost:
                    owed.versions.setdefault(DEBTS, {}).update(dict.fromkeys(entries, b"[%d]" % ANY_PARTITION))
                await checkpoint()
        offsets = await resume_offsets(context, replace(head, events=events, decisions={}))
    replica = make_replica(context, engine, info, offsets, head.time if keeps_place else context.clock(), owed)
    replica.is_salvaged, replica.current_at_start = True, head.time
    context.outlived_logs.add(head.log)
    if Topic.DECISIONS in lost:
        unsent_keys = {key for key, _ in saved.unsent}
        replica.refill = [*(item for item in engine.decisions.items() if item[0] not in unsent_keys), *saved.unsent]
    context.logger.warning(
        "a topic was made anew, and will be filled again",
        topics=sorted(topic.value for topic in lost),
        source="the checkpoint" if saved.is_checkpoint else "what this instance held",
    )
    return replica


async def _check_not_behind(
    context: FleetContext, info: LogInfo, committed: Committed, saved: Saved, lost: set[Topic]
) -> None:
    head, mark = saved.head, read_mark(committed.mark)
    if Topic.DECISIONS in lost and mark:
        is_behind = mark.decided > (0 if Topic.DECISIONS in replaced_topics(mark.log, head.log) else saved.progress[0])
    elif Topic.DECISIONS in lost:
        is_behind = Topic.EVENTS not in lost and not covers(head.events, committed.offsets)
    else:
        after, known = head.decisions, {value for _, value in saved.unsent}
        if Topic.DECISIONS in replaced_topics(head.log, info.identity):  # and filled again, perhaps from this state
            after = {}
            async with aclosing(saved.load([DECISIONS])) as chunks:
                async for _, entries in chunks:
                    known.update(entries.values())
        is_behind = await has_decisions(context.log, after, but=known)
    if is_behind:
        names = " and the ".join(sorted(lost))
        source = "the checkpoint" if saved.is_checkpoint else "what this instance held"
        stop_unless_accepted(context, f"the {names} topic was made anew, and its last records are not in {source}")
