"""What events cost a full fleet while many subscriptions wait. It drives the engine in this process."""

import math
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from benchmarks.figure import FLAT, Figure
from benchmarks.lab import SUBSCRIPTIONS, Lab
from benchmarks.workloads.events import Record
from benchmarks.workloads.full import FullFleet
from benchmarks.workloads.mixed import CLUSTERS
from chaos.waiting import Failure
from subsched.engine.simulation import Simulation
from subsched.model.decode import decode_record
from subsched.runtime.collector import sparing_old_objects

EVENTS_PER_TURN = 100
MAX_DELETING_SECONDS = 45  # then the rest are left out, and the figure says how many were made


class Crowded:
    """A full fleet with so many parked, and what the events since have cost it."""

    def __init__(self, fleet: FullFleet, parked: int) -> None:
        self.parked = parked
        self._simulation = simulation = Simulation()
        for records in (fleet.filling(), fleet.waiting(parked)):
            self._play(records, seconds_apart=0)
            list(simulation.run_until(math.inf))
        if (found := sum(1 for _ in simulation.engine.queue.keys("unschedulable"))) != parked:
            raise Failure(f"{found} subscriptions are parked, and not {parked}")

    def cost(self, records: Sequence[Record]) -> tuple[float, int]:
        """The seconds and the attempts that these take, each at its own instant."""
        attempts = self._simulation.engine.stats.attempts
        before = sum(attempts.values())
        seconds = self._play(records, seconds_apart=1)
        return seconds, sum(attempts.values()) - before

    def _play(self, records: Sequence[Record], seconds_apart: int) -> float:
        events = [
            replace(event, time=self._simulation.now + index * seconds_apart)
            for index, (key, value) in enumerate(records, 1)
            for event in decode_record(key.encode(), value)
        ]
        started = time.perf_counter()
        list(self._simulation.feed(events))
        return time.perf_counter() - started


def parked(lab: Lab) -> Iterator[Figure]:
    """100,000 parked subscriptions, then 10,000 heartbeats and 10,000 deletions"""
    fleet = FullFleet(lab.scaled(CLUSTERS))
    heartbeats, deletions = fleet.heartbeats(), fleet.deletions()
    with sparing_old_objects():
        many, few = (Crowded(fleet, lab.scaled(count)) for count in (SUBSCRIPTIONS, SUBSCRIPTIONS // 10))
        heartbeat_seconds, heartbeat_attempts = many.cost(heartbeats)
        turns, deleted = [], 0
        give_up = time.monotonic() + MAX_DELETING_SECONDS
        while deleted < len(deletions) and time.monotonic() < give_up:
            chunk = deletions[deleted : deleted + EVENTS_PER_TURN]
            turns.append((*many.cost(chunk), *few.cost(chunk)))
            deleted += len(chunk)
    detail = (
        f"{len(heartbeats):,} with {many.parked:,} parked, {heartbeat_seconds / len(heartbeats) * 1e6:,.0f} us each"
    )
    yield Figure("heartbeats that change nothing", heartbeat_attempts, "attempts", "at most", 0, detail)

    seconds, attempts, few_seconds, few_attempts = (sum(column) / deleted for column in zip(*turns, strict=True))
    detail = (
        f"{deleted:,} deletions: {seconds * 1e6:,.0f} us and {attempts:.2f} attempts with {many.parked:,} parked; "
        f"{few_seconds * 1e6:,.0f} us and {few_attempts:.2f} with {few.parked:,}"
    )
    yield Figure("a deletion, ten times as many parked", seconds / few_seconds, "x the time", "at most", FLAT, detail)
