"""The dead-letter record: an event that was refused, with where it came from and why."""

from typing import Self

import msgspec
from msgspec import Struct

DEAD_LETTER_FORMAT = 1


class DeadLetter(Struct, rename="camel", gc=False):
    """`key` and `value` are the refused record's own bytes, in base64, since they need not be text."""

    format: int
    topic: str
    partition: int
    offset: int
    time: float
    cause: str
    key: bytes | None
    value: bytes | None
    truncated: bool = False  # only the start of the record is kept, so it cannot be replayed

    def within(self, max_bytes: int) -> Self:
        """This letter, with its record cut short if the encoded whole would be larger than `max_bytes`."""
        if len(encode_dead_letter(self)) <= max_bytes:
            return self
        # A quarter each for key and value leaves a third of the room for the other fields, after base64.
        kept = max_bytes // 4
        key, value = self.key and self.key[:kept], self.value and self.value[:kept]
        return msgspec.structs.replace(self, key=key, value=value, truncated=True)


encode_dead_letter = msgspec.json.Encoder().encode
decode_dead_letter = msgspec.json.Decoder(DeadLetter).decode
