"""An engine with its place in the log, and the sections in which a checkpoint holds them."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from subsched.engine import Engine
from subsched.model.dead_letter import DeadLetter
from subsched.model.errors import InvalidInput
from subsched.runtime import collector
from subsched.runtime.context import Decisions, FleetContext
from subsched.runtime.cursor import Cursor
from subsched.runtime.dead_letters import parse_dead_letter
from subsched.runtime.origins import Origin
from subsched.runtime.ports import Entries, LogInfo, Offsets, StoreError, Topic
from subsched.runtime.rebalances import OwedRebalance, parse_rebalance
from subsched.runtime.versions import DEBTS, ORIGINS, Versions

CHECKPOINT_FORMAT = 1
NOTES = "notes"
LETTERS = "letters"  # dead letters that were still owed for records below the head's offsets
REBALANCES = "rebalances"  # likewise, requests that no committed offsets had passed
STATE_SECTIONS = [*(section for section in Engine.SECTIONS if section != NOTES), LETTERS, REBALANCES, DEBTS, ORIGINS]
STATE_TOPICS = (Topic.EVENTS, Topic.DECISIONS)

_SHAPE_BY_SECTION: dict[str, Any] = {DEBTS: set[int], ORIGINS: Origin}


@dataclass
class Owed:
    """What a checkpoint has read past, and no leader had answered."""

    letters: dict[str, DeadLetter] = field(default_factory=dict)
    rebalances: dict[str, OwedRebalance] = field(default_factory=dict)
    versions: dict[str, dict[str, bytes]] = field(default_factory=dict)  # the sections of `Versions`


@dataclass
class Replica:
    """An engine, and how far into the log it has got. They are dropped together."""

    engine: Engine
    info: LogInfo
    events: Cursor
    decisions: Cursor
    versions: Versions
    current_at_start: float
    owed: Owed  # in what it was loaded from
    version: str | None = None  # of the checkpoint that it was loaded from
    is_salvaged: bool = False  # it has outlived a topic
    refill: Decisions | None = None  # what a new decisions topic is to begin with
    may_lack_events: bool = False  # it is rebuilt, and no committed offsets vouch for the events topic
    may_lack_decisions: bool = False  # the decisions topic was never written, and offsets with no mark are there
    store_error: StoreError | None = None  # why it was rebuilt, where a checkpoint may yet turn up


def restore_entries(engine: Engine, owed: Owed, section: str, entries: Entries) -> None:
    if section == LETTERS:
        owed.letters.update({key: parse_dead_letter(value, f"the entry {key!r}") for key, value in entries.items()})
    elif section == REBALANCES:
        owed.rebalances.update({key: parse_rebalance(value, f"the entry {key!r}") for key, value in entries.items()})
    elif section in _SHAPE_BY_SECTION:
        for key, value in entries.items():
            try:
                msgspec.json.decode(value, type=_SHAPE_BY_SECTION[section])
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise InvalidInput(f"the entry {key!r} of the {section} cannot be read: {error}") from None
        owed.versions.setdefault(section, {}).update(entries)
    else:
        engine.restore(section, entries)
        engine.settle()  # chunk by chunk: left to the end, it would hold the loop
        collector.note_size(engine, len(engine.state.subscriptions))


def following_engine(context: FleetContext, info: LogInfo) -> Engine:
    return Engine(
        context.config,
        context.clock,
        following=True,
        max_decision_bytes=info.max_decision_bytes,
        short_steps=True,
        history=True,
    )


def make_replica(
    context: FleetContext, engine: Engine, info: LogInfo, offsets: list[Offsets], current_at: float, owed: Owed
) -> Replica:
    events, decisions = (
        Cursor(context, topic, start, current_at, info.tombstone_retention_seconds)
        for topic, start in zip(STATE_TOPICS, offsets, strict=True)
    )
    versions = Versions(engine, events, context.clock, owed.versions)
    owed.versions.clear()
    return Replica(engine, info, events, decisions, versions, current_at, owed)
