"""What-if on a running service: a copy of the state goes to a worker process, so that scheduling goes on."""

import pickle
import sys
import time
from contextlib import suppress

import anyio
from starlette.exceptions import HTTPException
from starlette.responses import Response

from subsched.model.api import WhatIfRequest
from subsched.model.config import Config
from subsched.runtime.service import Service
from subsched.web import whatif_worker
from subsched.web.fleets import fleet_named, leading_engine
from subsched.web.paging import in_turns
from subsched.web.queries import InFleet
from subsched.web.replies import JSON

DEADLINE_SECONDS = 60.0
ENTRIES_PER_TURN = 2000


class WhatIfs:
    def __init__(self, service: Service, config: Config) -> None:
        self._service = service
        self._config = config
        self._running = False

    async def what_if(self, query: InFleet, body: WhatIfRequest) -> Response:
        """Try events or a drain on a copy of the fleet, and give the difference. Nothing is published."""
        engine = leading_engine(fleet_named(self._service, query.fleet))
        if self._running:
            raise HTTPException(429, "another what-if is running: try again when it has ended", {"retry-after": "2"})
        question = whatif_worker.Question(self._config, time.time(), list(map(bytes, body.events)), body.drain)
        self._running = True
        try:
            with anyio.move_on_after(DEADLINE_SECONDS):
                return await _ask_worker(question, engine.snapshot())
        finally:
            self._running = False
        raise HTTPException(504, f"the what-if was given up after {DEADLINE_SECONDS:g} s")


async def _ask_worker(question: whatif_worker.Question, snapshot: dict[str, dict[str, bytes]]) -> Response:
    """If this is cancelled, the worker is killed. Its own session keeps a terminal's Ctrl-C from it."""
    command = [sys.executable, "-P", "-m", whatif_worker.__name__]
    async with await anyio.open_process(command, stderr=None, start_new_session=True) as worker:
        assert worker.stdin and worker.stdout
        with suppress(anyio.BrokenResourceError, ConnectionError):  # it has died, and its exit status will say so
            await worker.stdin.send(pickle.dumps(question))
            for section, entries in snapshot.items():
                async for chunk in in_turns(entries.items(), ENTRIES_PER_TURN):
                    await worker.stdin.send(pickle.dumps((section, chunk)))
            await worker.stdin.send(pickle.dumps(None))
        answer = b"".join([chunk async for chunk in worker.stdout])
        exit_status = await worker.wait()
    if exit_status not in (0, whatif_worker.REFUSED):
        raise HTTPException(500, f"the what-if's worker process failed, with exit status {exit_status}")
    return Response(answer, 400 if exit_status else 200, media_type=JSON)
