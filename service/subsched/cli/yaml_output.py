"""JSON as YAML that reads back the same. A number keeps its spelling: the label 1.10 is not 1.1."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

_Dumper = yaml.CSafeDumper if yaml.__with_libyaml__ else yaml.SafeDumper
# Text that some reader of YAML would take for a number, a date, a flag or null. Quantities such as 500m are left bare.
_NOT_PLAINLY_TEXT = re.compile(
    r"[-+.0-9][-+.:_0-9a-fotxz ]*(?<![0-9]t)|[-+]?\.(inf|nan)|y|n|yes|no|on|off|true|false|null|~|=|<<|", re.IGNORECASE
)
_UNFOLDED = 1 << 30


class _Fraction(str):
    """A number with a fraction or an exponent, as it was spelled."""


def as_yaml(json: bytes) -> bytes:
    """One document, which starts with `---` so that others can follow it."""
    try:
        value = msgspec.json.Decoder(float_hook=_Fraction).decode(json)
    except msgspec.DecodeError:  # as for half a character in a field that nothing reads; JSON is YAML too
        return b"--- " + json
    start = yaml.StreamStartEvent(), yaml.DocumentStartEvent(explicit=True)
    events = [*start, *_events(value), yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    text: str = yaml.emit(events, Dumper=_Dumper, allow_unicode=True, width=_UNFOLDED)
    return text.removesuffix("\n").encode()


def _events(value: Any) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for key, item in value.items():
            yield from _events(key)
            yield from _events(item)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, True)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    elif type(value) is str:
        is_plain = value.isprintable() and not _NOT_PLAINLY_TEXT.fullmatch(value)
        yield yaml.ScalarEvent(None, None, (True, True), value, style=None if is_plain else '"')
    else:
        text = value[:] if isinstance(value, _Fraction) else msgspec.json.encode(value).decode()
        yield yaml.ScalarEvent(None, None, (True, True), text)
