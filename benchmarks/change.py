"""Whether a change costs more in a fleet that holds more. It drives the engine in this process."""

import gc
import time
from collections.abc import Iterator, Sequence

from benchmarks.figure import FLAT, Figure
from benchmarks.lab import SUBSCRIPTIONS, Lab
from benchmarks.workloads.events import Record, Workload
from benchmarks.workloads.mixed import CLUSTERS, LOAD
from benchmarks.workloads.running import CHANGES_PER_SECOND, RunningFleet
from subsched.engine.simulation import Simulation
from subsched.model.decode import decode_record

CHANGES = 20_000
CHANGES_PER_TURN = 10 * CHANGES_PER_SECOND


class Placed:
    """A workload's subscriptions, placed, and what its changes have cost so far."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._simulation = Simulation()
        self._play(workload.opening)
        self.seconds, self.decisions = 0.0, 0

    def take_turn(self, first: int) -> None:
        seconds, decisions = self._play(self._workload.changes[first : first + CHANGES_PER_TURN])
        self.seconds += seconds
        self.decisions += decisions

    def __str__(self) -> str:
        changes, held = len(self._workload.changes), len(self._workload.subscriptions)
        return f"{self.seconds / changes * 1e6:,.0f} us and {self.decisions / changes:.2f} decisions with {held:,}"

    def _play(self, records: Sequence[Record]) -> tuple[float, int]:
        events = [event for key, value in records for event in decode_record(key.encode(), value)]
        started = time.perf_counter()
        decisions = sum(map(len, self._simulation.feed(events)))
        return time.perf_counter() - started, decisions


def change(lab: Lab) -> Iterator[Figure]:
    """20,000 changes of the fleet in use, with 100,000 subscriptions and with 10,000 on the same clusters"""
    changes, clusters = lab.scaled(CHANGES), lab.scaled_clusters(CLUSTERS)
    large, small = (RunningFleet(lab.scaled(count), clusters, LOAD) for count in (SUBSCRIPTIONS, SUBSCRIPTIONS // 10))
    small.move_to(large)
    gc.disable()  # as `simulate` does; a collection would walk both fleets, and be charged to one
    try:
        # An outage must move all that the cluster holds, so it cannot cost the same in both.
        many, few = (Placed(fleet.workload(changes, outages=False)) for fleet in (large, small))
        for first in range(0, changes, CHANGES_PER_TURN):
            many.take_turn(first)
            few.take_turn(first)
    finally:
        gc.enable()
    name, detail = "a change, ten times the subscriptions", f"{changes:,} changes: {many}; {few}"
    yield Figure(name, many.seconds / few.seconds, "x the time", "at most", FLAT, detail)
