"""One fleet on one instance, as a series of terms.

A term recovers an engine, follows the log as a standby, and leads if the group says so. It ends when the instance
stops leading, or on any error from the log: a transaction's outcome is then unknown, so the engine is dropped.
"""

from collections.abc import Callable
from dataclasses import dataclass

import anyio

from subsched.engine import Engine
from subsched.explain.drains import DrainStarts
from subsched.runtime import collector
from subsched.runtime.bridging import Bridge
from subsched.runtime.checkpointer import Checkpointer
from subsched.runtime.committer import Committer
from subsched.runtime.context import FleetContext
from subsched.runtime.cursor import StateOutdated
from subsched.runtime.follower import FILLED_BY_ANOTHER, REPLACED, Follower
from subsched.runtime.ingest import Ingest
from subsched.runtime.leader import Leader
from subsched.runtime.losses import EventsLost, own_offsets, vouches_for_events
from subsched.runtime.mark import read_mark
from subsched.runtime.ports import LogError, Membership, Offsets, StoreError, TopicMissing, covers
from subsched.runtime.recovery import Recovery
from subsched.runtime.refusals import Refusals
from subsched.runtime.replica import Replica
from subsched.runtime.salvage import remains_of
from subsched.runtime.status import FleetStatus, Role

PROBE_SECONDS = 1.0
MISSING_PROBES = 5  # whoever deleted a topic gets this long to make it anew, with settings of their own
CONFIRM_RETRY_SECONDS = 0.2
MIN_RETRY_SECONDS = 0.1
MAX_RETRY_SECONDS = 3.0


@dataclass
class Term:
    replica: Replica
    ingest: Ingest
    checkpointer: Checkpointer
    committer: Committer | None = None
    is_warm: bool = False
    config_differs: bool = False  # from the leader's
    outage: str = ""  # why the last probe of the log failed


class FleetRunner:
    def __init__(self, context: FleetContext) -> None:
        self.name = context.name
        self.log = context.log
        self.counters = context.counters
        self.decision_listeners = context.decision_listeners
        self.latency_listeners = context.latency_listeners
        self.bridge: Bridge | None = None
        self._context = context
        self._recovery = Recovery(context)
        self._role: Role = "recovering"
        self._reason = "starting"
        self._term: Term | None = None
        self._membership: Membership | None = None
        self._assigned = self._stopping = self._prepared = False
        self._released_objects = 0
        self._running: anyio.CancelScope | None = None

    @property
    def engine(self) -> Engine | None:
        """For reading only. Each term has its own."""
        return self._term.replica.engine if self._term and self._role != "recovering" else None

    @property
    def history_problem(self) -> str:
        """Why this leader writes no history, else empty."""
        return self._context.history_problem if self._role == "leader" else ""

    @property
    def owed_objects(self) -> int:
        """How many objects the events topic lacks the last good version of."""
        versions = self._term.replica.versions if self._term else None
        return len(versions.debts.keys.keys() & versions.objects.keys()) if versions else 0

    @property
    def refusals(self) -> Refusals:
        return self._term.replica.versions.refusals if self._term else Refusals()

    @property
    def drain_starts(self) -> DrainStarts | None:
        return self._term.ingest.drain_starts if self._term else None

    @property
    def has_unsent_decisions(self) -> bool:
        return bool(self._term and self._term.committer and self._term.committer.has_unsent)

    @property
    def leads(self) -> bool:
        return self._role == "leader" and self._term is not None

    def status(self) -> FleetStatus:
        term = self._term
        reason = (term and term.outage) or self._reason
        checkpointer = term.checkpointer if term and self._role == "leader" and self._context.store else None
        return FleetStatus(
            fleet=self.name,
            role=self._role,
            ready=not reason,
            reason=reason,
            leader=self._membership.leader(self.name) if self._membership else None,
            lag=term.replica.events.lag if term else 0,
            checkpoint_age_seconds=self._context.clock() - checkpointer.written_at if checkpointer else None,
            checkpoint_error=checkpointer.error if checkpointer else "",
            checkpoint_shared=bool(checkpointer and checkpointer.is_shared),
            config_differs=bool(term and term.config_differs and self._role == "standby"),
        )

    async def until(self, holds: Callable[[], object]) -> None:
        """Wait for a condition on the role or the engine."""
        await self._context.conditions.until(holds)

    async def committed(self, offsets: Offsets) -> None:
        """Wait until this instance leads, and has committed the outcome of the events below these offsets."""
        await self._context.conditions.until(
            lambda: self._role == "leader" and self._term and covers(self._term.ingest.committed, offsets)
        )

    async def flushed(self) -> bool:
        """Wait until all that the engine has decided so far is committed. False if the engine was dropped first."""
        term = self._term
        if term is None or (committer := term.committer) is None:
            return True
        begun = committer.batches_begun
        await self._context.conditions.until(lambda: committer.batches_published >= begun or self._term is not term)
        return committer.batches_published >= begun

    async def prepared(self) -> None:
        """Wait until the fleet is as ready to be led as waiting can make it."""
        await self._context.conditions.until(lambda: self._prepared)

    def join(self, membership: Membership) -> None:
        self._membership = membership
        self._context.conditions.notify()

    def assign(self, assigned: bool) -> None:
        self._assigned = assigned
        self._context.conditions.notify()

    def stop(self) -> None:
        self._stopping = True
        if self._running and self._role != "leader":  # only a leader has anything to finish
            self._running.cancel()
        self._context.conditions.notify()

    async def run(self) -> None:
        """Run until stopped. Raises EventsLost if the fleet is to be led from a log with a gap."""
        retry_seconds = MIN_RETRY_SECONDS
        with anyio.CancelScope() as self._running:
            while not self._stopping:
                started_at = self._context.clock()
                error = await self._try_term()
                if self._stopping:
                    break
                if isinstance(error, EventsLost | StoreError):
                    self._prepared = True
                if isinstance(error, EventsLost) and await self._is_assigned():
                    self._become("stopped", str(error))
                    self._recovery.remains = None
                    raise error
                if error and str(error) != self._reason:
                    self._context.logger.warning("recovering after an error", cause=str(error))
                self._become("recovering", str(error or "reloading to stand by"))
                lasted = self._context.clock() - started_at > MAX_RETRY_SECONDS
                retry_seconds = MIN_RETRY_SECONDS if lasted else min(2 * retry_seconds, MAX_RETRY_SECONDS)
                del error  # its traceback holds the dropped engine
                await self._context.conditions.until(lambda: self._stopping, retry_seconds)
                collector.collect_released(self._released_objects)  # by now the loop has let go of its tasks
                self._released_objects = 0
        self._become("stopped", "stopped")

    async def _try_term(self) -> BaseException | None:
        failure: BaseException | None = None
        try:
            await self._run_term()
        except* (LogError, StoreError, EventsLost) as errors:
            failure = errors
            while isinstance(failure, BaseExceptionGroup):
                failure = failure.exceptions[0]
        finally:
            if self._term:
                self._keep_remains(self._term)
                self._released_objects = len(self._term.replica.versions.objects)
                collector.release(self._term.replica.engine)
                self._term = None
        return failure

    def _keep_remains(self, term: Term) -> None:
        """If a topic was deleted, they may be the only copy. Those that this term began with stay until it has led."""
        replica = term.replica
        if term.committer:
            self._recovery.remains = remains_of(replica, [*term.committer.unsent, *replica.engine.take_decisions()])
        elif term.is_warm and not self._recovery.remains and not replica.is_salvaged and not replica.may_lack_events:
            self._recovery.remains = remains_of(replica, ())

    async def _run_term(self) -> None:
        context = self._context
        replica = await self._recovery.recover()
        with collector.releasing_on_error(replica.engine):
            ingest = Ingest(context, replica, own_offsets(await context.log.committed(), replica.info))
        checkpointer = Checkpointer(context, replica)
        self._term = term = Term(replica, ingest, checkpointer)
        self._become("recovering", "reading the topics")
        follower = Follower(context, replica, ingest, checkpointer)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._probe, term)
            await follower.start(tasks)
            self._prepared = term.is_warm = True
            self._become("standby", "")
            await self._wait_for_assignment()
            async with context.log.writer() as writer:
                context.history_problem = writer.history.problem
                if context.history_problem:
                    context.warn_once("no history is kept; scheduling goes on", cause=context.history_problem)
                await follower.take_over(writer)
                context.counters.takeovers += 1
                leader = Leader(context, replica, ingest, checkpointer, writer)
                term.committer, self._recovery.remains = leader.committer, None
                self._become("leader", "")
                await leader.run(lambda: self._stopping or not self._assigned)
            tasks.cancel_scope.cancel()

    async def _wait_for_assignment(self) -> None:
        while True:
            await self._context.conditions.until(lambda: self._assigned and self._membership)
            if await self._is_assigned():
                return
            await anyio.sleep(CONFIRM_RETRY_SECONDS)

    async def _is_assigned(self) -> bool:
        return self._assigned and self._membership is not None and await self._membership.confirm(self.name)

    async def _probe(self, term: Term) -> None:
        """A reader cannot tell an outage from an idle topic, so ask the log something."""
        missing = 0
        while True:
            await anyio.sleep(PROBE_SECONDS)
            try:
                if await self.log.identity() != term.replica.info.identity:
                    raise StateOutdated(REPLACED)
                await term.replica.events.find_ends()
                if self._role != "leader":
                    await self._probe_as_standby(term)
            except LogError as error:
                missing = missing + 1 if isinstance(error, TopicMissing) else 0
                if isinstance(error, StateOutdated) or missing >= MISSING_PROBES:
                    raise
                if not term.outage:
                    self._context.logger.warning("Kafka is away", cause=str(error))
                term.outage = str(error)
                continue
            missing = 0
            if term.outage:
                self._context.logger.info("Kafka is back")
                term.outage = ""

    async def _probe_as_standby(self, term: Term) -> None:
        await term.replica.decisions.find_ends()
        committed = await self.log.committed()
        if term.ingest.is_taking_over:  # which knows better, and may be committing further offsets
            return
        if term.ingest.holds_any:
            term.ingest.note_committed(own_offsets(committed, term.replica.info))
        if vouches_for_events(committed, term.replica.info):
            term.replica.may_lack_events = False
            if term.replica.is_salvaged and term.replica.refill is None:
                raise StateOutdated(FILLED_BY_ANOTHER)
        mark, own = read_mark(committed.mark), self._context.config_digest
        leaders = mark.config if mark and mark.config else own
        if leaders != own and not term.config_differs:
            self._context.logger.warning("the leader has another configuration", leaders=leaders, own=own)
        term.config_differs = leaders != own

    def _become(self, role: Role, reason: str) -> None:
        if role != self._role:
            self._context.logger.info("role changed", role=role)
        self._role, self._reason = role, reason
        self._context.conditions.notify()
