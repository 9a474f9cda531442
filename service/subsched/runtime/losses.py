"""Telling what has been lost from the log, and whether going on without it needs an operator's word."""

from collections.abc import Collection
from contextlib import aclosing

import anyio

from subsched.runtime.context import FleetContext
from subsched.runtime.mark import read_mark
from subsched.runtime.ports import CheckpointStore, Committed, Head, Log, LogInfo, Offsets, Topic
from subsched.runtime.replica import STATE_TOPICS
from subsched.runtime.scan import scan

WATCH_POLL_SECONDS = 0.5
WATCH_POLLS = 24  # over twice as long as an idle leader goes without writing


class EventsLost(Exception):
    """Records that the state depends on are gone from the log."""


def stop_unless_accepted(context: FleetContext, loss: str, otherwise: str = "") -> None:
    if not context.accept_gap:
        raise EventsLost(f"fleet {context.name}: {loss}; {otherwise}pass --accept-gap to go on without them")
    context.logger.warning("accepting a gap", lost=loss)


def replaced_topics(identity: str, other: str) -> set[Topic]:
    mine, theirs = identity.partition(" ")[::2], other.partition(" ")[::2]
    return {topic for topic, one, another in zip(STATE_TOPICS, mine, theirs, strict=True) if one != another}


def is_related(identity: str, other: str) -> bool:
    """Whether both are surely of one deployment: the topics have the same names, and one of them is the same topic."""
    names = [[part.partition("@")[0] for part in one.split(" ")] for one in (identity, other)]
    return names[0] == names[1] and len(replaced_topics(identity, other)) < len(STATE_TOPICS)


def own_offsets(committed: Committed, info: LogInfo) -> Offsets:
    """Leaves out those that were committed on an earlier events topic of this name."""
    mark = read_mark(committed.mark)
    return {} if mark and Topic.EVENTS in replaced_topics(mark.log, info.identity) else committed.offsets


def vouches_for_events(committed: Committed, info: LogInfo) -> bool:
    """Whether a leader has found every object in this events topic."""
    mark = read_mark(committed.mark)
    return bool(own_offsets(committed, info)) and not (mark and mark.lacks_events)


async def has_decisions(log: Log, after: Offsets | None = None, but: Collection[bytes | None] = ()) -> bool:
    """Offsets alone do not tell: markers and aborted records take them too."""
    async with aclosing(scan(log, Topic.DECISIONS, after or {}, await log.end_offsets(Topic.DECISIONS))) as batches:
        async for _, records in batches:
            if any(record.value not in but for record in records):
                return True
    return False


async def is_being_written(store: CheckpointStore, version: str | None) -> bool:
    for _ in range(WATCH_POLLS):
        await anyio.sleep(WATCH_POLL_SECONDS)
        if await store.version() not in (version, None):
            return True
    return False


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


async def resume_offsets(context: FleetContext, head: Head | None) -> list[Offsets]:
    offsets, gaps = await find_gaps(context.log, head)
    if gaps:
        stop_unless_accepted(context, f"{', '.join(gaps)} were deleted, and no checkpoint covers them")
    return offsets


async def check_rebuild(context: FleetContext, info: LogInfo, committed: Committed) -> None:
    """Stop if the last leader's mark shows that the topics alone are not the whole state."""
    if (mark := read_mark(committed.mark)) is None:
        return
    replaced = replaced_topics(mark.log, info.identity)
    if Topic.DECISIONS in replaced and mark.decided and not await has_decisions(context.log):
        lost = Topic.DECISIONS
    elif not vouches_for_events(committed, info) and await has_decisions(context.log):
        lost = Topic.EVENTS
    else:
        return
    stop_for_lost_topic(context, lost)


def stop_for_lost_topic(context: FleetContext, lost: Topic, evidence: str = "was made anew") -> None:
    stop_unless_accepted(
        context,
        f"the {lost} topic {evidence}, and no checkpoint has the {lost} that it held, so replicas could move",
        "delete both topics and run `subsched restore FILE`, or ",
    )
