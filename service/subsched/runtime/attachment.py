"""A bridge's hold on a fleet that this instance leads: events go in, and committed decisions come out."""

from collections.abc import Awaitable, Callable, Sequence

import anyio
from anyio.lowlevel import checkpoint

from subsched.engine import Engine
from subsched.model.decision import Decision, decode_decision
from subsched.runtime.context import Decisions
from subsched.runtime.fleet_runner import FleetRunner
from subsched.runtime.ports import Message, Offsets, Producer

DECODED_PER_TURN = 1000


class Attachment:
    def __init__(self, fleet: FleetRunner, engine: Engine, producer: Producer, identity: str) -> None:
        self.engine = engine  # for reading only; it may be ahead of `decisions`
        self.identity = identity  # of the log, whose decisions these are
        self.decisions: dict[str, Decision] = {}  # the last of each subscription that has one
        self.listeners: list[Callable[[Decision], None]] = []
        self._fleet, self._producer = fleet, producer
        self._sent: Offsets = {}

    @property
    def is_level(self) -> bool:
        """Whether the engine has decided nothing beyond `decisions`."""
        return not self._fleet.has_unsent_decisions

    def objects(self) -> dict[str, bytes]:
        """The event that is in force under each key."""
        return self.engine.state.store.objects.entries.copy()

    async def send(self, messages: Sequence[Message]) -> None:
        """Raises LogError."""
        if messages:
            self._sent |= await self._producer.send(messages)

    async def settle(self) -> None:
        """Wait until `decisions` has the outcome of all that was sent."""
        await self._fleet.committed(self._sent)

    def hear(self, decisions: Decisions) -> None:
        for key, encoded in decisions:
            if encoded is not None:
                decision = self.decisions[key] = decode_decision(encoded)
                if decision.phase == "Deleted":
                    del self.decisions[key]
                for listener in self.listeners:
                    listener(decision)


async def while_leading(fleet: FleetRunner, work: Callable[[Attachment], Awaitable[None]]) -> None:
    """Wait until this instance leads, and do some work until that term ends. Raises LogError."""
    await fleet.until(lambda: fleet.leads)
    engine = fleet.engine
    assert engine is not None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_attach, fleet, engine, work)
        await fleet.until(lambda: fleet.engine is not engine)
        tasks.cancel_scope.cancel()


async def _attach(fleet: FleetRunner, engine: Engine, work: Callable[[Attachment], Awaitable[None]]) -> None:
    async with fleet.log.producer() as producer:
        attachment = Attachment(fleet, engine, producer, await fleet.log.identity())
        # The engine is ahead of what is announced, so its decisions count only once a later commit has covered them.
        later: list[Decisions] = []
        listener: Callable[[Decisions], None] = later.append
        fleet.decision_listeners.append(relay := lambda decisions: listener(decisions))
        try:
            known = list(engine.decisions.items())
            for first in range(0, len(known), DECODED_PER_TURN):
                attachment.hear(known[first : first + DECODED_PER_TURN])
                await checkpoint()
            if await fleet.flushed():
                for decisions in later:
                    attachment.hear(decisions)
                listener = attachment.hear
                await work(attachment)
        finally:
            fleet.decision_listeners.remove(relay)
