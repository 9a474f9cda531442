"""The objects whose latest event was refused, for `explain`. Nothing is stored: the dead letters are the record."""

from subsched.model.reports import RefusedUpdate
from subsched.runtime.dead_letters import MAX_CAUSE_BYTES, MAX_KEY_BYTES
from subsched.runtime.ports import Record

MAX_REFUSALS = 10_000  # the oldest are forgotten


class Refusals(dict[str, RefusedUpdate]):
    """By key, the oldest first. A record without a key is known only by its dead letter."""

    def note(self, record: Record, cause: str) -> None:
        if not record.key or len(record.key) > MAX_KEY_BYTES:
            return
        key = record.key.decode(errors="replace")
        self.pop(key, None)
        if len(self) >= MAX_REFUSALS:
            del self[next(iter(self))]
        cause = cause.encode(errors="backslashreplace")[:MAX_CAUSE_BYTES].decode(errors="ignore")
        self[key] = RefusedUpdate(key, cause, record.timestamp / 1000 or None)
