"""Records of the events topic become engine state or dead letters, on a leader and a standby alike."""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter
from typing import Protocol

from subsched.explain.drains import DrainStarts
from subsched.model.dead_letter import DeadLetter, encode_dead_letter
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event, Rebalance, Rejection
from subsched.runtime import collector
from subsched.runtime.context import FleetContext
from subsched.runtime.dead_letters import dead_letter, size_bytes
from subsched.runtime.ports import Offsets, Record, UnreadableBatch
from subsched.runtime.rebalances import OwedRebalance, OwedRebalances
from subsched.runtime.replica import Replica

# A chunk is decoded, and then applied: one step for many stays in the processor's caches. No clock is read meanwhile.
CHUNK_RECORDS, CHUNK_BYTES = 32, 1 << 15
MAX_HELD_LETTERS = 1000
MAX_HELD_LETTER_BYTES = 16 << 20


class Downstream(Protocol):
    """The follower at first, then the leader."""

    def wants_events(self) -> bool: ...

    def events_applied(self, count: int) -> None: ...


class Ingest:
    """A dead letter is committed together with consumed offsets that pass its record. So a refused record below the
    committed offsets has had its letter, and one above has not, whoever read it and however often. The same
    offsets say whether a Rejection or a Rebalance has been answered.
    """

    downstream: Downstream

    def __init__(self, context: FleetContext, replica: Replica, committed: Offsets) -> None:
        self.committed = committed
        self.produced_millis: dict[str, int] | None = None  # by event key, while latency is measured
        self.answered_keys: set[str] = set()  # below the committed offsets, while decisions may be missing
        self._context = context
        self._replica = replica
        self._letters: list[DeadLetter] = []
        self._letter_bytes = 0
        self._checkpointed = set(replica.owed.letters)
        self.rebalances = OwedRebalances(replica.owed.rebalances)
        self.drain_starts = DrainStarts(replica.engine.state)
        self.is_taking_over = self._leading = False
        for letter in sorted(replica.owed.letters.values(), key=attrgetter("offset")):
            self._hold(letter)
        self.note_committed(committed)

    @property
    def holds_any(self) -> bool:
        """Whether it would forget something if the committed offsets moved."""
        return bool(self._letters or self.rebalances)

    @property
    def full(self) -> bool:
        if self._leading and self.rebalances.full:
            return True
        return len(self._letters) >= MAX_HELD_LETTERS or self._letter_bytes >= MAX_HELD_LETTER_BYTES

    def has_room(self) -> bool:
        return not self.full and self.downstream.wants_events()

    def consume(self, partition: int, records: Iterator[Record]) -> None:
        applied = 0
        while chunk := _take_chunk(records):
            applied += self._apply(partition, chunk, list(map(_decoded, chunk)))
        self._context.counters.events += applied
        self._replica.engine.settle()
        collector.note_size(self._replica.engine, len(self._replica.engine.state.subscriptions))
        self.drain_starts.note()
        self.downstream.events_applied(applied)

    def take_letters(self) -> list[DeadLetter]:
        letters, self._letters, self._letter_bytes = self._letters, [], 0
        return letters

    def letter_changes(self, *, whole: bool) -> dict[str, bytes | None]:
        """A checkpoint can pass a record before its letter is committed, and then has to keep the letter."""
        held = {f"{letter.partition}/{letter.offset}": letter for letter in self._letters}
        known, self._checkpointed = set() if whole else self._checkpointed, set(held)
        changes: dict[str, bytes | None] = dict.fromkeys(known - held.keys())
        return changes | {key: encode_dead_letter(letter) for key, letter in held.items() if key not in known}

    def note_committed(self, committed: Offsets) -> None:
        """Forget the letters that a leader has written, and the rebalances that it has answered."""
        self.committed = committed
        if not self.is_taking_over:
            self.rebalances.drop_below(committed)
        for letter in self.take_letters():
            if self._is_owed(letter.partition, letter.offset):
                self._hold(letter)
        self._context.conditions.notify()

    def begin_take_over(self, committed: Offsets) -> None:
        """These are the last of any predecessor. What this instance commits before it leads answers no Rebalance."""
        self.note_committed(committed)
        self.is_taking_over = True

    def lead(self) -> None:
        """The engine has begun to lead: give it the rebalances that it would have ignored."""
        self._leading = True
        for owed in self.rebalances:
            try:
                self._replica.engine.apply(owed.event())
            except InvalidInput as error:
                cause = f"{owed.key.decode()}: {error}"
                self._hold(dead_letter(self._replica.info, owed.partition, owed, cause, self._context.clock()))

    def _apply(self, partition: int, records: list[Record], outcomes: list[list[Event] | str]) -> int:
        versions, produced_millis = self._replica.versions, self.produced_millis
        applied = 0
        for record, events in zip(records, outcomes, strict=True):
            if isinstance(events, str):
                self._refuse(partition, record, events)
                continue
            if not events:
                self._context.counters.skipped += 1
                versions.pass_over(partition, record)
            cause = None
            for event in events:
                # Every other event states what is. These ask for something, and must not be answered twice.
                kind = type(event.object)
                if kind is Rejection or kind is Rebalance:
                    versions.pass_over(partition, record, is_request=True)
                    if not self._is_owed(partition, record.offset):
                        continue
                event.time = record.timestamp / 1000
                try:
                    if kind is Rebalance:
                        self._rebalance(partition, record, event)
                    elif kind is Rejection:
                        self._replica.engine.apply(event)
                    else:
                        versions.apply(partition, record, event)
                except InvalidInput as error:
                    cause = cause or f"{event.key}: {error}"
                    continue
                applied += 1
                if self._replica.may_lack_decisions and not self._is_owed(partition, record.offset):
                    self.answered_keys.add(event.key)
                if produced_millis is not None and record.timestamp:
                    produced_millis[event.key] = record.timestamp
            if cause:
                self._refuse(partition, record, cause)
        return applied

    def _rebalance(self, partition: int, record: Record, event: Event) -> None:
        if self._leading:
            self._replica.engine.apply(event)
        elif self.rebalances.full:  # it cannot wait for room: leading comes only after reading to the end
            raise InvalidInput("too many rebalances were waiting for a leader; send it again")
        self.rebalances.hold(
            OwedRebalance(partition, record.offset, record.timestamp, event.key.encode(), event.source)
        )

    def _is_owed(self, partition: int, offset: int) -> bool:
        return offset >= self.committed.get(partition, 0)

    def _refuse(self, partition: int, record: Record, cause: str) -> None:
        self._replica.versions.pass_over(partition, record)
        self._replica.versions.refusals.note(record, cause)
        if self._is_owed(partition, record.offset):
            self._hold(dead_letter(self._replica.info, partition, record, cause, self._context.clock()))

    def _hold(self, letter: DeadLetter) -> None:
        self._letters.append(letter)
        self._letter_bytes += size_bytes(letter)


def _take_chunk(records: Iterator[Record]) -> list[Record]:
    chunk, taken_bytes = [], 0
    for record in islice(records, CHUNK_RECORDS):
        chunk.append(record)
        if (taken_bytes := taken_bytes + len(record.value or b"")) >= CHUNK_BYTES:
            break
    return chunk


def _decoded(record: Record) -> list[Event] | str:
    """Its events, or why it is refused."""
    if type(record) is UnreadableBatch:
        return record.cause
    try:
        return decode_record(record.key, record.value)
    except InvalidInput as error:
        return str(error)
