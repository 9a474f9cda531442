"""One operation of the API. Its handler's types both check each request and describe it in OpenAPI."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from subsched.model.api import API_PREFIX, MAX_BODY_BYTES
from subsched.model.errors import InvalidInput
from subsched.web.replies import JSON, reply


@dataclass
class Operation:
    """The handler may take `query` (the query string with the path's parameters) and `body`, each a Struct."""

    path: str
    handler: Callable[..., Awaitable[object]]
    result: type
    media_type: str = JSON

    @cached_property
    def inputs(self) -> dict[str, Any]:
        return {name: kind for name, kind in get_type_hints(self.handler).items() if name != "return"}

    @property
    def method(self) -> str:
        return "POST" if "body" in self.inputs else "GET"

    @property
    def summary(self) -> str:
        return inspect.getdoc(self.handler) or ""

    @property
    def route(self) -> Route:
        return Route(API_PREFIX + self.path, self._respond, methods=[self.method])

    async def _respond(self, request: Request) -> Response:
        arguments = {}
        if "query" in self.inputs:
            arguments["query"] = _read_query(request, self.inputs["query"])
        if "body" in self.inputs:
            arguments["body"] = await _read_body(request, self.inputs["body"])
        result = await self.handler(**arguments)
        return result if isinstance(result, Response) else reply(result)


def _read_query(request: Request, kind: type) -> object:
    given = {name: value for name, value in request.query_params.items() if value}
    try:
        return msgspec.convert(given | request.path_params, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"query: {error}") from error


async def _read_body(request: Request, kind: type) -> object:
    # No form can send this type, so it stops other sites' pages even in a browser that names no Origin.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        raise HTTPException(415, f"the body must be sent with Content-Type: {JSON}")
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB")
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"body: {error}") from error
    except RecursionError as error:
        raise InvalidInput("body: is nested too deeply") from error
    except ClientDisconnect as error:
        raise InvalidInput("body: ended early") from error
