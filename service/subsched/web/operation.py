"""One operation of the API. Its handler's types both check each request and describe it in OpenAPI."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from subsched.model.api import API_PREFIX
from subsched.model.errors import InvalidInput
from subsched.web.bodies import decode_body, read_body
from subsched.web.replies import JSON, reply
from subsched.web.slots import Slots


@dataclass
class Operation:
    """The handler may take `query` (the query string with the path's parameters) and `body`, each a Struct."""

    path: str
    handler: Callable[..., Awaitable[object]]
    result: type
    media_type: str = JSON
    changes: bool = False
    slots: Slots | None = None  # one is held while it runs; with a body, only if that is large
    precheck: Callable[[], None] = lambda: None  # refuses before a body has cost anything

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
        async with AsyncExitStack() as holding:

            async def take_slot() -> None:
                if self.slots:
                    await holding.enter_async_context(self.slots.held())

            if "body" in self.inputs:
                self.precheck()
                body = request.state.body = await read_body(request, take_slot)  # the relay may need it
                self.precheck()
                arguments["body"] = decode_body(body, self.inputs["body"])
            else:
                await take_slot()
            result = await self.handler(**arguments)
        return result if isinstance(result, Response) else reply(result)


def _read_query(request: Request, kind: type) -> object:
    given = {name: value for name, value in request.query_params.items() if value}
    try:
        return msgspec.convert(given | request.path_params, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"query: {error}") from error
