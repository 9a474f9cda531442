"""`subsched simulate` as a whole process, start-up included, from a file of events to a file of decisions."""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from benchmarks.baseline import Pace, in_turns
from benchmarks.figure import Figure
from benchmarks.lab import SUBSCRIPTIONS, Lab
from benchmarks.workloads.events import Workload
from benchmarks.workloads.gpu import gpu_fleet
from benchmarks.workloads.mixed import CLUSTERS, mixed
from chaos.waiting import Failure
from subsched.model.decision import decode_decision

MANY_CLUSTERS = 5000
OVERLOAD = 1.3
NODES, TASKS = 1500, 8000
OF_STANDARD = f"x the rate at {CLUSTERS:,}"


def standard(lab: Lab) -> Iterator[Figure]:
    """simulate 100,000 subscriptions on 1,000 clusters"""
    pace, detail = _standard(lab)
    yield Figure(f"simulate, {CLUSTERS:,} clusters", pace.of_baseline, "x baseline", "at least", 0.6, detail)


def wide(lab: Lab) -> Iterator[Figure]:
    """the same on 5,000 clusters"""
    pace, detail = _simulate(lab, mixed(lab.scaled(SUBSCRIPTIONS), clusters=MANY_CLUSTERS))
    ratio = pace.relative_to(_standard(lab)[0])
    yield Figure(f"simulate, {MANY_CLUSTERS:,} clusters", ratio, OF_STANDARD, "at least", 0.5, detail)


def overloaded(lab: Lab) -> Iterator[Figure]:
    """the same with 1.3 times the demand that fits"""
    pace, detail = _simulate(lab, mixed(lab.scaled(SUBSCRIPTIONS), load=OVERLOAD))
    ratio = pace.relative_to(_standard(lab)[0])
    yield Figure("simulate, overloaded", ratio, "x the rate with room", "at least", 0.5, detail)


def nodes(lab: Lab) -> Iterator[Figure]:
    """simulate 8,000 tasks that overload 1,500 GPU nodes, and preempt"""
    pace, detail = _simulate(lab, gpu_fleet(lab.scaled(NODES), lab.scaled(TASKS)))
    yield Figure("simulate, nodes and preemption", pace.of_baseline, "x baseline", "at least", 0.05, detail)


@cache
def _standard(lab: Lab) -> tuple[Pace, str]:
    return _simulate(lab, lab.workload)


def _simulate(lab: Lab, workload: Workload) -> tuple[Pace, str]:
    output = lab.folder / "decisions.jsonl"

    def seconds(events: Path) -> float:
        with output.open("wb") as file:
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "subsched", "simulate", events, "-o", "jsonl"], stdout=file, check=True
            )
            return time.perf_counter() - started

    pace = in_turns(workload, lab.folder, lab.rounds, seconds)
    return pace, f"{pace}; {_outcome(workload, output)}"


def _outcome(workload: Workload, output: Path) -> str:
    phase_by_key, preempted = {}, set()
    with output.open("rb") as lines:
        for decision in map(decode_decision, lines):
            phase_by_key[decision.key] = decision.phase
            if decision.reason == "Preempted":
                preempted.add(decision.key)
    if unanswered := sum(key not in phase_by_key for key, _ in workload.subscriptions):
        raise Failure(f"simulate left {unanswered} subscriptions without a decision")
    counts = Counter[str](phase_by_key.values()) + Counter(preempted=len(preempted))
    return ", ".join(f"{count:,} {name.lower()}" for name, count in counts.most_common())
