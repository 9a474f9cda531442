"""Serving HTTP beside the service, for as long as it runs."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
import structlog
import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from subsched.model.api import API_PREFIX
from subsched.runtime.settings import is_loopback
from subsched.web.address import Address
from subsched.web.app import App
from subsched.web.connections import Connections, limit_buffers
from subsched.web.guard import METRICS_PATH, PROBE_PATHS, Access, guarded
from subsched.web.pacing import Pacer
from subsched.web.replies import problem
from subsched.web.tokens import Tokens

SHUTDOWN_SECONDS = 1
API_SHARE, API_REST_SECONDS = 0.2, 1.0  # of the loop while scheduling has work, and the longest rest
PROBE_SHARE, PROBE_REST_SECONDS = 0.05, 0.01  # apart, so that a crowd cannot make the instance look dead
SPARE_SCRAPES = 4  # over the bound on requests: it is then that metrics are wanted
OWN_LANES = (METRICS_PATH, f"{API_PREFIX}/decisions")

log = structlog.get_logger()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are for the service, which must commit before anything ends."""
        yield


@asynccontextmanager
async def serving(app: App, listener: socket.socket, tokens: Tokens) -> AsyncIterator[None]:
    address = Address.of(listener)
    access = Access(is_loopback(address.host), tokens, app.reading_paths)
    pacer = Pacer(app.activity.is_busy, API_SHARE, API_REST_SECONDS)
    probe_pacer = Pacer(app.activity.is_busy, PROBE_SHARE, PROBE_REST_SECONDS)
    connections = Connections(pacer)
    limit_buffers(listener)
    settings = uvicorn.Config(
        _admitting(app, access, pacer, probe_pacer, max_requests=connections.most * 3 // 4),
        http=connections.protocol,  # type: ignore[arg-type]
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
    if not access.on_loopback and not tokens.required:
        log.warning("only health and metrics are served: set SUBSCHED_TOKEN or SUBSCHED_TOKEN_FILE for the rest")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(server.serve, [listener])
        async with anyio.create_task_group() as chores:
            chores.start_soon(tokens.follow)
            chores.start_soon(connections.drop_stalled)
            yield
            chores.cancel_scope.cancel()
        app.decisions.end_streams()
        connections.drop_blocked()
        server.should_exit = True
    await app.relay.close()


def _admitting(app: App, access: Access, pacer: Pacer, probe_pacer: Pacer, max_requests: int) -> ASGIApp:
    """There are fewer requests than connections, and probes are not counted, so one always gets through."""
    under_way = 0

    async def refuse(scope: Scope, receive: Receive, send: Send) -> None:
        cause = f"{max_requests} requests and streams are under way: try again later"
        await problem(503, cause, {"retry-after": "2"})(scope, receive, send)

    serve, serve_none = guarded(app, access), guarded(refuse, access)

    async def admit(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal under_way
        path = scope["path"]
        is_probe = path in PROBE_PATHS
        if is_probe or under_way >= max_requests + SPARE_SCRAPES * (path == METRICS_PATH):
            await probe_pacer.run((serve if is_probe else serve_none)(scope, receive, send), is_probe)
            return
        under_way += 1
        try:
            await pacer.run(serve(scope, receive, send), path if path in OWN_LANES else scope["method"] == "POST")
        finally:
            under_way -= 1

    return admit
