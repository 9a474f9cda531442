"""What leaves the hub of a Manifest whose template has no fixed form: its numbers, references and pods' needs."""

from typing import Any

import msgspec

from subsched.model import wire
from subsched.model.decode import read_lenient_manifest
from subsched.model.errors import InvalidInput
from subsched.model.typed_json import decode_as
from subsched.model.workloads import is_pod

_SHAPES_BY_KEY = {"scaleTargetRef": wire.Reference, "workloadRef": wire.Reference, "metadata": wire.PodMetadata}


class _Template(wire.Wire):
    kind: str
    metadata: wire.Metadata
    api_version: str | None = None
    spec: Any = None
    status: wire.JobStatus | None = None
    value: int | None = None
    preemption_policy: str | None = None


class OtherManifest(wire.Named, tag_field="kind", tag="Manifest"):
    template: _Template


def other_manifest(body: bytes, template: bytes) -> OtherManifest | None:
    """None if the scheduler would skip it, or could read nothing of it."""
    try:
        if not read_lenient_manifest(template):
            return None
        written: OtherManifest = decode_as(OtherManifest, body)
        written.template.spec = _without_text(written.template.spec)
        return written if read_lenient_manifest(msgspec.json.encode(written.template)) else None
    except InvalidInput:
        return None


def _without_text(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [_without_text(item) for item in value]
    if not isinstance(value, dict):
        return value if isinstance(value, int) else None
    if shape := wire.PodSpec if is_pod(value) else _SHAPES_BY_KEY.get(key):
        return decode_as(shape, msgspec.json.encode(value))
    return {name: kept for name, item in value.items() if (kept := _without_text(item, name)) is not None}
