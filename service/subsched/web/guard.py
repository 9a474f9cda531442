"""Who may ask for what: the bearer tokens, and the checks that keep other sites' pages out.

On loopback there need be no token, so a browser on the same machine is the way in for a stranger. A page of another
site is known by its Origin. A page whose own name was pointed at 127.0.0.1 (DNS rebinding) is known by its Host.
On any other address the token does both jobs, since a browser never adds it by itself.
"""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import anyio
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from subsched.model.api import API_PREFIX
from subsched.runtime.settings import is_loopback
from subsched.web import audit
from subsched.web.replies import problem
from subsched.web.tokens import VARIABLE_BY_ROLE, Caller, Tokens

DASHBOARD = Path(__file__).with_name("dashboard")
PAGE = DASHBOARD / "index.html"
STATIC_PREFIX = "/static"
PROBE_PATHS = ("/healthz", "/readyz")
METRICS_PATH = "/metrics"
OPENAPI_PATH = "/openapi.json"
OPEN_PATHS = (*PROBE_PATHS, METRICS_PATH)
READING_METHODS = ("GET", "HEAD", "OPTIONS")

SAFETY_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


@dataclass(frozen=True)
class Access:
    on_loopback: bool
    tokens: Tokens
    reading_paths: Collection[str] = ()  # these change nothing, whatever the method

    def is_change(self, request: Request) -> bool:
        return request.method not in READING_METHODS and request.scope["path"] not in self.reading_paths

    def identify(self, request: Request) -> Caller:
        return self.tokens.identify(request.headers.get("authorization", ""))

    def refusal(self, request: Request, caller: Caller) -> Response | None:
        path, headers = request.scope["path"], request.headers
        host = headers.get("host", "localhost").lower()
        if self.on_loopback and not caller.has_token and not is_loopback(_without_port(host)):
            return problem(403, "this service listens on loopback, and answers only to localhost or a loopback address")
        if _from_another_site(path, host, headers):
            return problem(403, "requests from another site's page are refused")
        if caller.role == "read-only" and self.is_change(request):
            cause = f"this token is read-only: a change needs the one in the service's {VARIABLE_BY_ROLE['full']}"
            return problem(403, cause, {"www-authenticate": 'Bearer error="insufficient_scope"'})
        if caller.has_token or path in OPEN_PATHS or (self.on_loopback and not self.tokens.required):
            return None
        if not self.tokens.required:
            return problem(
                403, "the service is not on loopback: start it with SUBSCHED_TOKEN or SUBSCHED_TOKEN_FILE set"
            )
        # A browser cannot send a token until the dashboard has asked for one, nor with a link. These hold no data.
        if path.startswith(f"{STATIC_PREFIX}/") or path == OPENAPI_PATH:
            return None
        challenge = {"www-authenticate": "Bearer"}
        if path == "/":
            return FileResponse(PAGE, 401, challenge)
        return problem(401, "the bearer token is missing or wrong; clients read SUBSCHED_TOKEN", challenge)


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _from_another_site(path: str, host: str, headers: Headers) -> bool:
    if "origin" in headers:
        return headers["origin"].lower() not in (f"http://{host}", f"https://{host}")
    # An <img> or a link carries no Origin. A link to the dashboard is welcome.
    return path.startswith(API_PREFIX) and headers.get("sec-fetch-site") in ("cross-site", "same-site")


def guarded(app: ASGIApp, access: Access) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        caller = access.identify(request)

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SAFETY_HEADERS)
                audit.note(status=message["status"])
            elif message.get("more_body") and caller.has_token and not access.identify(request).has_token:
                stream.cancel()
                await anyio.sleep_forever()
            await send(message)

        with audit.audited(request, caller) if access.is_change(request) else nullcontext():
            with anyio.CancelScope() as stream:  # it ends with its token
                await (access.refusal(request, caller) or app)(scope, receive, send_safely)
            if stream.cancel_called:
                await send({"type": "http.response.body"})

    return guard
