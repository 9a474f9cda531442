"""Who may ask: the bearer token, and the checks that keep other sites' pages out.

On loopback there need be no token, so a browser on the same machine is the way in for a stranger. A page of another
site is known by its Origin. A page whose own name was pointed at 127.0.0.1 (DNS rebinding) is known by its Host.
On any other address the token does both jobs, since a browser never adds it by itself.
"""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import FileResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from subsched.model.api import API_PREFIX, Problem
from subsched.runtime.settings import is_loopback
from subsched.web.replies import reply

DASHBOARD = Path(__file__).with_name("dashboard")
PAGE = DASHBOARD / "index.html"
STATIC_PREFIX = "/static"
OPEN_PATHS = ("/healthz", "/readyz", "/metrics")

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
    token: str | None = field(repr=False)

    def refusal(self, path: str, headers: Headers) -> Response | None:
        host = headers.get("host", "localhost").lower()
        has_token = self._has_token(headers)
        if self.on_loopback and not has_token and not is_loopback(_without_port(host)):
            return _forbidden("this service listens on loopback, and answers only to localhost or a loopback address")
        if _from_another_site(path, host, headers):
            return _forbidden("requests from another site's page are refused")
        if has_token or path in OPEN_PATHS or (self.on_loopback and self.token is None):
            return None
        if self.token is None:
            return _forbidden("the service is not on loopback: start it with SUBSCHED_TOKEN or SUBSCHED_TOKEN_FILE set")
        # A browser cannot send a token until the dashboard has asked for one. Its files hold no data.
        if path.startswith(f"{STATIC_PREFIX}/"):
            return None
        challenge = {"www-authenticate": "Bearer"}
        if path == "/":
            return FileResponse(PAGE, 401, challenge)
        return reply(Problem("the bearer token is missing or wrong; clients read SUBSCHED_TOKEN"), 401, challenge)

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self.token is None or scheme.lower() != "bearer":
            return False
        return secrets.compare_digest(given.strip().encode("latin-1"), self.token.encode())


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _from_another_site(path: str, host: str, headers: Headers) -> bool:
    if "origin" in headers:
        return headers["origin"].lower() not in (f"http://{host}", f"https://{host}")
    # An <img> or a link carries no Origin. A link to the dashboard is welcome.
    return path.startswith(API_PREFIX) and headers.get("sec-fetch-site") in ("cross-site", "same-site")


def _forbidden(cause: str) -> Response:
    return reply(Problem(cause), 403)


def guarded(app: ASGIApp, access: Access) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SAFETY_HEADERS)
            await send(message)

        responder = access.refusal(scope["path"], Headers(scope=scope)) or app
        await responder(scope, receive, send_safely)

    return guard
