"""The object in an event's source as it was written, to be looked into or changed. No value is respelled."""

from typing import Any

import msgspec
from msgspec import Raw

from subsched.model.typed_json import decoder

Fields = dict[str, Any]  # each is `Raw`, until it is replaced

_NULL = Raw(b"null")


def fields_of(written: Raw | bytes | None) -> Fields:
    """What is absent, or no mapping, has none."""
    try:
        fields: Fields = decoder(dict[str, Raw]).decode(written or b"{}")
    except msgspec.DecodeError:
        return {}
    return fields


def items_of(written: Raw | None) -> list[Raw]:
    try:
        items: list[Raw] = decoder(list[Raw]).decode(written or b"[]")
    except msgspec.DecodeError:
        return []
    return items


def text_of(written: Raw | None) -> str:
    try:
        text: str = decoder(str).decode(written or b'""')
    except msgspec.DecodeError:
        return ""
    return text


def unwrapped(source: bytes) -> tuple[Fields | None, Fields]:
    """The watch event, if there is one, and the object."""
    outer = fields_of(source)
    return (outer, fields_of(outer.get("object"))) if outer.get("kind", _NULL) == _NULL else (None, outer)
