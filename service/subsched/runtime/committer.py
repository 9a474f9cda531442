"""Turns what the engine did into transactions: one batch fills while the one before it commits."""

from collections.abc import Sequence

import anyio
from msgspec import Struct

from subsched.model.dead_letter import DeadLetter
from subsched.runtime.checkpointer import Checkpointer, Position, Snapshot
from subsched.runtime.context import Decisions, FleetContext
from subsched.runtime.dead_letters import as_message, size_bytes
from subsched.runtime.history.index import HistoryWriter
from subsched.runtime.ingest import Ingest
from subsched.runtime.mark import MARK_FORMAT, Mark, encode_mark
from subsched.runtime.ports import Changes, Message, Offsets, Writer
from subsched.runtime.replica import LETTERS, REBALANCES, Replica

MAX_BATCH_STEPS = 10_000  # events, attempts and decisions; the step that passes a bound is still kept whole
MAX_BATCH_BYTES = 16 << 20
MAX_BATCH_NOTES = 4000  # one event can queue any number of subscriptions, and sealing writes a note for each
OFFSETS_INTERVAL_SECONDS = 0.25  # offsets cost a transaction two more round trips, so most go without
# Even an idle leader commits its offsets: neither they nor its transactional id expire, and it learns of a fence.
KEEP_ALIVE_SECONDS = 10.0


class Batch(Struct):
    decisions: Decisions
    letters: list[DeadLetter]
    history: list[Message]
    consumed: Offsets | None
    produced_millis: list[int]
    changes: Changes
    snapshot: Snapshot | None
    events: Offsets
    current_at: float


async def commit(
    context: FleetContext,
    replica: Replica,
    writer: Writer,
    decisions: Decisions,
    letters: list[DeadLetter],
    consumed: Offsets | None,
    history: Sequence[Message] = (),
) -> None:
    written, mark = replica.decisions.offsets, ""
    if consumed is not None:
        lacks_events = replica.may_lack_events or bool(replica.versions.debts.absent)
        decided = sum(written.values()) + len(decisions)
        mark = encode_mark(Mark(MARK_FORMAT, replica.info.identity, decided, lacks_events, context.config_digest))
    written |= await writer.commit(decisions, [as_message(letter) for letter in letters], consumed, history, mark)
    context.counters.commits += 1
    context.counters.decisions += sum(value is not None for _, value in decisions)
    context.counters.dead_letters += len(letters)
    for letter in letters:
        context.logger.warning("dead letter", partition=letter.partition, offset=letter.offset, cause=letter.cause)


class Committer:
    def __init__(
        self, context: FleetContext, replica: Replica, ingest: Ingest, checkpointer: Checkpointer, writer: Writer
    ) -> None:
        self.batches_published = 0
        self.turn = anyio.Lock(fast_acquire=True)  # at the writer
        self._context = context
        self._replica = replica
        self._ingest = ingest
        self._checkpointer = checkpointer
        self._writer = writer
        self._decisions: list[tuple[str, bytes | None]] = []
        self._in_flight: Decisions = ()
        self._letters: list[DeadLetter] = []
        self._history = HistoryWriter(writer.history)
        self._produced_millis: list[int] = []
        self._steps = self._bytes = self._notes = 0
        self._consumed = dict.fromkeys(replica.events.offsets, 0) | ingest.committed
        self._offsets_sent_at = -OFFSETS_INTERVAL_SECONDS
        self._committing = self._hurried = self._answers_rebalance = False

    def has_room(self) -> bool:
        return self._steps < MAX_BATCH_STEPS and self._bytes < MAX_BATCH_BYTES and self._notes < MAX_BATCH_NOTES

    @property
    def batches_begun(self) -> int:
        """Once `batches_published` reaches this, all that the engine has decided so far is committed."""
        return self.batches_published + self._committing + bool(self._decisions)

    @property
    def unsent(self) -> Decisions:
        """The decisions that are not known to be committed."""
        return [*self._in_flight, *self._decisions]

    @property
    def has_unsent(self) -> bool:
        return bool(self._in_flight or self._decisions)

    def collect(self, steps: int) -> None:
        """Add to the open batch what the engine has just done."""
        decisions = self._replica.engine.take_decisions()
        self._decisions += decisions
        self._steps += max(1, steps + len(decisions))
        self._notes = self._replica.engine.notes_due
        self._bytes += sum([len(value) for _, value in decisions if value])
        self._bytes += self._history.add(self._replica.engine.take_history())
        if produced := self._ingest.produced_millis:
            self._produced_millis += [produced.pop(key) for key, _ in decisions if key in produced]

    def mark_answered(self) -> None:
        """Every event read so far has its outcome in the open batch or an earlier one."""
        self._consumed = dict(self._replica.events.offsets)
        if self._ingest.rebalances and self._ingest.rebalances.drop_below(self._consumed):
            self._answers_rebalance = True  # so the offsets go with this batch, or a successor would repeat it
        for letter in self._ingest.take_letters():
            self._letters.append(letter)
            self._steps += 1
            self._bytes += size_bytes(letter)
        self._ingest.produced_millis = {} if self._context.latency_listeners else None

    async def run(self) -> None:
        conditions = self._context.conditions
        while True:
            await conditions.until(self._has_work, max(0.0, self._seconds_until_offsets()))
            self._committing = True
            batch = self._seal()
            conditions.notify()
            await self._publish(batch)
            self._committing = False
            self.batches_published += 1
            conditions.notify()

    async def flush(self) -> None:
        self._hurried = True
        self._context.conditions.notify()
        await self._context.conditions.until(lambda: not self._committing and not self._has_work())

    def _has_work(self) -> bool:
        owes_offsets = self._hurried and self._consumed != self._ingest.committed
        return self._steps > 0 or self._checkpointer.wants_snapshot or owes_offsets

    def _seconds_until_offsets(self) -> float:
        moved = self._consumed != self._ingest.committed
        interval = (0.0 if self._hurried else OFFSETS_INTERVAL_SECONDS) if moved else KEEP_ALIVE_SECONDS
        waited = self._context.clock() - self._offsets_sent_at
        return interval - waited if waited >= 0 else 0.0  # the wall clock can be set back

    def _seal(self) -> Batch:
        engine, events = self._replica.engine, self._replica.events
        whole = self._checkpointer.wants_snapshot
        owed = {
            LETTERS: self._ingest.letter_changes(whole=whole),
            REBALANCES: self._ingest.rebalances.changes(whole=whole),
        }
        # First: a snapshot stands in for the changes before it.
        changes = {**engine.take_changes(), **self._replica.versions.take_changes(), **owed}
        snapshot = None
        if whole:
            kept = {section: {key: value for key, value in held.items() if value} for section, held in owed.items()}
            snapshot = {**engine.snapshot(), **self._replica.versions.snapshot(), **kept}
        with_offsets = self._letters or self._answers_rebalance or whole or self._seconds_until_offsets() <= 0.001
        batch = Batch(
            decisions=self._decisions,
            letters=self._letters,
            history=self._history.take(),
            consumed=self._consumed if with_offsets else None,
            produced_millis=self._produced_millis,
            changes=changes,
            snapshot=snapshot,
            events=dict(events.offsets),
            current_at=events.current_at,
        )
        self._in_flight = batch.decisions
        self._decisions, self._letters, self._produced_millis = [], [], []
        self._steps = self._bytes = self._notes = 0
        self._answers_rebalance = False
        return batch

    async def _publish(self, batch: Batch) -> None:
        context, replica = self._context, self._replica
        if batch.decisions or batch.history or batch.consumed is not None:
            async with self.turn:
                await commit(
                    context, replica, self._writer, batch.decisions, batch.letters, batch.consumed, batch.history
                )
        self._in_flight = ()
        now = context.clock()
        if batch.consumed is not None:
            self._ingest.committed, self._offsets_sent_at = batch.consumed, now
        position = Position(batch.events, dict(replica.decisions.offsets), batch.current_at)
        self._checkpointer.advance(position, batch.changes, batch.snapshot)
        if batch.decisions:
            context.announce(batch.decisions)
        if batch.produced_millis:
            seconds = [max(0.0, now - millis / 1000) for millis in batch.produced_millis]
            for listener in context.latency_listeners:
                listener(seconds)
