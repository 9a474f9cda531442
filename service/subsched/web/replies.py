"""JSON replies, and refusals in the one form that every route shares."""

from collections.abc import Mapping

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from subsched.model.api import Problem

JSON = "application/json"
JSON_LINES = "application/x-ndjson"


def reply(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, JSON)


async def refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return reply(Problem(error.detail), error.status_code, error.headers)
    return reply(Problem(str(error)), 400)


async def own_fault(_: Request, __: Exception) -> Response:
    return reply(Problem("the service failed on this request; its log has the cause"), 500)
