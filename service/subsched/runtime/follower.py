"""Keeps an engine warm from both topics, and brings it level with the log when its instance is to lead."""

from collections.abc import Iterator

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from subsched.model.errors import InvalidInput
from subsched.runtime.checkpointer import Checkpointer
from subsched.runtime.committer import commit
from subsched.runtime.context import FleetContext
from subsched.runtime.ingest import Ingest
from subsched.runtime.ports import Record, Writer, covers
from subsched.runtime.recovery import Replica, load_notes

VERIFY_CHUNK = 100
VERIFY_PAUSE_SECONDS = 0.5  # by then most events have their decision, so that one check settles both
MAX_LOGGED_ORPHANS = 20


class Follower:
    def __init__(self, context: FleetContext, replica: Replica, ingest: Ingest, checkpointer: Checkpointer) -> None:
        self.warm = False
        self._context = context
        self._replica = replica
        self._ingest = ingest
        self._checkpointer = checkpointer
        self._following = anyio.CancelScope()
        self._unverified = True
        ingest.downstream = self

    async def start(self, tasks: TaskGroup) -> None:
        """Read the decisions, then the events, as far as they go now. Both readers stay behind in `tasks`."""
        replica, conditions = self._replica, self._context.conditions
        tasks.start_soon(self._follow)
        decided = await replica.decisions.find_ends()
        await conditions.until(lambda: covers(replica.decisions.offsets, decided))
        tasks.start_soon(replica.events.follow, self._ingest)
        produced = await replica.events.find_ends()
        await conditions.until(lambda: covers(replica.events.offsets, produced) or self._ingest.full)
        if replica.version is None or covers(self._ingest.committed, produced):  # a leader's notes have what is due
            replica.engine.forget_openings()
        self.warm = True

    async def take_over(self, writer: Writer) -> None:
        """With every predecessor fenced: read all that they wrote and read, and have the engine lead."""
        context, replica, ingest = self._context, self._replica, self._ingest
        committed = await context.log.committed_offsets()
        decided, produced = await replica.decisions.find_ends(), await replica.events.find_ends()
        # Offsets past the end were committed on an earlier topic of this name.
        ingest.begin_take_over(committed if covers(produced, committed) else {})
        notes, version = await load_notes(context, replica.info)
        await context.conditions.until(lambda: covers(replica.decisions.offsets, decided))
        self._following.cancel()
        while not covers(replica.events.offsets, produced):
            await context.conditions.until(lambda: covers(replica.events.offsets, produced) or ingest.full)
            if ingest.full:
                read = replica.events.offsets.items()
                ingest.committed = {part: max(offset, ingest.committed.get(part, 0)) for part, offset in read}
                await commit(context, writer, [], ingest.take_letters(), ingest.committed)
                context.conditions.notify()
        self._checkpointer.forget_notes(notes, version)
        replica.engine.lead(notes)
        ingest.lead()
        if orphans := replica.engine.orphans():
            context.logger.warning(
                "orphaned decisions keep their placement", count=len(orphans), first=orphans[:MAX_LOGGED_ORPHANS]
            )

    def wants_events(self) -> bool:
        return True

    def events_applied(self, count: int) -> None:
        self._unverified = True
        self._checkpointer.gather(self._replica.engine.take_changes())

    def has_room(self) -> bool:
        return True

    def consume(self, partition: int, records: Iterator[Record]) -> None:
        learned = []
        for record in records:
            key = (record.key or b"").decode(errors="replace")
            try:
                self._replica.engine.learn(key, record.value)
            except InvalidInput as error:
                self._context.logger.error(
                    "skipping a record that is no decision", partition=partition, offset=record.offset, cause=str(error)
                )
            else:
                learned.append((key, record.value))
        self.events_applied(0)
        if self.warm and learned:
            self._context.announce(learned)

    async def _follow(self) -> None:
        with self._following:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._replica.decisions.follow, self)
                while True:
                    await self._context.conditions.until(lambda: self.warm and self._unverified)
                    await anyio.sleep(VERIFY_PAUSE_SECONDS)
                    self._unverified = False
                    while self._replica.engine.verify(VERIFY_CHUNK) == VERIFY_CHUNK:
                        await checkpoint()
