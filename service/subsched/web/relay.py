"""A standby asks the leader what it cannot answer itself, so that one address can stand for all instances.

The leader's address is its instance name, which the group hands to every member. That name is only a claim: a
loopback address means something else on each machine. So a token goes there only once it answers as the leader.
"""

import ssl
from contextlib import nullcontext

import anyio
import httpx
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from subsched.web.connections import max_connections
from subsched.web.fleets import OnlyTheLeader
from subsched.web.replies import refusal
from subsched.web.slots import Slots

RELAYED = "subsched-relayed"  # a request with this header goes no further
ASKED_HEADERS = ("authorization", "content-type")
ANSWERED_HEADERS = ("content-type", "retry-after", "www-authenticate")
PROBE_SECONDS = 3.0
ANSWER_SECONDS = 70.0  # above the leader's own deadlines, and below the client's
KEEP_ALIVE_SECONDS = 2.0  # the leader closes an idle connection after 5
MAX_BODIES = 4


class Relay:
    def __init__(self) -> None:
        self._http: httpx.AsyncClient | None = None
        self._bodies = Slots(MAX_BODIES, "bodies for the leader")

    async def respond(self, request: Request, error: Exception) -> Response:
        """The leader judges the caller's own token, so a standby lends it no rights."""
        assert isinstance(error, OnlyTheLeader)
        if error.leader is None or RELAYED in request.headers:
            return await refusal(request, error)
        try:
            async with self._bodies.held() if request.method == "POST" else nullcontext():
                return await self._ask(request, error.fleet, error.leader.rstrip("/"))
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as failure:
            cause = f"{error.detail}, which cannot be asked: {str(failure) or 'it does not answer'}"
            return await refusal(request, HTTPException(503, cause, error.headers))

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()

    async def _ask(self, request: Request, fleet: str, leader: str) -> Response:
        if not leader.startswith(("http://", "https://")):
            raise httpx.InvalidURL("its --instance is not a URL")
        http = await self._client()
        with anyio.fail_after(PROBE_SECONDS):
            readiness = (await http.get(f"{leader}/readyz")).text
        if f"{fleet}: leader" not in (line.partition(",")[0] for line in readiness.splitlines()):
            raise httpx.InvalidURL("what answers there does not lead the fleet")
        with anyio.fail_after(ANSWER_SECONDS):
            answer = await http.request(
                request.method,
                leader + request.scope["raw_path"].decode("latin-1"),
                params={**request.query_params, "fleet": fleet},  # its first fleet may be another
                headers={name: request.headers[name] for name in ASKED_HEADERS if name in request.headers},
                content=bytes(getattr(request.state, "body", b"")),
            )
        headers = {name: answer.headers[name] for name in ANSWERED_HEADERS if name in answer.headers}
        return Response(answer.content, answer.status_code, headers)

    async def _client(self) -> httpx.AsyncClient:
        if self._http is None:
            trust = await anyio.to_thread.run_sync(ssl.create_default_context)  # it reads many files
            limits = httpx.Limits(max_connections=max_connections() // 8, keepalive_expiry=KEEP_ALIVE_SECONDS)
            self._http = self._http or httpx.AsyncClient(
                headers={RELAYED: "1"}, verify=trust, limits=limits, timeout=None, trust_env=False
            )
        return self._http
