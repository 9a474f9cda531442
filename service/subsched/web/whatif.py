"""What-if on a running service. Another process works it out, so that scheduling goes on.

A fork has the engine as it is, and answers in the time that the change takes. A worker must first load a snapshot.
"""

import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import anyio
import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from subsched.engine import Engine
from subsched.explain.whatif import Ending, Resumed, what_if_resumed
from subsched.model.api import Problem, WhatIfRequest
from subsched.model.config import Config
from subsched.model.config_text import read_config
from subsched.model.errors import InvalidInput
from subsched.runtime.clock import WallClock
from subsched.runtime.service import Service
from subsched.web import whatif_worker
from subsched.web.fleets import fleet_named, leading_engine
from subsched.web.forking import CAN_FORK, ForkFailed, apart, in_a_fork
from subsched.web.queries import InFleet
from subsched.web.replies import JSON

DEADLINE_SECONDS = 60.0
BYTES_PER_TURN = 1 << 20
NICENESS = 5  # where cores are short, the scheduler goes first


class WhatIfs:
    def __init__(self, service: Service, config: Config) -> None:
        self._service = service
        self._config = config
        self._running = False

    def check_free(self) -> None:
        if self._running:
            raise HTTPException(429, "another what-if is running: try again when it has ended", {"retry-after": "2"})

    async def what_if(self, query: InFleet, body: WhatIfRequest) -> Response:
        """Try events, a drain or a configuration on a copy of the fleet, and give the difference."""
        engine = leading_engine(fleet_named(self._service, query.fleet))
        self.check_free()
        new_config = body.config and read_config("config", BytesIO(msgspec.json.encode(body.config)))  # as a file is
        documents = list(map(bytes, body.events))
        self._running = True
        try:
            with anyio.move_on_after(DEADLINE_SECONDS):
                if new_config is None and (answer := await _ask_fork(engine, documents, body.drain)):
                    return answer
                question = self._config, engine.snapshot(), time.time(), documents, body.drain, new_config
                return await _ask_worker(question)
        finally:
            self._running = False
        raise HTTPException(504, f"the what-if was given up after {DEADLINE_SECONDS:g} s")


async def _ask_fork(engine: Engine, documents: list[bytes], drain: tuple[str, ...]) -> Response | None:
    """None where a fork will not do: another package's plugin may have threads or connections."""
    clock = engine.state.clock
    if not CAN_FORK or not isinstance(clock, WallClock) or any(p.extensions for p in engine.state.profiles.values()):
        return None

    def work() -> bytes:
        _lower_priority(os.getpid())
        simulation = Resumed(engine, clock())
        clock.read = lambda: simulation.now
        try:
            outcome = what_if_resumed(simulation, list(whatif_worker.read_events(documents)), drain, _apart)
        except InvalidInput as error:
            return b"400" + msgspec.json.encode(Problem(str(error)))
        return b"200" + msgspec.json.encode(outcome)

    try:
        answer = await in_a_fork(work, DEADLINE_SECONDS)
    except OSError:  # as where the system promises no memory that it lacks
        return None
    except ForkFailed as failure:
        raise _failed(failure) from None
    return Response(answer[3:], int(answer[:3]), media_type=JSON)


def _apart(play: Callable[[], Ending]) -> Ending:
    """An event can be refused only as it is applied, for a limit of the whole fleet."""

    def caught() -> Ending | InvalidInput:
        try:
            return play()
        except InvalidInput as error:
            return error

    if isinstance(result := apart(caught), InvalidInput):
        raise result
    return result


def _failed(status: object) -> HTTPException:
    return HTTPException(500, f"the what-if's worker process failed, with exit status {status}")


async def _ask_worker(question: object) -> Response:
    """If this is cancelled, the worker is killed. Its own session keeps a terminal's Ctrl-C from it."""
    command = [sys.executable, "-P", "-m", whatif_worker.__name__]
    reading, writing = os.pipe()
    async with anyio.create_task_group() as tasks:
        with open(reading, "rb") as source:  # closing it ends the thread, if the worker has not read everything
            tasks.start_soon(anyio.to_thread.run_sync, _hand_over, question, os.fdopen(writing, "wb", BYTES_PER_TURN))
            async with await anyio.open_process(command, stdin=source, stderr=None, start_new_session=True) as worker:
                _lower_priority(worker.pid)
                assert worker.stdout
                answer = b"".join([chunk async for chunk in worker.stdout])
    if worker.returncode not in (0, whatif_worker.REFUSED):
        raise _failed(worker.returncode)
    return Response(answer, 400 if worker.returncode else 200, media_type=JSON)


def _lower_priority(pid: int) -> None:
    """For a worker it is done from outside, since its imports take a second. Linux may weigh a whole session."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, os.nice(0) + NICENESS)
        Path(f"/proc/{pid}/autogroup").write_text(str(NICENESS))


def _hand_over(question: object, pipe: BinaryIO) -> None:
    """Each write lets the event loop run. A process pool pickles all at once, which stops it for seconds."""
    with suppress(BrokenPipeError), pipe:
        pickler = pickle.Pickler(pipe)
        pickler.fast = True  # no table of the objects seen: growing it would stop the loop too
        pickler.dump(question)
