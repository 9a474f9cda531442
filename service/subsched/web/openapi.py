"""The OpenAPI document, generated from the operations and their types."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from subsched.model.api import API_PREFIX, Problem
from subsched.web.operation import Operation
from subsched.web.replies import JSON

Document = dict[str, Any]

SECURITY_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "Allows everything."},
    "readOnlyToken": {"type": "http", "scheme": "bearer", "description": "Allows what changes nothing."},
}


def openapi(operations: Sequence[Operation]) -> Document:
    kinds = [Problem, *(each.result for each in operations)]
    kinds += [each.inputs["body"] for each in operations if "body" in each.inputs]
    references, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    reference_by_kind = dict(zip(kinds, references, strict=True))
    return {
        "openapi": "3.1.0",
        "info": {"title": "subsched", "version": version("subsched")},
        "paths": {
            API_PREFIX + each.path: {each.method.lower(): _described(each, reference_by_kind)} for each in operations
        },
        "components": {"schemas": schemas, "securitySchemes": SECURITY_SCHEMES},
        "security": [{"token": []}, {"readOnlyToken": []}, {}],
    }


def _described(operation: Operation, reference_by_kind: dict[type, Document]) -> Document:
    def content(kind: type, media_type: str = JSON) -> Document:
        return {"content": {media_type: {"schema": reference_by_kind[kind]}}}

    described: Document = {
        "operationId": operation.handler.__name__,
        "summary": operation.summary,
        "parameters": _parameters(operation),
        "responses": {
            "200": {"description": "Done.", **content(operation.result, operation.media_type)},
            "401": {"description": "The token is missing, wrong or withdrawn.", **content(Problem)},
            "default": {"description": "Refused.", **content(Problem)},
        },
    }
    if operation.changes:
        described["security"] = [{"token": []}, {}]
        described["responses"]["403"] = {"description": "Not allowed, as with a read-only token.", **content(Problem)}
    if "body" in operation.inputs:
        described["requestBody"] = {"required": True, **content(operation.inputs["body"])}
    return described


def _parameters(operation: Operation) -> list[Document]:
    if "query" not in operation.inputs:
        return []
    (query,) = msgspec.json.schema(operation.inputs["query"])["$defs"].values()
    in_path = operation.route.param_convertors
    required = query.get("required", ())
    return [
        {"name": name, "in": "path" if name in in_path else "query", "required": name in required, "schema": schema}
        for name, schema in query["properties"].items()
    ]
