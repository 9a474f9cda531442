"""Serving HTTP beside the service, for as long as it runs."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
import structlog
import uvicorn

from subsched.runtime.settings import is_loopback
from subsched.web.address import Address
from subsched.web.app import App
from subsched.web.guard import Access, guarded

SHUTDOWN_SECONDS = 1

log = structlog.get_logger()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are for the service, which must commit before anything ends."""
        yield


@asynccontextmanager
async def serving(app: App, listener: socket.socket, token: str | None) -> AsyncIterator[None]:
    address = Address.of(listener)
    access = Access(is_loopback(address.host), token)
    settings = uvicorn.Config(
        guarded(app, access),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = _Server(settings)
    log.info("serving HTTP", url=address.url)
    if not access.on_loopback and token is None:
        log.warning("only health and metrics are served: set SUBSCHED_TOKEN or SUBSCHED_TOKEN_FILE for the rest")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(server.serve, [listener])
        yield
        app.decisions.end_streams()
        server.should_exit = True
