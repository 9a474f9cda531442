"""Dead letters as records of their topic."""

import msgspec

from subsched.model.dead_letter import DEAD_LETTER_FORMAT, DeadLetter, decode_dead_letter, encode_dead_letter
from subsched.model.errors import InvalidInput
from subsched.runtime.ports import LogInfo, Message, Record

MAX_CAUSE_BYTES = 2000
MAX_KEY_BYTES = 1000


def dead_letter(info: LogInfo, partition: int, record: Record, cause: str, now: float) -> DeadLetter:
    cause = cause.encode(errors="backslashreplace")[:MAX_CAUSE_BYTES].decode(errors="ignore")
    letter = DeadLetter(
        DEAD_LETTER_FORMAT, info.events_topic, partition, record.offset, now, cause, record.key, record.value
    )
    return letter.within(info.max_dead_letter_bytes - MAX_KEY_BYTES)


def size_bytes(letter: DeadLetter) -> int:
    return len(letter.key or b"") + len(letter.value or b"")


def as_message(letter: DeadLetter) -> Message:
    # It always has a key, in case the topic is compacted.
    key = letter.key or f"{letter.partition}/{letter.offset}".encode()
    return Message(key[:MAX_KEY_BYTES], encode_dead_letter(letter))


def read_dead_letter(record: Record) -> DeadLetter:
    return parse_dead_letter(record.value or b"", f"the record at offset {record.offset}")


def parse_dead_letter(value: bytes, name: str) -> DeadLetter:
    try:
        return decode_dead_letter(value)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInput(f"{name} is not a dead letter: {error}") from None
