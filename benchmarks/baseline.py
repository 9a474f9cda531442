"""Timing in turns, so that a drift in the machine's pace cancels out, and the yardstick that needs no other build."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median


def in_turns(rounds: int, jobs: Sequence[Callable[[], float]]) -> list[Sequence[float]]:
    """For each job, what it gave in each round."""
    return list(zip(*([job() for job in jobs] for _ in range(rounds)), strict=True))


def median_ratio(above: Sequence[float], below: Sequence[float]) -> float:
    return median(one / other for one, other in zip(above, below, strict=True))


def baseline_seconds(events: Path, copy: Path) -> float:
    """The standard library's json reads each event, and writes it out again."""
    started = time.perf_counter()
    with events.open() as lines, copy.open("w") as output:
        output.writelines(json.dumps(json.loads(line)) for line in lines)
    return time.perf_counter() - started
