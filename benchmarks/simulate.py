"""`subsched simulate` as a whole process, in turns with the json baseline and with another build."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.baseline import baseline_seconds, in_turns, median_ratio
from benchmarks.figure import OF_OTHER, Figure
from benchmarks.lab import SUBSCRIPTIONS, Lab
from benchmarks.rig.build import Build, decisions_in
from benchmarks.workloads.events import Workload
from benchmarks.workloads.gpu import gpu_fleet
from benchmarks.workloads.mixed import CLUSTERS, mixed
from chaos.waiting import Failure

MANY_CLUSTERS = 5000
EXCESS_LOAD = 1.3
NODES, TASKS = 1500, 8000
OF_STANDARD = f"x the rate at {CLUSTERS:,}"


class Pace(NamedTuple):
    """Medians over the rounds."""

    of_baseline: float  # the baseline's time over ours, for the same events
    of_other: float | None  # the same for the other build
    subscriptions_per_event: float
    detail: str

    def relative_to(self, other: "Pace") -> float:
        """In subscriptions a second. Each is taken against its own baseline, so a drift in the machine cancels out."""
        return self.of_baseline * self.subscriptions_per_event / (other.of_baseline * other.subscriptions_per_event)

    def figure(self, name: str, times_other: float) -> Figure:
        if self.of_other is None:
            return Figure(name, self.of_baseline, "x baseline", "at least", None, self.detail)
        return Figure(name, self.of_other, OF_OTHER, "at least", times_other, self.detail)


def running(lab: Lab) -> Iterator[Figure]:
    """simulate a fleet in use: 20,000 subscriptions on 1,000 clusters, then 80,000 changes"""
    yield _simulate(lab, lab.running(), lab.builds).figure("simulate, a fleet in use", 5)


def overloaded(lab: Lab) -> Iterator[Figure]:
    """the same with 3,000 subscriptions that ask for 1.1 times what 150 clusters have"""
    workload = lab.running(subscriptions=3000, clusters=150, load=1.1)
    yield _simulate(lab, workload, lab.builds).figure("simulate, in use and overloaded", 10)


def standard(lab: Lab) -> Iterator[Figure]:
    """simulate the first placement of 100,000 subscriptions on 1,000 clusters"""
    yield _standard(lab).figure("simulate, first placement", 0.9)


def wide(lab: Lab) -> Iterator[Figure]:
    """the same on 5,000 clusters"""
    pace = _simulate(lab, mixed(lab.scaled(SUBSCRIPTIONS), clusters=MANY_CLUSTERS), lab.builds[:1])
    ratio = pace.relative_to(_standard(lab))
    yield Figure(f"first placement, {MANY_CLUSTERS:,} clusters", ratio, OF_STANDARD, "at least", 0.5, pace.detail)


def excess(lab: Lab) -> Iterator[Figure]:
    """the same on 1,000, with 1.3 times the demand that fits"""
    pace = _simulate(lab, mixed(lab.scaled(SUBSCRIPTIONS), load=EXCESS_LOAD), lab.builds[:1])
    ratio = pace.relative_to(_standard(lab))
    yield Figure("first placement, excess demand", ratio, "x the rate with room", "at least", 0.5, pace.detail)


def nodes(lab: Lab) -> Iterator[Figure]:
    """simulate 8,000 tasks that overload 1,500 GPU nodes, and preempt"""
    pace = _simulate(lab, gpu_fleet(lab.scaled(NODES), lab.scaled(TASKS)), lab.builds)
    # This run is short, so starting is much of it.
    empty = Workload([], []).write(lab.folder / "events.jsonl")
    jobs = [partial(build.seconds, "simulate", empty, lab.folder / "nothing.jsonl") for build in lab.builds]
    starts = ", the other build's ".join(f"{median(seconds):.2f} s" for seconds in in_turns(lab.rounds, jobs))
    yield pace._replace(detail=f"{pace.detail}; start-up {starts}").figure("simulate, nodes and preemption", 3)


@cache
def _standard(lab: Lab) -> Pace:
    return _simulate(lab, lab.workload, lab.builds)


def _simulate(lab: Lab, workload: Workload, builds: list[Build]) -> Pace:
    events, count = workload.write(lab.folder / "events.jsonl"), len(workload.records)
    outputs = [lab.folder / f"decisions-{index}.jsonl" for index in range(len(builds))]
    jobs = [partial(build.seconds, "simulate", events, output) for build, output in zip(builds, outputs, strict=True)]
    baseline, *timed = in_turns(lab.rounds, [partial(baseline_seconds, events, lab.folder / "copy.jsonl"), *jobs])
    runs = "; the other build: ".join(
        f"{count / median(seconds):,.0f} events/s in {median(seconds):.1f} s, {_outcome(workload, output)}"
        for seconds, output in zip(timed, outputs, strict=True)
    )
    ours, *others = timed
    return Pace(
        median_ratio(baseline, ours),
        median_ratio(others[0], ours) if others else None,
        len(workload.subscriptions) / count,
        f"{runs}; baseline {count / median(baseline):,.0f} events/s",
    )


def _outcome(workload: Workload, output: Path) -> str:
    phase_by_key, preempted, decisions = {}, set(), 0
    for decision in decisions_in(output):
        decisions += 1
        phase_by_key[decision.key] = decision.phase
        if decision.reason == "Preempted":
            preempted.add(decision.key)
    if unanswered := sum(key not in phase_by_key for key, _ in workload.subscriptions):
        raise Failure(f"simulate left {unanswered} subscriptions without a decision in {output}")
    counts = Counter[str](phase_by_key.values()) + Counter(preempted=len(preempted))
    return f"{decisions:,} decisions ({', '.join(f'{count:,} {name.lower()}' for name, count in counts.most_common())})"
