"""JSON replies, and refusals in the one form that every route shares."""

from collections.abc import Mapping

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from subsched.model.api import Problem
from subsched.web import audit

JSON = "application/json"
JSON_LINES = "application/x-ndjson"
MAX_LOGGED_CHARACTERS = 300  # a cause may quote the body


def reply(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, JSON)


def problem(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    audit.note(cause=cause[:MAX_LOGGED_CHARACTERS])
    return reply(Problem(cause), status, headers)


async def refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    return problem(400, str(error))


async def own_fault(_: Request, __: Exception) -> Response:
    return problem(500, "the service failed on this request; its log has the cause")
