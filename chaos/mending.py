"""Compaction keeps only a key's last record. So a leader writes again what should be last, and nothing else."""

from collections.abc import Iterator
from heapq import merge

from chaos.history import History, Record

ENGINES_OWN = "KnownCapacity/"


def check_mending(history: History, *, settled: bool) -> Iterator[tuple[Record, str]]:
    """The records of the events topic that would mislead a rebuild after compaction, and how."""
    due_by_key: dict[str, bytes | None] = {}
    last_by_key: dict[str, Record] = {}
    own_offsets = {record.offset for record in history.own_events}
    for record in merge(history.events, history.own_events, key=lambda record: record.offset):
        last_by_key[record.key] = record
        if record.offset not in own_offsets:
            if not record.is_unreadable:
                due_by_key[record.key] = None if record.key.startswith("Rebalance/") else record.value
        elif record.value != due_by_key.get(record.key) and not record.key.startswith(ENGINES_OWN):
            yield record, "a leader wrote something other than the last good version"
    if settled:
        for key, due in due_by_key.items():
            if last_by_key[key].offset not in own_offsets and last_by_key[key].value != due:
                yield last_by_key[key], "still the last of its key, although it was refused or answered"
