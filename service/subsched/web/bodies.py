"""Reading a request's body, within bounds on its size and time."""

from collections.abc import Awaitable, Callable

import anyio
import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from subsched.model.api import MAX_BODY_BYTES
from subsched.model.errors import InvalidInput
from subsched.web.replies import JSON

SMALL_BODY_BYTES = 64 << 10
BODY_SECONDS = 60.0
STALLED_SECONDS = 10.0


async def read_body(request: Request, wait_for_room: Callable[[], Awaitable[None]]) -> bytearray:
    """Only a large one waits for room, so that large ones cannot hold up the small."""
    # No form can send this type, so it stops other sites' pages even in a browser that names no Origin.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        raise HTTPException(415, f"the body must be sent with Content-Type: {JSON}")
    _check_size(int(request.headers.get("content-length", 0)))
    body, chunks = bytearray(), request.stream()
    deadline = anyio.current_time() + BODY_SECONDS
    try:
        while True:
            with anyio.fail_after(min(STALLED_SECONDS, deadline - anyio.current_time())):
                chunk = await anext(chunks, None)
            if chunk is None:
                return body
            if len(body) <= SMALL_BODY_BYTES < len(body) + len(chunk):
                await wait_for_room()
                deadline = anyio.current_time() + BODY_SECONDS
            body += chunk
            _check_size(len(body))
    except ClientDisconnect as error:
        raise InvalidInput("body: ended early") from error
    except TimeoutError as error:
        cause = f"the body must come within {BODY_SECONDS:g} s, with no pause of {STALLED_SECONDS:g} s"
        raise HTTPException(408, cause, {"connection": "close"}) from error


def decode_body(body: bytearray, kind: type) -> object:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"body: {error}") from error
    except RecursionError as error:
        raise InvalidInput("body: is nested too deeply") from error


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_BODY_BYTES:
        raise HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB")
