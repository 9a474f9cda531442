"""Writes to the events topic what it is owed: see `debts`.

A producer may update a key at any moment, and a record of ours that landed after that update would undo it. So each
write is conditional: it is committed only if none of its keys has a record that the leader had not read.
"""

import anyio

from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.runtime.committer import Committer
from subsched.runtime.context import FleetContext
from subsched.runtime.debts import ANY_PARTITION
from subsched.runtime.ingest import Ingest
from subsched.runtime.ports import Mend, Offsets, Record, Writer, covers
from subsched.runtime.replica import Replica

MIN_PAUSE_SECONDS = 0.25
TOMBSTONE_PAUSE_SECONDS = 2.0  # they are in no hurry, and each write holds up the decisions
MAX_KEYS_AT_ONCE = 2000
MAX_BYTES_AT_ONCE = 4 << 20
MAX_FAILURE_PAUSE_SECONDS = 600.0
LOSS = "a rebuild without a checkpoint may miss objects, and deleted keys stay in the topic"


class Mender:
    def __init__(
        self, context: FleetContext, replica: Replica, ingest: Ingest, committer: Committer, writer: Writer
    ) -> None:
        self._context = context
        self._replica = replica
        self._debts = replica.versions.debts
        self._ingest = ingest
        self._committer = committer
        self._writer = writer
        self._keys_at_once = MAX_KEYS_AT_ONCE
        self._settled_at: Offsets = {}
        self._is_paying = False

    async def run(self) -> None:
        context, debts = self._context, self._debts
        await context.conditions.until(lambda: debts.keys)
        if not self._writer.max_event_bytes:
            context.warn_once("no right to Write the events topic, so it is not mended", loss=LOSS)
            return
        if context.failed_mends:  # each ends a term, so one that always fails must not keep the fleet from working
            await anyio.sleep(min(2 ** min(context.failed_mends, 16) - 2, MAX_FAILURE_PAUSE_SECONDS))
        while True:
            await context.conditions.until(lambda: debts.keys)
            # A delete or a request must be answered before its tombstone lets compaction take it.
            if not debts.settled:
                debts.settled, self._settled_at = set(debts.keys), dict(self._replica.events.offsets)
            await context.conditions.until(lambda: debts.is_urgent, TOMBSTONE_PAUSE_SECONDS)
            debts.is_urgent, is_answered = False, covers(self._ingest.committed, self._settled_at)
            objects = self._replica.versions.objects
            tombstones = [key for key in debts.keys if key in debts.settled and key not in objects]
            await self._pay([*(tombstones if is_answered else ()), *(key for key in debts.keys if key in objects)])
            if is_answered:
                debts.settled.clear()
            await anyio.sleep(MIN_PAUSE_SECONDS)

    async def flush(self, timeout_seconds: float) -> None:
        def is_done() -> bool:
            return not self._writer.max_event_bytes or not (self._debts.is_urgent or self._is_paying)

        await self._context.conditions.until(is_done, timeout_seconds)

    async def _pay(self, keys: list[str]) -> None:
        """From the last. Those that meet a newer record are left to the next round."""
        context, events = self._context, self._replica.events
        while keys:
            self._is_paying = True
            ends = await events.find_ends()
            await context.conditions.until(lambda: covers(events.offsets, ends))  # noqa: B023
            async with self._committer.turn:
                if mends := self._take_mends(keys):
                    context.failed_mends += 1
                    is_written = await self._writer.mend(mends, dict(events.offsets), self._is_newer)
                    context.failed_mends = 0
                    context.counters.mended_events += is_written * len(mends)
                    self._debts.is_urgent |= not is_written and any(mend.value for mend in mends)
                    self._keys_at_once = (
                        min(2 * self._keys_at_once, MAX_KEYS_AT_ONCE) if is_written else len(mends) // 2
                    )
            self._is_paying = False
            context.conditions.notify()

    def _is_newer(self, record: Record) -> bool:
        """A producer that repeats a bad or stale record without a pause must not keep the good one out."""
        try:
            events = decode_record(record.key, record.value)
        except InvalidInput:
            return False
        return not all(map(self._replica.engine.is_stale, events))

    def _take_mends(self, keys: list[str]) -> list[Mend]:
        mends, size = list[Mend](), 0
        for _ in range(min(len(keys), max(1, self._keys_at_once))):
            mends += (some := self._mends_of(keys.pop()))
            if (size := size + sum(len(mend.value or b"") for mend in some)) >= MAX_BYTES_AT_ONCE:
                break
        return mends

    def _mends_of(self, key: str) -> list[Mend]:
        replica, debts = self._replica, self._debts
        value, partitions = replica.versions.objects.get(key), debts.partitions(key)
        if value is None and key not in debts.settled:
            return []
        if value is None:
            partitions.discard(ANY_PARTITION)
            if not partitions or key in replica.engine.decisions or not _may_be_deleted(key):  # an orphan's stays
                debts.forgive(key)
                return []
        elif len(key.encode()) + len(value) > self._writer.max_event_bytes:
            self._context.logger.error("an object is too large for the events topic", key=key, loss=LOSS)
            debts.forgive(key)
            return []
        # With its own time, it cannot pass for newer than a later version in another partition.
        origin = replica.versions.origins.find(key) if len(replica.events.offsets) > 1 else None
        timestamp = origin.timestamp if origin and origin.timestamp >= 0 else None
        if key in debts.absent:
            timestamp = round(replica.current_at_start * 1000)
        places: list[int | None] = [*sorted(partitions - {ANY_PARTITION})]
        return [Mend(key.encode(), value, partition, timestamp) for partition in places or [None]]


def _may_be_deleted(key: str) -> bool:
    """A Rejection's key is free in form, and its tombstone must not become a dead letter."""
    try:
        decode_record(key.encode(), None)
    except InvalidInput:
        return False
    return True
