"""Writes the JSON Schemas and the AsyncAPI document from the msgspec types: `python schemas/generate.py`."""

import json
import re
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec
import yaml

from subsched.model import wire
from subsched.model.config import Config
from subsched.model.dead_letter import DeadLetter
from subsched.model.decision import Decision
from subsched.model.history import HistoryEntry, HistoryIndex
from subsched.model.kinds import ALL_KINDS, LENIENT_KINDS

FOLDER = Path(__file__).parent
Schema = dict[str, Any]

_DEFS = "#/$defs/"
_COMPONENTS = "#/components/schemas/"


def _reference(name: str) -> Schema:
    return {"$ref": _DEFS + name}


def _raw_fields() -> dict[tuple[str, str], Any]:
    """The true type of each field that the decoder leaves as bytes, by struct and field."""
    structs = [value for value in vars(wire).values() if isinstance(value, type) and issubclass(value, wire.Wire)]
    return {
        (struct.__name__, field.encode_name): get_args(hint)[1]
        for struct in structs
        for field in msgspec.structs.fields(struct)
        if get_origin(hint := get_type_hints(struct, include_extras=True)[field.name]) is Annotated
        and get_args(hint)[0] is msgspec.Raw
    }


def _definitions() -> dict[str, Schema]:
    raw_fields = _raw_fields()
    namings = dict.fromkeys(kind.naming for kind in ALL_KINDS.values())
    roots = [wire.CustomResource, *(kind.shape for kind in ALL_KINDS.values()), *(naming.shape for naming in namings)]
    shapes, definitions = msgspec.json.schema_components(
        [*raw_fields.values(), wire.Time, *roots, Decision, DeadLetter, HistoryEntry, HistoryIndex, Config],
        ref_template=_DEFS + "{name}",
    )
    for (struct, field), shape in zip(raw_fields, shapes, strict=False):
        definitions[struct]["properties"][field] = shape
    for definition in definitions.values():
        for field in definition["properties"].values():
            if field.get("default", ...) is None:
                del field["default"]
            field.pop("discriminator", None)  # OpenAPI's keyword; AsyncAPI has another of that name

    # The decoder reads these step by step, so the type of a Manifest's template leaves them out.
    custom = {"allOf": [_reference("CustomResource"), _object({"kind": {"not": {"enum": [*ALL_KINDS, "List"]}}})]}
    definitions["Manifest"]["properties"]["template"]["anyOf"] += [*map(_reference, LENIENT_KINDS), custom]
    objects = [*map(_reference, ALL_KINDS), custom]
    names = []
    for naming in namings:
        kinds = [name for name, kind in ALL_KINDS.items() if kind.naming is naming]
        names.append({"allOf": [_reference(naming.shape.__name__), _object({"kind": {"enum": kinds}})]})
    names.append(custom)
    time = {"time": shapes[len(raw_fields)] | {"description": "Seconds on the virtual clock of `simulate`."}}
    events = [
        _object({"type": {"enum": ["ADDED", "MODIFIED"]}, "object": {"anyOf": [*objects, _reference("List")]}}, time),
        _object({"type": {"enum": ["DELETED"]}, "object": {"anyOf": names}}, time),
    ]
    return definitions | {
        "List": _object({"kind": {"enum": ["List"]}, "items": {"type": "array", "items": {"anyOf": objects}}}),
        "History": {
            "title": "History",
            "description": "A change of a placement, or under the key `index` an index of those before it.",
            "anyOf": [_reference("HistoryEntry"), _reference("HistoryIndex")],
        },
        "Event": {
            "title": "Event",
            "description": "A watch event, a bare object, or a List of objects.",
            "anyOf": [*events, *objects, _reference("List")],
        },
    }


def _object(required: Schema, optional: Schema | None = None) -> Schema:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def _needed_by(names: list[str], definitions: dict[str, Schema]) -> dict[str, Schema]:
    needed = list(names)
    for name in needed:
        found = re.findall(rf'"{re.escape(_DEFS)}(\w+)"', json.dumps(definitions[name]))
        needed += [other for other in dict.fromkeys(found) if other not in needed]
    return {name: definitions[name] for name in needed}


def _json_schema(name: str, definitions: dict[str, Schema]) -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | _reference(name) | {"$defs": _needed_by([name], definitions)}, indent=2) + "\n"


def _asyncapi(definitions: dict[str, Schema]) -> str:
    topics = {
        "events": (
            "receive",
            "Event",
            "The object's `Kind/namespace/name`. A Node's is `Node/<cluster>/name`.",
            "Compacted. A null value deletes the object that its key names.",
        ),
        "decisions": (
            "send",
            "Decision",
            "The key of the subscription's event.",
            "Compacted and transactional: read it with `read_committed`. A null value follows a `Deleted` decision.",
        ),
        "dead-letters": (
            "send",
            "DeadLetter",
            "Not significant.",
            "Events that were refused. Transactional: read it with `read_committed`.",
        ),
        "history": (
            "send",
            "History",
            "The key of the subscription's event, or `index`.",
            "Each change of a placement, in its decision's transaction: read it with `read_committed`.",
        ),
    }
    channels, operations = {}, {}
    for topic, (action, message, key, description) in topics.items():
        payload = _reference(message)
        channels[topic] = {
            "address": f"subsched.{{fleet}}.{topic}",
            "description": description,
            "parameters": {"fleet": {"description": "The name of the fleet.", "default": "default"}},
            "messages": {
                message: {
                    "payload": {"anyOf": [payload, {"type": "null"}]} if topic in ("events", "decisions") else payload,
                    "bindings": {"kafka": {"key": {"type": "string", "description": key}}},
                }
            },
        }
        operations[f"{action}{message}"] = {"action": action, "channel": {"$ref": f"#/channels/{topic}"}}
    document = {
        "asyncapi": "3.0.0",
        "info": {"title": "subsched", "version": version("subsched"), "description": "The scheduler's Kafka topics."},
        "defaultContentType": "application/json",
        "servers": {"local": {"host": "localhost:9092", "protocol": "kafka"}},
        "channels": channels,
        "operations": operations,
        "components": {"schemas": _needed_by([topic[1] for topic in topics.values()], definitions)},
    }
    return yaml.safe_dump(json.loads(json.dumps(document).replace(_DEFS, _COMPONENTS)), sort_keys=False, width=120)


def generated_files() -> dict[str, str]:
    definitions = _definitions()
    files = {
        re.sub(r"(?<=.)(?=[A-Z])", "-", name).lower() + ".schema.json": _json_schema(name, definitions)
        for name in ("Event", *ALL_KINDS, "Decision", "DeadLetter", "History", "Config")
    }
    return files | {"asyncapi.yaml": _asyncapi(definitions)}


if __name__ == "__main__":
    for file_name, text in generated_files().items():
        (FOLDER / file_name).write_text(text)
