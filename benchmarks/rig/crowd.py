"""A crowd of HTTP clients, in a process of its own and on bare sockets, so that it takes little of the machine."""

import asyncio
import multiprocessing
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from multiprocessing.connection import Connection

from chaos.waiting import PATIENCE_SECONDS, Failure

READ_BYTES = 1 << 20
SLOW_READ_BYTES = 8 << 10
SLOW_PAUSE_SECONDS = 0.1
RETRY_SECONDS = 1.0
LOST = 0  # in place of a status: the connection ended first


@dataclass(frozen=True)
class Crowd:
    """Each client asks again as soon as it has its answer, or a second after a refusal."""

    host: str
    port: int
    readers: int
    paths: Sequence[str]  # which each reader goes through in turn
    stream_path: str
    prompt_streams: int
    slow_streams: int
    stalled_streams: int
    posters: int
    post_paths: Sequence[str]
    body: bytes


@dataclass
class Tally:
    reads_by_status: Counter[int] = field(default_factory=Counter)
    posts_by_status: Counter[int] = field(default_factory=Counter)
    read_seconds: list[float] = field(default_factory=list)
    prompt_bytes: int = 0
    prompt_streams_ended: int = 0


@contextmanager
def pressing(crowd: Crowd) -> Iterator[Tally]:
    """The tally is filled in on exit."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=[crowd, theirs])
    process.start()
    theirs.close()
    try:
        _receive(ours)
        tally = Tally()
        yield tally
        ours.send(None)
        vars(tally).update(vars(_receive(ours)))
    finally:
        process.kill()
        process.join()


def _receive(pipe: Connection) -> object:
    with suppress(EOFError):
        if pipe.poll(PATIENCE_SECONDS):
            return pipe.recv()
    raise Failure("the process of the HTTP clients does not answer")


def _run(crowd: Crowd, pipe: Connection) -> None:
    asyncio.run(_Clients(crowd).run(pipe))


class _Clients:
    def __init__(self, crowd: Crowd) -> None:
        self._crowd = crowd
        self._tally = Tally()

    async def run(self, pipe: Connection) -> None:
        crowd = self._crowd
        clients = [
            *(self._read(number) for number in range(crowd.readers)),
            *(self._post(number) for number in range(crowd.posters)),
            *(self._follow_promptly() for _ in range(crowd.prompt_streams)),
            *(self._follow_slowly() for _ in range(crowd.slow_streams)),
            *(self._stall() for _ in range(crowd.stalled_streams)),
        ]
        async with asyncio.TaskGroup() as tasks:
            for client in clients:
                tasks.create_task(client)
            pipe.send(None)
            await asyncio.to_thread(pipe.recv)
            pipe.send(self._tally)

    async def _read(self, number: int) -> None:
        paths = islice(cycle(self._crowd.paths), number, None)
        while True:
            status = LOST
            async with self._connected() as (reader, writer):
                for path in paths:
                    asked, status = time.perf_counter(), LOST
                    writer.write(_head("GET", path))
                    if (status := await _status_of_answer(reader)) != 200:
                        break
                    self._tally.reads_by_status[status] += 1
                    self._tally.read_seconds.append(time.perf_counter() - asked)
            self._tally.reads_by_status[status] += 1

    async def _post(self, number: int) -> None:
        for path in islice(cycle(self._crowd.post_paths), number, None):
            status = LOST
            async with self._connected() as (reader, writer):
                writer.write(_head("POST", path, len(self._crowd.body)))
                writer.write(self._crowd.body)
                await writer.drain()
                status = await _status_of_answer(reader)
            self._tally.posts_by_status[status] += 1

    async def _follow_promptly(self) -> None:
        while True:
            async with self._following(self._crowd.stream_path) as reader:
                while chunk := await reader.read(READ_BYTES):
                    self._tally.prompt_bytes += len(chunk)
            self._tally.prompt_streams_ended += 1

    async def _follow_slowly(self) -> None:
        while True:
            async with self._following(f"{self._crowd.stream_path}?current=true") as reader:
                while await reader.read(SLOW_READ_BYTES):
                    await asyncio.sleep(SLOW_PAUSE_SECONDS)

    async def _stall(self) -> None:
        async with self._following(f"{self._crowd.stream_path}?current=true"):
            await asyncio.Event().wait()

    @asynccontextmanager
    async def _following(self, path: str) -> AsyncIterator[asyncio.StreamReader]:
        async with self._connected() as (reader, writer):
            writer.write(_head("GET", path, connection="close"))
            yield reader

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        reader, writer = await asyncio.open_connection(self._crowd.host, self._crowd.port)
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            yield reader, writer
        writer.transport.abort()
        await asyncio.sleep(RETRY_SECONDS)


def _head(method: str, path: str, length: int = 0, connection: str = "keep-alive") -> bytes:
    headers = f"host: localhost\r\nconnection: {connection}\r\ncontent-type: application/json\r\n"
    return f"{method} {path} HTTP/1.1\r\n{headers}content-length: {length}\r\n\r\n".encode()


async def _status_of_answer(reader: asyncio.StreamReader) -> int:
    head = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r\n")[0]))
    return int(head.split()[1])
