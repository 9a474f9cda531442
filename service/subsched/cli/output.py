"""Writing to the standard streams. Results go to standard output, and remarks about them to standard error."""

import re
import sys
import time
from collections.abc import Iterable, Sequence
from enum import StrEnum

import msgspec

# JSON leaves these controls unescaped, and some terminals obey them.
C1_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    JSONL = "jsonl"
    YAML = "yaml"


def printable(text: str) -> str:
    """The text on one line, with whatever a terminal might obey spelled out."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60:,} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def clock_time(seconds: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(seconds))


def date_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(seconds))


def note(*lines: str) -> None:
    sys.stderr.write("".join(f"{printable(line)}\n" for line in lines))


def say(*lines: str) -> None:
    write_lines([printable(line).encode() for line in lines])


def say_facts(facts: Sequence[tuple[str, str]]) -> None:
    width = max(len(label) for label, _ in facts) + len(":  ")
    say(*(f"{label}:".ljust(width) + text for label, text in facts))


def write_lines(lines: Sequence[bytes]) -> None:
    if not lines:
        return
    data = b"\n".join([*lines, b""])
    if sys.stdout.isatty():
        data = C1_CONTROL.sub(lambda found: b"\\u%04x" % ord(found[1]), data)
    rest = memoryview(data)
    while rest:  # under PYTHONUNBUFFERED this is a raw file, which may take only a part
        rest = rest[sys.stdout.buffer.write(rest) :]
    sys.stdout.buffer.flush()


def write_object(item: object, form: Format) -> None:
    """One value: indented for `json`, on one line for `jsonl`, a document for `yaml`."""
    encoded = msgspec.json.encode(item)
    if form is Format.YAML:
        from subsched.cli.yaml_output import as_yaml

        encoded = as_yaml(encoded)
    elif form is Format.JSON or b"\n" in encoded:  # an object that is shown as it was sent may be indented
        encoded = msgspec.json.format(encoded, indent=2 if form is Format.JSON else -1)
    write_lines([encoded])


def write_objects(items: Iterable[object], form: Format) -> None:
    """A line each for `jsonl`, else an array."""
    if form is Format.JSONL:
        write_lines([msgspec.json.encode(item) for item in items])
    else:
        write_object(list(items), form)
