"""Keeps an engine warm from both topics, and brings it level with the log when its instance is to lead."""

from collections.abc import Iterator

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from subsched.model.errors import InvalidInput
from subsched.runtime.checkpointer import Checkpointer
from subsched.runtime.committer import commit
from subsched.runtime.context import FleetContext
from subsched.runtime.cursor import StateOutdated
from subsched.runtime.ingest import Ingest
from subsched.runtime.losses import own_offsets, stop_for_lost_topic, stop_unless_accepted, vouches_for_events
from subsched.runtime.ports import Record, Topic, UnreadableBatch, Writer, covers
from subsched.runtime.recovery import load_notes
from subsched.runtime.replica import Replica

VERIFY_CHUNK = 100
VERIFY_PAUSE_SECONDS = 0.5  # by then most events have their decision, so that one check settles both
MAX_LOGGED_ORPHANS = 20
REPLACED = "a topic was made anew"
FILLED_BY_ANOTHER = "another instance has filled the new topic"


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
        if await context.log.identity() != replica.info.identity:
            raise StateOutdated(REPLACED)
        last = await context.log.committed()
        committed = own_offsets(last, replica.info)
        decided, produced = await replica.decisions.find_ends(), await replica.events.find_ends()
        # Offsets past the end were committed on an earlier topic of this name.
        ingest.begin_take_over(committed if covers(produced, committed) else {})
        notes, version = await load_notes(context, replica)
        await context.conditions.until(lambda: covers(replica.decisions.offsets, decided))
        self._following.cancel()
        if replica.refill:
            await commit(context, replica, writer, replica.refill, [], dict.fromkeys(produced, 0) | ingest.committed)
            context.logger.warning("filled the decisions topic again", records=len(replica.refill))
        replica.refill = None
        while not covers(replica.events.offsets, produced):
            await context.conditions.until(lambda: covers(replica.events.offsets, produced) or ingest.full)
            if ingest.full:
                read = replica.events.offsets.items()
                ingest.committed = {part: max(offset, ingest.committed.get(part, 0)) for part, offset in read}
                await commit(context, replica, writer, [], ingest.take_letters(), ingest.committed)
                context.conditions.notify()
        if vouches_for_events(last, replica.info):
            if replica.is_salvaged and replica.versions.debts.absent:  # it holds objects that the other did not
                raise StateOutdated(FILLED_BY_ANOTHER)
            replica.may_lack_events = False
        if replica.may_lack_decisions:
            self._check_decisions_are_there()
        self._checkpointer.forget_notes(notes, version)
        unknown = self._unknown_clusters() if replica.may_lack_events else []  # before it adopts: a status may name any
        replica.engine.lead(notes)
        ingest.lead()
        orphans = replica.engine.orphans()
        if replica.may_lack_events:
            self._check_events_are_there(orphans or unknown)
        if frozen := replica.engine.frozen():
            context.logger.warning("the configuration lacks profiles in use; their placements are frozen", count=frozen)
        if orphans:
            context.logger.warning(
                "orphaned decisions keep their placement", count=len(orphans), first=orphans[:MAX_LOGGED_ORPHANS]
            )

    def _unknown_clusters(self) -> list[str]:
        fleet = self._replica.engine.state.fleet
        clusters, rows = fleet.clusters, sorted(fleet.ledger.bound_clusters())
        return [clusters.names[row] for row in rows if clusters.objects[row] is None and not clusters.deleted[row]]

    def _check_events_are_there(self, missing: list[str]) -> None:
        """Deleting the events topic deletes its offsets. But they also expire, so look at what is missing."""
        if missing:
            self._stop(Topic.EVENTS, f"has no committed offsets and nothing of {missing[0]}")
        elif self._replica.store_error and self._replica.engine.decisions and not self._context.accept_gap:
            raise self._replica.store_error  # no decision shows a cordon or a quota, and the checkpoint may have them
        self._replica.may_lack_events = False

    def _check_decisions_are_there(self) -> None:
        """Offsets that have passed a subscription say that it was decided."""
        engine, answered = self._replica.engine, self._ingest.answered_keys
        if not engine.decisions and (missing := answered & engine.state.subscriptions.keys()):
            self._stop(Topic.DECISIONS, f"is empty though {min(missing)} was answered")
        self._replica.may_lack_decisions = False
        answered.clear()

    def _stop(self, lost: Topic, evidence: str) -> None:
        if self._replica.store_error and not self._context.accept_gap:  # the checkpoint may well have them
            raise self._replica.store_error
        stop_for_lost_topic(self._context, lost, evidence)

    def wants_events(self) -> bool:
        return True

    def events_applied(self, count: int) -> None:
        self._unverified = True
        self._checkpointer.gather({**self._replica.engine.take_changes(), **self._replica.versions.take_changes()})

    def has_room(self) -> bool:
        return True

    def consume(self, partition: int, records: Iterator[Record]) -> None:
        learned = []
        for record in records:
            if self._replica.refill is not None:
                raise StateOutdated(FILLED_BY_ANOTHER)
            if type(record) is UnreadableBatch:  # revisions could be used again, and room promised twice
                where = f"offset {record.offset} of partition {partition} of the decisions topic"
                stop_unless_accepted(self._context, f"the records at {where} cannot be read ({record.cause})")
                continue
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
