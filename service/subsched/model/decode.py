"""Turns one record, or one JSON document, into events.

The common forms take one typed pass. Whatever fails it is read again step by step, which finds the Lists, the kinds
to skip, the deletes that carry only a name, and the field to blame.
"""

from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from subsched.model import wire
from subsched.model.brackets import TOO_DEEP, array_items, find_end
from subsched.model.errors import InvalidInput
from subsched.model.kinds import ALL_KINDS, KINDS, LENIENT_KINDS, Kind, is_custom, naming_of
from subsched.model.limits import MAX_NESTING, MAX_RECORD_BYTES
from subsched.model.mistakes import WithSkips, skips_in
from subsched.model.names import DEFAULT_NAMESPACE, printable, quoted
from subsched.model.objects import Described, Event, Manifest, OtherWorkload, Workload
from subsched.model.typed_json import MalformedJson, decode_as, decoder
from subsched.model.workloads import api_group, is_batch, may_hold_pod, read_custom
from subsched.model.written import fields_of, text_of

TOO_LARGE = f"is over the limit of {MAX_RECORD_BYTES >> 20} MiB a record"

_decode_event = decoder(wire.WatchEvent).decode
_decode_object = decoder(wire.Object).decode
_READERS = {kind.shape: (f"{name}/", kind.naming.locate, kind.read) for name, kind in ALL_KINDS.items()}
_KIND_NAMES_BY_LOWER_CASE = {name.lower(): name for name in (*KINDS, "List")}


class _Outline(Struct):
    """The fields that tell what a document is."""

    kind: str | None = None
    type: Raw = wire.ABSENT
    time: Raw = wire.ABSENT
    object: Raw = wire.ABSENT
    items: Raw = wire.ABSENT
    template: Raw = wire.ABSENT


def decode_record(key: bytes | None, value: bytes | None) -> list[Event]:
    """The events in one record: none for what is skipped, several for a List. Raises only `InvalidInput`."""
    if value is None:
        return _decode_tombstone(key)
    if len(value) > MAX_RECORD_BYTES:
        raise InvalidInput(TOO_LARGE)
    events = decode_document(value.removeprefix(BOM_UTF8))
    if key:
        for event in events:
            # Compaction keeps one record a key, so under another key an object would be lost, or would outlive its
            # updates. A Rejection matters only for a moment, and needs only to keep clear of the others' keys.
            if event.key.encode() != key and not (event.key.startswith("Rejection/") and key.startswith(b"Rejection/")):
                if _is_lenient(event):
                    return _without_misfiled(key, events)
                raise InvalidInput(f"key: {quoted(key.decode(errors='replace'))} must be the object's, '{event.key}'")
    return events


def _is_lenient(event: Event) -> bool:
    if isinstance(event.object, Manifest):
        return not isinstance(event.object.workload, Workload)
    return event.key.partition("/")[0] not in KINDS


def _without_misfiled(key: bytes, events: list[Event]) -> list[Event]:
    kept = [event for event in events if event.key.encode() == key or not _is_lenient(event)]
    return [one for event in kept for one in decode_record(key, event.source)]


def decode_document(data: bytes) -> list[Event]:
    """As `decode_record`, for a document of a file: there is no key, and a List may be larger than a record."""
    if not data.isascii():
        _check_utf8(data)
    if len(data) <= MAX_RECORD_BYTES:
        # Few documents have enough brackets to nest too deep, and `replace` counts them faster than `count` does.
        if len(data) - len(data.replace(b"{", b"").replace(b"[", b"")) > MAX_NESTING:
            find_end(data)
        try:
            event = _decode_event(data)
            written = event.object if event.kind is None else _decode_object(data)
            if written is not None:
                prefix, locate, read = _READERS[type(written)]
                path, version = locate(written)
                found = None if event.type == "DELETED" or version.deletion_timestamp else read(written)
                return [Event(prefix + path, found, version.uid or None, version.generation, data, event.time)]
        except (msgspec.DecodeError, InvalidInput):
            pass
    try:
        return _decode_in_steps(data)
    except RecursionError:
        raise InvalidInput(TOO_DEEP) from None


def delete_event(kind: str, name: str) -> Event:
    """The event that deletes `name` (`namespace/name`, or a name in the default namespace) of a canonical kind."""
    naming, parts = naming_of(kind), name.split("/")
    if len(parts) == naming.form.count("/"):
        parts.insert(0, DEFAULT_NAMESPACE)
    if len(parts) != naming.form.count("/") + 1 or not all(parts) or not name.isprintable():
        raise InvalidInput(f"{quoted(name)} does not name a {kind}: expected {naming.form}")
    events = decode_document(msgspec.json.encode({"type": "DELETED", "object": {"kind": kind, **naming.spell(parts)}}))
    if not events:
        raise InvalidInput(f"{quoted(name)} does not name a {kind}")
    return events[0]


def _decode_tombstone(key: bytes | None) -> list[Event]:
    if not key:
        raise InvalidInput("has neither a key nor a value")
    _check_utf8(key)
    kind, _, name = key.decode().partition("/")
    if kind not in KINDS:
        with suppress(InvalidInput):
            if (kind in LENIENT_KINDS or is_custom(kind)) and (event := delete_event(kind, name)).key.encode() == key:
                return [event]
        return []
    if kind == "Rejection" and name.count("/") != KINDS[kind].naming.form.count("/"):
        return []
    event = delete_event(kind, name)
    if event.key.encode() != key:
        raise InvalidInput(f"key: {quoted(key.decode())} must be written in full, '{event.key}'")
    return [event]


def _check_utf8(data: bytes) -> None:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        raise InvalidInput(f"is not UTF-8 text (byte {error.start})") from None


def _decode_in_steps(data: bytes) -> list[Event]:
    if not data:
        raise MalformedJson("not valid JSON: it is empty")
    if data.lstrip().startswith(b"["):
        return _decode_items(bytes(decode_as(Raw, data)), "", {})
    outer: _Outline = decode_as(_Outline, data)
    inner, body, event_type = outer, data, None
    if outer.kind is None and outer.object and bytes(outer.object) != b"null":
        event_type = decode_as(Literal[wire.EventType, "BOOKMARK", "ERROR"] | None, outer.type, "type")
        if event_type in ("BOOKMARK", "ERROR"):
            return []
        inner, body = decode_as(_Outline, outer.object, "object"), bytes(outer.object)
    if not inner.kind:
        if bytes(outer.type) == b'"BOOKMARK"':
            return []
        raise InvalidInput("kind: is required")
    if (spelling := _KIND_NAMES_BY_LOWER_CASE.get(inner.kind.strip().lower(), inner.kind)) != inner.kind:
        raise InvalidInput(f"kind: {quoted(inner.kind)} must be spelled {spelling}")
    item_kind = inner.kind.removesuffix("List")
    if len(data) > MAX_RECORD_BYTES and item_kind == inner.kind:
        return _decode_slimmed(data)
    is_deleted = event_type == "DELETED" or (inner is outer and bytes(outer.type) == b'"DELETED"')
    if item_kind and item_kind not in KINDS:
        try:
            if item_kind in LENIENT_KINDS or is_custom(item_kind):
                return _decode_outlined(inner, body, is_deleted, data, outer.time)
        except InvalidInput as error:
            return _skipped(body, error)
        return []
    return _decode_outlined(inner, body, is_deleted, data, outer.time)


def _decode_outlined(outline: _Outline, body: bytes, is_deleted: bool, source: bytes, written_time: Raw) -> list[Event]:
    kind, time = outline.kind or "", decode_as(wire.Time | None, written_time, "time")
    if kind.endswith("List"):
        envelope = {"type": "DELETED" if is_deleted else "ADDED", "time": time}
        has_envelope = is_deleted or time is not None
        return _decode_items(bytes(outline.items), kind.removesuffix("List"), envelope if has_envelope else {})
    if kind not in KINDS:
        path, version = naming_of(kind).locate(decode_as(naming_of(kind).shape, body))
        is_deleted |= bool(version.deletion_timestamp)
        found = None if is_deleted else read_lenient(kind, body)
        event = Event(f"{kind}/{path}", found, version.uid or None, version.generation, source, time)
        return [event] if found or is_deleted else []
    if kind == "Manifest" and not is_deleted and not _holds_workload(template := bytes(outline.template)):
        try:
            if manifest := read_lenient_manifest(template):
                path, version = KINDS[kind].naming.locate(decode_as(wire.Named, body))
                held = None if version.deletion_timestamp else manifest
                return [Event(f"{kind}/{path}", held, version.uid or None, version.generation, source, time)]
        except InvalidInput as error:
            return _skipped(template, error)
        return []
    return [_decode_one(KINDS[kind], body, is_deleted, source, time)]


def _skipped(body: bytes, error: InvalidInput) -> list[Event]:
    """With the cause, unless the object would have been of no use anyway."""
    fields = fields_of(body)
    kind, name = text_of(fields.get("kind")), text_of(fields_of(fields.get("metadata")).get("name"))
    if kind.removesuffix("List") not in LENIENT_KINDS and not may_hold_pod(body):
        return []
    return WithSkips([], [f"{printable(f'{kind} {name}'.strip())}: {error}"])


def read_lenient(kind: str, body: bytes) -> Described | None:
    """A Job that cannot be read is kept with the cause, for the message of the decision that it concerns."""
    written = decode_as(wire.CustomResource, body)
    if kind not in LENIENT_KINDS or (kind == "Job" and not is_batch(written.api_version)):
        return read_custom(written)
    try:
        found = LENIENT_KINDS[kind].read(decode_as(LENIENT_KINDS[kind].shape, body))
    except InvalidInput as error:
        if kind != "Job":
            raise
        return OtherWorkload(api_group(written.api_version), problem=str(error))
    assert isinstance(found, Described)
    return found


def read_lenient_manifest(template: bytes) -> Manifest | None:
    kind = decode_as(_Outline, template, "template").kind or ""
    if not (kind in LENIENT_KINDS or is_custom(kind)) or not (found := read_lenient(kind, template)):
        return None
    path, _ = naming_of(kind).locate(decode_as(naming_of(kind).shape, template))
    return Manifest(f"{kind}/{path}", found)


def _decode_slimmed(data: bytes) -> list[Event]:
    """kubectl's indentation and `managedFields` say nothing, and can be most of an object."""
    slim = msgspec.json.format(_without_managed_fields(data), indent=-1)
    if len(slim) > MAX_RECORD_BYTES:
        raise InvalidInput(TOO_LARGE)
    return decode_document(slim)


def _without_managed_fields(data: bytes, path: tuple[str, ...] = ("object", "metadata")) -> bytes:
    if not data.lstrip().startswith(b"{"):
        return data
    fields: dict[str, Raw] = decode_as(dict[str, Raw], data)
    fields.pop("managedFields", None)
    for depth, name in enumerate(path, 1):
        if name in fields:
            fields[name] = Raw(_without_managed_fields(bytes(fields[name]), path[depth:]))
    return msgspec.json.encode(fields)


def _holds_workload(template: bytes) -> bool:
    return template.startswith(b"{") and decode_as(_Outline, template, "template").kind in wire.WORKLOAD_KINDS


def _decode_one(kind: Kind, body: bytes, deleted: bool, source: bytes, time: float | None) -> Event:
    try:
        path, version = kind.naming.locate(decode_as(kind.naming.shape, body))
    except InvalidInput as error:
        raise InvalidInput(f"{kind.name}: {error}") from None
    try:
        found = None if deleted or version.deletion_timestamp else kind.read(decode_as(kind.shape, body))
    except InvalidInput as error:
        raise InvalidInput(f"{kind.name} {printable(path)}: {error}") from None
    return Event(f"{kind.name}/{path}", found, version.uid or None, version.generation, source, time)


def _decode_items(items: bytes, item_kind: str, envelope: dict[str, Any]) -> list[Event]:
    """Each item becomes a record of its own, with what the List said about all of them."""
    if items in (b"", b"null"):
        return []
    if not items.startswith(b"["):
        raise InvalidInput("items: expected array")
    events: list[Event] = []
    skips: list[str] = []
    index = 0
    try:
        for item in array_items(items):
            # The API server leaves the kind out of the items of a SubscriptionList.
            if item_kind and item[1:-1].strip() and decode_as(_Outline, item).kind is None:
                item = b'%s,"kind":"%s"}' % (item[:-1], item_kind.encode())
            record = msgspec.json.encode(envelope | {"object": Raw(item)}) if envelope else item
            found = decode_document(record) if len(record) <= MAX_RECORD_BYTES else _decode_slimmed(record)
            events += found
            skips += skips_in(found)
            index += 1
    except InvalidInput as error:
        raise InvalidInput(f"items[{index}]: {error}") from None
    return WithSkips(events, skips) if skips else events
