"""Keeps the checkpoint in step with what the log has committed, without ever holding up scheduling.

Changes gather here, and are written on top of the version that they follow from. Where the store has any other
(it was flushed or rolled back, or another instance wrote), or too much has gathered, the whole state is written anew.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from uuid import uuid4

import anyio
from msgspec import Struct

from subsched.runtime.context import FleetContext
from subsched.runtime.losses import is_being_written, is_related
from subsched.runtime.ports import (
    Changes,
    CheckpointConflict,
    CheckpointDamaged,
    CheckpointStore,
    Entries,
    Head,
    Offsets,
    StoreBusy,
    StoreError,
    StoreShared,
)
from subsched.runtime.replica import CHECKPOINT_FORMAT, NOTES, Replica

MAX_PENDING_ENTRIES = 100_000
WRITE_INTERVAL_SECONDS = 0.2
IDLE_WRITE_SECONDS = 5.0  # an idle leader writes just the head: it keeps the checkpoint young, and finds a loss
MAX_RETRY_SECONDS = 10.0

Snapshot = Mapping[str, Entries]


class Position(Struct, frozen=True):
    events: Offsets
    decisions: Offsets
    time: float


class Checkpointer:
    def __init__(self, context: FleetContext, replica: Replica) -> None:
        self.wants_snapshot = False
        self.written_at = context.clock()
        self.error = ""
        self.is_shared = False
        self._context = context
        self._replica = replica
        self._version = replica.version
        # What leads from `_version`, or from the write under way, to `_position`. None: only a rewrite can get there.
        self._pending: dict[str, dict[str, bytes | None]] | None = {} if replica.version else None
        self._position: Position | None = None
        self._written: Position | None = None
        self._unconfirmed: tuple[Position, Head, Changes] | None = None
        self._snapshot: tuple[Snapshot, Position] | None = None
        self._hurried = False

    def gather(self, changes: Changes) -> None:
        """Take changes that hold nothing which the log has not committed."""
        if self._pending is None:
            return
        for section, entries in changes.items():
            self._pending.setdefault(section, {}).update(entries)
        if sum(map(len, self._pending.values())) > MAX_PENDING_ENTRIES:
            self._pending = None

    def forget_notes(self, keys: Iterable[str], version: str | None) -> None:
        """Delete the notes of a stored version: a new leader's engine reports those that it keeps."""
        if version != self._version:
            self._pending = None
        self.gather({NOTES: dict.fromkeys(keys)})

    def advance(self, position: Position, changes: Changes, snapshot: Snapshot | None) -> None:
        """Take a committed batch, and the whole state after it if that was wanted."""
        if snapshot is None:
            self.gather(changes)
        else:
            self._snapshot, self._pending, self.wants_snapshot = (snapshot, position), {}, False
        self._position = position

    async def run(self, store: CheckpointStore) -> None:
        conditions = self._context.conditions
        await conditions.until(lambda: self._position)
        pause_seconds = WRITE_INTERVAL_SECONDS
        while True:
            try:
                await self._save(store)
                self._succeeded()
                pause_seconds = WRITE_INTERVAL_SECONDS
            except StoreBusy:
                pass
            except StoreError as error:
                self._failed(error)
                pause_seconds = min(2 * pause_seconds, MAX_RETRY_SECONDS)
            except (CheckpointConflict, CheckpointDamaged) as error:
                self._context.logger.warning("the checkpoint will be written anew", cause=str(error))
                self._pending = self._unconfirmed = self._written = None
            if self._hurried:
                await anyio.sleep(WRITE_INTERVAL_SECONDS / 10)
            await conditions.until(lambda: self._hurried, pause_seconds)
            await conditions.until(self._is_behind, IDLE_WRITE_SECONDS)

    async def flush(self, timeout_seconds: float) -> None:
        self._hurried = True
        self._context.conditions.notify()
        await self._context.conditions.until(lambda: not self._is_behind(), timeout_seconds)
        if self._is_behind():
            self._context.logger.warning("leaving the checkpoint behind the log", cause=self.error or "out of time")

    def _is_behind(self) -> bool:
        return self._written is not self._position

    async def _save(self, store: CheckpointStore) -> None:
        if self._pending is None or self._version is None:
            await self._rewrite(store)
            return
        if self._unconfirmed is None:
            assert self._position
            self._unconfirmed, self._pending = (self._position, self._head(self._position), self._pending), {}
        # A write whose outcome is unknown is repeated as it was, since nothing else is sure to fit on top of it.
        position, head, changes = self._unconfirmed
        await store.write(self._version, head, changes)
        self._version, self._written, self._unconfirmed = head.version, position, None

    async def _rewrite(self, store: CheckpointStore) -> None:
        self._version = self._unconfirmed = self._written = None
        # The snapshot comes with a commit, which proves that this instance still led after it read the version.
        # So a deposed leader can never replace what its successor wrote.
        expected = await store.version()
        await self._check_not_shared(store, expected)
        self.wants_snapshot = True
        self._context.conditions.notify()
        await self._context.conditions.until(lambda: self._snapshot)
        assert self._snapshot
        (snapshot, position), self._snapshot = self._snapshot, None
        head = self._head(position)
        await store.replace(expected, head, snapshot)
        self._version, self._written = head.version, position
        self._context.counters.checkpoint_rewrites += 1
        self._context.logger.info("wrote the whole checkpoint", entries=sum(map(len, snapshot.values())))

    async def _check_not_shared(self, store: CheckpointStore, version: str | None) -> None:
        """A checkpoint of other topics is replaced only once nobody writes it."""
        head, identity = None, self._replica.info.identity
        with suppress(CheckpointDamaged):
            head = await store.head() if version else None
        if head is None or head.log in self._context.outlived_logs or is_related(head.log, identity):
            return
        if await is_being_written(store, version):
            raise StoreShared(
                f"another deployment, with the topics {head.log}, keeps its checkpoint under the same keys: "
                "give each its own SUBSCHED_REDIS_PREFIX"
            )
        self._context.logger.warning("replacing a checkpoint of other topics", topics=head.log)

    def _head(self, position: Position) -> Head:
        # Where nothing was read since, the state is as young as the cursor.
        events = self._replica.events
        time = events.current_at if events.offsets == position.events else position.time
        return Head(
            CHECKPOINT_FORMAT, uuid4().hex, self._replica.info.identity, position.events, position.decisions, time
        )

    def _succeeded(self) -> None:
        if self.error:
            self._context.logger.info("the checkpoint store is back")
        self.error, self.is_shared, self.written_at = "", False, self._context.clock()
        self._context.counters.checkpoint_writes += 1
        self._context.conditions.notify()

    def _failed(self, error: StoreError) -> None:
        if isinstance(error, StoreShared) and not self.is_shared:
            self.is_shared = True
            self._context.logger.error("the checkpoint store is shared; scheduling goes on", cause=str(error))
        elif not self.error:
            self._context.logger.warning("cannot write the checkpoint; scheduling goes on", cause=str(error))
        self.error = str(error)
        self._context.counters.checkpoint_failures += 1
