"""The yardstick of throughput: the standard library's json reads each event, and writes it out again."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.workloads.events import Workload


@dataclass(frozen=True)
class Pace:
    """Medians over the rounds."""

    of_baseline: float  # the baseline's time over the product's, for the same events
    subscriptions_per_second: float
    baseline_events_per_second: float
    subscriptions_per_event: float

    def __str__(self) -> str:
        return f"{self.subscriptions_per_second:,.0f}/s; baseline {self.baseline_events_per_second:,.0f} events/s"

    def relative_to(self, other: "Pace") -> float:
        """In subscriptions a second. Each is taken against its own baseline, so a drift in the machine cancels out."""
        return self.of_baseline * self.subscriptions_per_event / (other.of_baseline * other.subscriptions_per_event)


def in_turns(workload: Workload, folder: Path, rounds: int, product_seconds: Callable[[Path], float]) -> Pace:
    """`product_seconds` is given the workload as a file."""
    path = workload.write(folder / "events.jsonl")
    turns = [(_baseline_seconds(path, folder / "copy.jsonl"), product_seconds(path)) for _ in range(rounds)]
    subscriptions, events = len(workload.subscriptions), len(workload.records)
    return Pace(
        median(baseline / product for baseline, product in turns),
        median(subscriptions / product for _, product in turns),
        median(events / baseline for baseline, _ in turns),
        subscriptions / events,
    )


def _baseline_seconds(events: Path, copy: Path) -> float:
    started = time.perf_counter()
    with events.open() as lines, copy.open("w") as output:
        output.writelines(json.dumps(json.loads(line)) for line in lines)
    return time.perf_counter() - started
