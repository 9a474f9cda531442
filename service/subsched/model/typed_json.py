"""Typed JSON decoding whose refusals read `field.path: cause`."""

import re
from functools import cache
from typing import Any

import msgspec

from subsched.model.errors import InvalidInput
from subsched.model.names import printable

_LOCATED = re.compile(r"(?P<cause>.*?)(?: - at `\$\.?(?P<path>[^`]*)`)?", re.DOTALL)
_NAMED_FIELD = re.compile(r"Object (missing required|contains unknown) field `(.*)`", re.DOTALL)
_UPPER_BOUND = re.compile(r"Expected `(\w+)` (?:of length )?<= (\d+)")
_UNITS = {"array": " entries", "str": " characters"}


class MalformedJson(InvalidInput):
    """The text is not one whole JSON value."""

    def __init__(self, cause: str, offset: int | None = None) -> None:
        super().__init__(cause)
        self.offset = offset


@cache
def decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    """In an untyped field, a number with a fraction is kept as its text, so that nothing is rounded."""
    return msgspec.json.Decoder(shape, float_hook=str)


def decode_as(shape: Any, data: bytes | msgspec.Raw, field: str = "") -> Any:
    """`data`, which is the value of `field`, as a `shape`. No data at all is a field that was left out."""
    try:
        return decoder(shape).decode(data or b"null")
    except msgspec.ValidationError as error:
        raise refusal(error, shape, field) from None
    except msgspec.DecodeError as error:
        parts = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(error))
        if parts is None:
            raise MalformedJson("not valid JSON: it ends too early") from None
        raise MalformedJson(f"not valid JSON: {parts[1]}", int(parts[2])) from None


def refusal(error: msgspec.ValidationError, shape: Any, field: str = "") -> InvalidInput:
    parts = _LOCATED.fullmatch(str(error))
    assert parts is not None
    cause, path = parts["cause"], parts["path"] or ""
    if named := _NAMED_FIELD.fullmatch(cause):
        known = [name for found in _types_at(shape, path) for name in _fields(found)]
        cause = "is required" if named[1] == "missing required" else f"is not one of the keys {', '.join(known)}"
        path = f"{path}.{printable(named[2])}".removeprefix(".")
    elif cause.startswith("Invalid enum value "):
        known = [value for found in _types_at(shape, path) for value in getattr(found, "values", ()) if value]
        cause = f"{printable(cause.removeprefix('Invalid enum value '))} is not one of {', '.join(known)}"
    elif bound := _UPPER_BOUND.fullmatch(cause):
        cause = f"is over the limit of {int(bound[2]):,}{_UNITS.get(bound[1], '')}"
    else:
        cause = printable(cause[0].lower() + cause[1:].replace(" | null", "").replace("`", ""))
        if re.fullmatch("expected str, got (int|float|bool)", cause):
            cause += "; put it in quotes"
    where = f"{field}.{path}".replace(".[", "[").strip(".")
    return InvalidInput(f"{where}: {cause}" if where else cause)


def _types_at(shape: Any, path: str) -> list[Any]:
    """The types that are allowed at a path such as `feeds[0].kind`."""
    found = _alternatives(_type_info(shape))
    for step in re.findall(r"\[|[A-Za-z]+", path):
        children = (getattr(one, "item_type", None) if step == "[" else _fields(one).get(step) for one in found)
        found = [one for child in children if child is not None for one in _alternatives(child)]
    return found


@cache
def _type_info(shape: Any) -> Any:
    return msgspec.inspect.type_info(shape)


def _alternatives(info: Any) -> list[Any]:
    return list(getattr(info, "types", (info,)))


def _fields(info: Any) -> dict[str, Any]:
    return {field.encode_name: field.type for field in getattr(info, "fields", ())}
