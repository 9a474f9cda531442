"""Bounds on what clients can hold: connections, and the bytes that wait for them to read."""

import asyncio
import resource
import socket
import time
from functools import partial
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from subsched.web.pacing import Pacer

MAX_CONNECTIONS = 1024
MAX_UNSENT_BYTES = 64 << 20  # over all connections
SOCKET_BUFFER_BYTES = 128 << 10  # or the kernel holds megabytes for each, and hides a slow reader's progress
IDLE_SECONDS = 10.0  # with no request in hand: the time to send the head of one
STALLED_SECONDS = 60.0
CHECK_SECONDS = 1.0


def max_connections() -> int:
    """Some descriptors are left for Kafka and Redis."""
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MAX_CONNECTIONS if descriptors == resource.RLIM_INFINITY else min(MAX_CONNECTIONS, descriptors * 3 // 4)


class Connections:
    def __init__(self, pacer: Pacer) -> None:
        self.pacer = pacer
        self.most = max_connections()
        self.protocol = partial(_Connection, self)
        self._open: set[_Connection] = set()
        self._unsent_bytes_by_blocked: dict[_Connection, int] = {}  # the longest blocked first

    def add(self, connection: "_Connection") -> None:
        """The longest idle makes room. Refusing the newest would shut the probes out."""
        self._open.add(connection)
        if len(self._open) > self.most:
            self._drop(min(self._open, key=lambda each: (each.has_request, each.active_at)))

    def remove(self, connection: "_Connection") -> None:
        self._open.discard(connection)
        self.unblock(connection)

    def block(self, connection: "_Connection") -> None:
        blocked = self._unsent_bytes_by_blocked
        blocked[connection] = connection.transport.get_write_buffer_size()
        while len(blocked) > 1 and sum(blocked.values()) > MAX_UNSENT_BYTES:
            self._drop(next(iter(blocked)))

    def unblock(self, connection: "_Connection") -> None:
        self._unsent_bytes_by_blocked.pop(connection, None)

    async def drop_stalled(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            for connection in [each for each in self._open if each.is_stalled()]:
                self._drop(connection)

    def drop_blocked(self) -> None:
        for connection in list(self._unsent_bytes_by_blocked):
            self._drop(connection)

    def _drop(self, connection: "_Connection") -> None:
        self.remove(connection)
        connection.transport.abort()  # closing would wait until all is sent


class _Connection(H11Protocol):
    def __init__(self, connections: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.active_at = time.monotonic()
        self._all = connections
        self._unsent_bytes = 0
        self._is_discarding = False
        self._resuming: asyncio.Task[None] | None = None

    @property
    def has_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def is_stalled(self) -> bool:
        unsent_bytes = self.transport.get_write_buffer_size()
        if unsent_bytes != self._unsent_bytes or (self.has_request and not unsent_bytes):
            self._unsent_bytes, self.active_at = unsent_bytes, time.monotonic()
        return time.monotonic() - self.active_at > (
            STALLED_SECONDS if unsent_bytes or self._is_discarding else IDLE_SECONDS
        )

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._all.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._all.remove(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        started = time.perf_counter()
        super().data_received(data)
        self._all.pacer.charge(time.perf_counter() - started)
        # The rest of a refused body is read and thrown away, so that its sender gets to see the answer.
        self._is_discarding = self.cycle is not None and not self.has_request
        if self._is_discarding and not self._resuming:
            self.flow.pause_reading()
            self._resuming = asyncio.create_task(self._resume_in_turn())

    def on_response_complete(self) -> None:
        self.active_at = time.monotonic()
        super().on_response_complete()  # type: ignore[no-untyped-call,unused-ignore]

    def pause_writing(self) -> None:
        super().pause_writing()
        self._all.block(self)

    def resume_writing(self) -> None:
        self.active_at = time.monotonic()
        self._all.unblock(self)
        super().resume_writing()

    async def _resume_in_turn(self) -> None:
        await self._all.pacer.turn("refused bodies")
        self._resuming = None
        if not self.transport.is_closing():
            self.flow.resume_reading()


def limit_buffers(listener: socket.socket) -> None:
    """Its connections inherit them."""
    for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
        listener.setsockopt(socket.SOL_SOCKET, option, SOCKET_BUFFER_BYTES)
