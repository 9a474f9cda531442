"""Counts since the engine was made."""

from msgspec import Struct, field

RESULTS = "scheduled", "unschedulable", "nominated", "error"


class Stats(Struct):
    attempts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(RESULTS, 0))
    decisions: int = 0
    preemptions: int = 0  # victims
    rejections: int = 0
    stale_events: int = 0
    missed_wakeups: int = 0
