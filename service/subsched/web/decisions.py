"""Committed decisions, for those who watch: the latest few, and a stream of all."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from functools import partial

import anyio
import anyio.lowlevel
import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from subsched.engine import Engine
from subsched.runtime.context import Decisions as Records
from subsched.runtime.fleet_runner import FleetRunner
from subsched.runtime.service import Service
from subsched.web.feed import Feed, Reader
from subsched.web.fleets import fleet_named, warm_engine
from subsched.web.paging import KEYS_PER_TURN, copied, in_turns
from subsched.web.queries import Following, InFleet
from subsched.web.replies import JSON_LINES
from subsched.web.slots import Slots

RECENT_DECISIONS = 40
MAX_CATCHING_UP = 32  # each holds a copy of every key
DECISIONS_PER_BATCH = 2000
WRITE_BYTES = 64 << 10
IDLE_SECONDS = 5.0
UP_TO_DATE = b"\n"


Write = Callable[[bytes], Awaitable[None]]


class _Stream(Response):
    """Starlette's would write from another task, whose time the pacer does not see."""

    def __init__(self, serve: Callable[[Receive, Send], Awaitable[None]]) -> None:
        self._serve = serve

    async def __call__(self, _: Scope, receive: Receive, send: Send) -> None:
        await self._serve(receive, send)


class Decisions:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._catching_up = Slots(MAX_CATCHING_UP, "streams of the current decisions")
        self.feed_by_fleet = {name: Feed() for name in service.fleets}
        for name, fleet in service.fleets.items():
            fleet.decision_listeners.append(self.feed_by_fleet[name].add)
        self._recent_by_fleet = {name: _keep_recent(fleet) for name, fleet in service.fleets.items()}

    async def recent_decisions(self, query: InFleet) -> object:
        """Show the latest decisions."""
        recent = self._recent_by_fleet[fleet_named(self._service, query.fleet).name]
        return {"items": [msgspec.Raw(value) for value in reversed(recent)]}

    async def follow_decisions(self, query: Following) -> Response:
        """Stream decisions, one a line. A blank line means that the reader is up to date."""
        return _Stream(partial(self._stream, fleet_named(self._service, query.fleet), query.current))

    def end_streams(self) -> None:
        for feed in self.feed_by_fleet.values():
            for reader in feed.readers:
                reader.cut_off()

    async def _stream(self, fleet: FleetRunner, with_current: bool, receive: Receive, send: Send) -> None:
        """It ends with the engine that it began on: what a new one reads while it loads is told to nobody."""

        async def write(lines: bytes) -> None:
            await anyio.lowlevel.checkpoint_if_cancelled()  # one that is cut off must not hear that it is up to date
            await send({"type": "http.response.body", "body": lines, "more_body": True})

        async def end_on_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            tasks.cancel_scope.cancel()

        async with AsyncExitStack() as slot:
            if with_current:
                await slot.enter_async_context(self._catching_up.held())
            engine, feed = warm_engine(fleet), self.feed_by_fleet[fleet.name]
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(end_on_disconnect)
                with feed.reading(tasks.cancel_scope.cancel) as reader:
                    headers = [(b"content-type", JSON_LINES.encode())]
                    await send({"type": "http.response.start", "status": 200, "headers": headers})
                    if not with_current or await _catch_up(fleet, engine, feed, reader, write):
                        await slot.aclose()
                        await _follow(fleet, engine, feed, reader, write)
                tasks.cancel_scope.cancel()
        await send({"type": "http.response.body"})


async def _catch_up(fleet: FleetRunner, engine: Engine, feed: Feed, reader: Reader, write: Write) -> bool:
    """Writes those that have not changed since the reader began. The feed keeps the others for it.

    They are read in batches: after a what-if's fork, to touch them all at once would stop the loop for long.
    """
    changed: dict[str, None] = {}  # the garbage collector would walk a set
    position = reader.position
    async for keys in in_turns(copied(engine.decisions), DECISIONS_PER_BATCH):
        values = list(map(engine.decisions.get, keys))
        # The engine runs ahead of its commits. Once they have caught up, the feed has each of its changes.
        if not await fleet.flushed() or fleet.engine is not engine:
            return False
        recent, position = feed.keys_from(position), feed.end
        async for some in in_turns(recent, KEYS_PER_TURN):
            changed |= dict.fromkeys(some)
        await _write_lines((value for key, value in zip(keys, values, strict=True) if key not in changed), write)
    return True


async def _follow(fleet: FleetRunner, engine: Engine, feed: Feed, reader: Reader, write: Write) -> None:
    idle = True
    while fleet.engine is engine:
        await _write_lines((value for _, value in feed.take(reader)), write)
        if idle:
            await write(UP_TO_DATE)
        with anyio.move_on_after(IDLE_SECONDS) as waiting:
            await feed.wait(reader)
        idle = waiting.cancelled_caught and reader.position == feed.end


def _keep_recent(fleet: FleetRunner) -> deque[bytes]:
    recent: deque[bytes] = deque(maxlen=RECENT_DECISIONS)

    def keep(records: Records) -> None:
        # At most every second record is a tombstone.
        recent.extend(value for _, value in records[-2 * RECENT_DECISIONS :] if value)

    fleet.decision_listeners.append(keep)
    return recent


async def _write_lines(values: Iterable[bytes | None], write: Write) -> None:
    lines: list[bytes] = []
    size_bytes = 0
    for value in filter(None, values):
        lines.append(value)
        size_bytes += len(value)
        if size_bytes >= WRITE_BYTES:
            await write(b"\n".join([*lines, b""]))
            lines, size_bytes = [], 0
            await anyio.lowlevel.checkpoint()
    if lines:
        await write(b"\n".join([*lines, b""]))
