"""Committed decisions, for those who watch: the latest few, and a stream of all."""

from collections import deque
from collections.abc import AsyncIterator, Iterable

import anyio
import anyio.lowlevel
import msgspec
from starlette.responses import Response, StreamingResponse

from subsched.runtime.context import Decisions as Records
from subsched.runtime.fleet_runner import FleetRunner
from subsched.runtime.service import Service
from subsched.web.fleets import fleet_named, warm_engine
from subsched.web.paging import KEYS_PER_TURN, in_turns
from subsched.web.queries import Following, InFleet
from subsched.web.replies import JSON_LINES

RECENT_DECISIONS = 40
MAX_BACKLOG_BYTES = 64 << 20
WRITE_BYTES = 256 << 10
IDLE_SECONDS = 5.0
UP_TO_DATE = b"\n"


class _Backlog:
    """What one reader has yet to be sent. A reader that falls too far behind is cut off, and never waited for."""

    def __init__(self) -> None:
        self.ended = False
        self.changed = anyio.Event()
        self._records: list[tuple[str, bytes | None]] = []
        self._bytes = 0

    def add(self, records: Records) -> None:
        if self._bytes > MAX_BACKLOG_BYTES:
            self.end()
        if not self.ended:
            self._records += records
            self._bytes += sum(len(value) for _, value in records if value)
            self.changed.set()

    def take(self) -> Records:
        records, self._records, self._bytes = self._records, [], 0
        self.changed = anyio.Event()
        return records

    def end(self) -> None:
        self.ended = True
        self._records = []
        self.changed.set()


class Decisions:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._backlogs: set[_Backlog] = set()
        self._recent_by_fleet = {name: _keep_recent(fleet) for name, fleet in service.fleets.items()}

    async def recent_decisions(self, query: InFleet) -> object:
        """Show the latest decisions."""
        recent = self._recent_by_fleet[fleet_named(self._service, query.fleet).name]
        return {"items": [msgspec.Raw(value) for value in reversed(recent)]}

    async def follow_decisions(self, query: Following) -> Response:
        """Stream decisions, one a line. A blank line means that the reader is up to date."""
        fleet = fleet_named(self._service, query.fleet)
        warm_engine(fleet)
        return StreamingResponse(self._stream(fleet, query.current), media_type=JSON_LINES)

    def end_streams(self) -> None:
        for backlog in self._backlogs:
            backlog.end()

    async def _stream(self, fleet: FleetRunner, with_current: bool) -> AsyncIterator[bytes]:
        """It ends with the engine that it began on: what a new one reads while it loads is told to nobody."""
        engine = fleet.engine
        if engine is None:
            return
        backlog = _Backlog()
        self._backlogs.add(backlog)
        fleet.decision_listeners.append(backlog.add)
        try:
            if with_current:
                current: dict[str, bytes | None] = {}
                async for keys in in_turns(list(engine.decisions), KEYS_PER_TURN):
                    current.update((key, engine.decisions.get(key)) for key in keys)
                # The engine runs ahead of its commits. Once they have caught up, the backlog is nowhere older.
                if not await fleet.flushed() or backlog.ended or fleet.engine is not engine:
                    return
                current.update(backlog.take())
                async for lines in _lines(current.values()):
                    yield lines
                del current
            idle = True
            while not backlog.ended and fleet.engine is engine:
                async for lines in _lines(value for _, value in backlog.take()):
                    yield lines
                if idle:
                    yield UP_TO_DATE
                with anyio.move_on_after(IDLE_SECONDS) as waiting:
                    await backlog.changed.wait()
                idle = waiting.cancelled_caught
        finally:
            fleet.decision_listeners.remove(backlog.add)
            self._backlogs.remove(backlog)


def _keep_recent(fleet: FleetRunner) -> deque[bytes]:
    recent: deque[bytes] = deque(maxlen=RECENT_DECISIONS)

    def keep(records: Records) -> None:
        # At most every second record is a tombstone.
        recent.extend(value for _, value in records[-2 * RECENT_DECISIONS :] if value)

    fleet.decision_listeners.append(keep)
    return recent


async def _lines(values: Iterable[bytes | None]) -> AsyncIterator[bytes]:
    lines = bytearray()
    for value in filter(None, values):
        lines += value + b"\n"
        if len(lines) >= WRITE_BYTES:
            yield bytes(lines)
            lines.clear()
            await anyio.lowlevel.checkpoint()
    if lines:
        yield bytes(lines)
