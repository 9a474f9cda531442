"""What a build costs to have: its first compile, and its memory. Both are judged only against another build."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.baseline import in_turns, median_ratio
from benchmarks.figure import OF_OTHER, Figure
from benchmarks.lab import SUBSCRIPTIONS, Lab
from benchmarks.rig.build import Build
from benchmarks.rig.deployment import RESIDENT, metric
from benchmarks.workloads.events import Workload


def first_compile(lab: Lab) -> Iterator[Figure]:
    """simulate a tiny fleet in use, with an empty Numba cache"""

    def seconds(build: Build) -> float:
        with TemporaryDirectory(dir=lab.folder) as cache:
            return build.seconds("simulate", lab.sample, lab.folder / "decisions.jsonl", {"NUMBA_CACHE_DIR": cache})

    yield _figure("first compile", "s", in_turns(lab.rounds, [partial(seconds, build) for build in lab.builds]))


def memory(lab: Lab) -> Iterator[Figure]:
    """the service's resident memory for each subscription: 100,000 of one feed, and 50,000 of the fleet in use"""
    in_use = lab.running(subscriptions=SUBSCRIPTIONS // 2, changes_each=0)
    for name, workload in (("first placement", lab.workload), ("in use", in_use)):
        # Once is enough: memory does not vary with the machine's pace.
        yield _figure(f"memory for each, {name}", "KiB", [[_kib_each(lab, build, workload)] for build in lab.builds])


def _kib_each(lab: Lab, build: Build, workload: Workload) -> float:
    with lab.deployment(build) as deployment:
        deployment.fill(Workload(workload.fleet, []))
        before = metric(deployment.leader, RESIDENT)
        deployment.fill(Workload([], workload.subscriptions))
        return (metric(deployment.leader, RESIDENT) - before) / len(workload.subscriptions) / 1024


def _figure(name: str, unit: str, costs_by_build: Sequence[Sequence[float]]) -> Figure:
    ours, *others = costs_by_build
    if not others:
        return Figure(name, median(ours), unit, "at most", None, "there is no other build to compare with")
    detail = f"{median(ours):.3g} {unit}; the other build: {median(others[0]):.3g} {unit}"
    return Figure(name, median_ratio(ours, others[0]), OF_OTHER, "at most", 1, detail)
