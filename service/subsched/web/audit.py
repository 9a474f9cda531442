"""One log line for each request to change something, whatever comes of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import structlog
from starlette.requests import Request

from subsched.model.names import printable
from subsched.web.tokens import Caller

log = structlog.get_logger()

_line: ContextVar[dict[str, object] | None] = ContextVar("audit_line", default=None)


@contextmanager
def audited(request: Request, caller: Caller) -> Iterator[None]:
    """Of the query only the fleet is logged: a client may have put its token there by mistake."""
    host, port = request.client or ("unknown", 0)
    line: dict[str, object] = {
        "role": caller.role,
        "token": caller.fingerprint,
        "peer": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
        "method": printable(request.method),
        "path": printable(request.scope["path"]),
        "status": None,
    }
    if fleet := request.query_params.get("fleet"):
        line["fleet"] = printable(fleet)
    before = _line.set(line)
    try:
        yield
    finally:
        _line.reset(before)
        (log.info if line["status"] == 200 and not line.get("refused") else log.warning)("change requested", **line)


def note(**details: object) -> None:
    """Add to the line of the request in hand, if it has one."""
    if (line := _line.get()) is not None:
        line.update(details)
