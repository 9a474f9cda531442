"""Appends the engine's own events to the events topic, so that a rebuild knows them.

They state facts and may be repeated, so they go outside the transaction, where a refusal cannot stop a decision.
"""

from itertools import islice

import anyio

from subsched.engine import Engine
from subsched.runtime.context import FleetContext
from subsched.runtime.ports import Denied, LogError, Message

MAX_PENDING_EVENTS = 100_000
EVENTS_PER_SEND = 1000
MIN_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 60.0
LOSS = "a rebuild without a checkpoint will not know a cluster's last known capacity"


class OwnEvents:
    def __init__(self, context: FleetContext, engine: Engine) -> None:
        self._context = context
        self._engine = engine
        self._pending: dict[str, bytes | None] = {}  # only the last of a key matters
        self._failing = False

    def collect(self) -> None:
        if events := self._engine.take_events():
            self._pending.update(events)
            if (excess := len(self._pending) - MAX_PENDING_EVENTS) > 0:
                self._context.warn_once("too many own events are unsent, and the oldest are dropped", loss=LOSS)
                for key in list(islice(self._pending, excess)):
                    del self._pending[key]

    async def run(self) -> None:
        context, retry_seconds = self._context, MIN_RETRY_SECONDS
        while True:
            await context.conditions.until(lambda: self._pending)
            try:
                await self._send_pending()
            except Denied as error:  # tried again all the same, since the right may be granted
                context.warn_once("no right to Write the events topic; scheduling goes on", loss=LOSS, cause=str(error))
            except LogError as error:
                if not self._failing:
                    context.logger.warning("cannot write own events yet", cause=str(error))
            else:
                self._failing, retry_seconds = False, MIN_RETRY_SECONDS
                continue
            self._failing = True
            context.conditions.notify()
            await anyio.sleep(retry_seconds)
            retry_seconds = min(2 * retry_seconds, MAX_RETRY_SECONDS)

    async def flush(self, timeout_seconds: float) -> None:
        await self._context.conditions.until(lambda: self._failing or not self._pending, timeout_seconds)

    async def _send_pending(self) -> None:
        # These are rare, so no producer is kept open for them.
        async with self._context.log.producer() as producer:
            while sending := list(islice(self._pending.items(), EVENTS_PER_SEND)):
                await producer.send([Message(key.encode(), value) for key, value in sending])
                for key, value in sending:
                    if key in self._pending and self._pending[key] == value:
                        del self._pending[key]
                self._context.conditions.notify()
