"""Schedules a fleet: the loop on the queue, its backoff task, the timers and the sweep, beside the committer."""

import math
from collections.abc import Callable

import anyio
from anyio.lowlevel import checkpoint

from subsched.queue import QueueClosed
from subsched.runtime.checkpointer import Checkpointer
from subsched.runtime.committer import Committer
from subsched.runtime.context import SLICE_SECONDS, FleetContext
from subsched.runtime.ingest import Ingest
from subsched.runtime.mender import Mender
from subsched.runtime.own_events import OwnEvents
from subsched.runtime.ports import Writer
from subsched.runtime.replica import Replica

SWEEP_SECONDS = 300.0
ATTEMPTS_PER_CLOCK_READ = 128
SINGLE_ATTEMPTS_PER_CLOCK_READ = 16
MAX_SLICE_ATTEMPTS = 1000
MAX_UNANSWERED_EVENTS = 20_000  # how far ingest may run ahead of the cycle
FINAL_CHECKPOINT_SECONDS = 2.0  # the successor is waiting, and can do without
FINAL_EVENTS_SECONDS = 1.0


class Leader:
    def __init__(
        self, context: FleetContext, replica: Replica, ingest: Ingest, checkpointer: Checkpointer, writer: Writer
    ) -> None:
        self._context = context
        self._engine = replica.engine
        self._ingest = ingest
        self._checkpointer = checkpointer
        self.committer = Committer(context, replica, ingest, checkpointer, writer)
        self._mender = Mender(context, replica, ingest, self.committer, writer)
        self._own_events = OwnEvents(context, replica.engine)
        self._unanswered_events = 0
        self._attempts_owed: int | None = None  # while ingest waits for the cycle: before it may go on
        self._closed = False

    async def run(self, should_end: Callable[[], bool]) -> None:
        """Lead until told to end; then close the queue, commit and checkpoint. Any error leaves the engine unusable."""
        self._ingest.downstream = self
        self.events_applied(0)
        async with anyio.create_task_group() as saving:
            saving.start_soon(self.committer.run)
            saving.start_soon(self._own_events.run)
            saving.start_soon(self._mender.run)
            if self._context.store:
                saving.start_soon(self._checkpointer.run, self._context.store)
            async with anyio.create_task_group() as scheduling:
                for task in (self._engine.queue.run, self._schedule, self._fire_timers, self._sweep):
                    scheduling.start_soon(task)
                await self._context.conditions.until(should_end)
                self._closed = True
                self._engine.queue.close()
                scheduling.cancel_scope.cancel()
            await self.committer.flush()
            if self._context.store:
                await self._checkpointer.flush(FINAL_CHECKPOINT_SECONDS)
            await self._own_events.flush(FINAL_EVENTS_SECONDS)
            await self._mender.flush(FINAL_EVENTS_SECONDS)
            async with self.committer.turn:  # a transaction that is left open holds up every reader of the events
                saving.cancel_scope.cancel()

    def wants_events(self) -> bool:
        return self._has_room() and self._attempts_owed is None

    def events_applied(self, count: int) -> None:
        self._unanswered_events += count
        if self._unanswered_events >= MAX_UNANSWERED_EVENTS or self._ingest.full:
            # Counted, not "until activeQ is empty": retries alone can keep it from ever emptying.
            self._attempts_owed = self._engine.queue.active_count
        self._stepped(count)

    def _has_room(self) -> bool:
        return not self._closed and self.committer.has_room()

    def _next_timer(self) -> float:
        due = self._engine.next_timer()
        return math.inf if due is None else due

    def _stepped(self, steps: int) -> None:
        self.committer.collect(steps)
        self._own_events.collect()
        paid = self._attempts_owed is not None and self._attempts_owed <= 0
        if paid or (not self._engine.queue.active_count and self._next_timer() > self._context.clock()):
            self.committer.mark_answered()
            self._unanswered_events, self._attempts_owed = 0, None
        self._context.conditions.notify()

    async def _schedule(self) -> None:
        engine, clock = self._engine, self._context.clock
        while True:
            await self._context.conditions.until(self._has_room)
            try:
                item = await engine.queue.pop()
            except QueueClosed:
                return
            deadline = clock() + SLICE_SECONDS
            engine.attempt(item)
            attempts = 1
            while engine.queue.active_count and attempts < MAX_SLICE_ATTEMPTS and clock() < deadline:
                attempts += engine.drain(ATTEMPTS_PER_CLOCK_READ, SINGLE_ATTEMPTS_PER_CLOCK_READ)
            if self._attempts_owed is not None:
                self._attempts_owed = min(self._attempts_owed - attempts, engine.queue.active_count)
            self._stepped(attempts)
            await checkpoint()

    async def _fire_timers(self) -> None:
        conditions, clock = self._context.conditions, self._context.clock
        while True:
            due = self._next_timer()
            if due > clock():
                await conditions.until(lambda: self._next_timer() < due, due - clock())  # noqa: B023
                continue
            await conditions.until(self._has_room)
            self._engine.settle()
            self._stepped(0)
            await checkpoint()

    async def _sweep(self) -> None:
        while True:
            await anyio.sleep(SWEEP_SECONDS)
            self._engine.sweep()
            self._stepped(0)
