"""The network between one instance and some servers, which can be cut."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Self

CHUNK_BYTES = 1 << 16


class Proxy:
    """Forwards TCP from each address to its target, while it is open as a context."""

    def __init__(self, target_by_address: Mapping[str, str]) -> None:
        self._target_by_listener = {
            socket.create_server(_split(address)): _split(target) for address, target in target_by_address.items()
        }
        self._clients: set[socket.socket] = set()
        self._is_refusing = False
        self._flowing = threading.Event()
        self._flowing.set()

    @contextmanager
    def cut(self, *, silently: bool) -> Iterator[None]:
        """A silent cut holds all bytes back and delivers them afterwards, as TCP does. Any other closes connections."""
        if silently:
            self._flowing.clear()
        else:
            self._refuse()
        try:
            yield
        finally:
            self._is_refusing = False
            self._flowing.set()

    def __enter__(self) -> Self:
        for listener in self._target_by_listener:
            _spawn(self._accept, listener)
        return self

    def __exit__(self, *_: object) -> None:
        self._refuse()
        for listener in self._target_by_listener:
            _hang_up(listener)
            listener.close()

    def _refuse(self) -> None:
        self._is_refusing = True
        for client in self._clients.copy():
            _hang_up(client)

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                _spawn(self._serve, listener.accept()[0], self._target_by_listener[listener])

    def _serve(self, client: socket.socket, target: tuple[str, int]) -> None:
        self._clients.add(client)
        self._flowing.wait()
        with client, suppress(OSError):
            if not self._is_refusing:
                with socket.create_connection(target) as server:
                    answering = _spawn(self._forward, server, client)
                    self._forward(client, server)
                    answering.join()
        self._clients.discard(client)

    def _forward(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while chunk := source.recv(CHUNK_BYTES):
                self._flowing.wait()
                sink.sendall(chunk)
        self._flowing.wait()
        _hang_up(sink)


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host, int(port)


def _spawn(job: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=job, args=arguments, daemon=True)
    thread.start()
    return thread


def _hang_up(connection: socket.socket) -> None:
    """Unlike `close`, this wakes the thread that waits on it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
