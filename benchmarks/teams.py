"""A GPU fleet that three teams share. A job ends once it has run for its time; after an eviction it resumes."""

import heapq
import math
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from statistics import median

from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.workloads.events import Record, Workload, event
from benchmarks.workloads.gpu import gpu_fleet
from benchmarks.workloads.teams import LONGEST_SECONDS, Job, SharedFleet, shared_fleet
from chaos.waiting import Failure
from subsched.engine.checkpoint.store import Keeps
from subsched.engine.simulation import Simulation
from subsched.model.config import Config, QueueConfig
from subsched.model.decision import decode_decision
from subsched.model.decode import decode_record

NODES, TASKS = 150, 8000
TASKS_FOR_A_NODE = 16 / 3  # that fill a fleet when none ends
RESERVE_AFTER_SECONDS = 600.0
LARGE_GPUS = 8
SIZES = {"0-1 GPUs": range(2), "2-4 GPUs": range(2, LARGE_GPUS), "8-16 GPUs": range(LARGE_GPUS, 17)}
STARVED_SECONDS = LONGEST_SECONDS  # it has waited longer than any job runs
MAX_LOST_POINTS = 5


class Replay:
    def __init__(self, shared: SharedFleet, *, guarantees: bool, reserves: bool) -> None:
        config = Config(QueueConfig(reserve_after_seconds=RESERVE_AFTER_SECONDS * reserves))
        self.seconds = self.gpu_seconds = 0.0
        self.events = self.evictions = 0
        self.waited: dict[str, float] = {}
        self._shared, self._simulation = shared, Simulation(config, keeps=Keeps.DECISIONS)
        self._jobs = {_name(job): job for job in shared.jobs}
        self._left = {name: job.seconds for name, job in self._jobs.items()}
        self._started: dict[str, float] = {}
        self._ends: list[tuple[float, str, float]] = []  # with the start that each follows from
        # Use is measured once the fleet has filled, and while jobs still come.
        self._window = shared.jobs[len(shared.jobs) // 5].arrival, shared.jobs[-1].arrival
        self._send(shared.fleet + shared.guarantees() * guarantees)
        self._run()

    @property
    def use(self) -> float:
        """In percent."""
        return 100 * self.gpu_seconds / self._shared.gpus / (self._window[1] - self._window[0])

    def waits(self, gpus: range) -> list[float]:
        return [seconds for name, seconds in self.waited.items() if self._jobs[name].gpus in gpus] or [0.0]

    def __str__(self) -> str:
        waits = (
            f"{size} {median(some) / 60:.0f}/{max(some) / 60:.0f}"
            for size, gpus in SIZES.items()
            if (some := self.waits(gpus))
        )
        return f"use {self.use:.1f}%; median/longest wait in minutes: {', '.join(waits)}; {self.evictions} evictions"

    def _run(self) -> None:
        simulation, arrivals = self._simulation, self._shared.jobs[::-1]
        while len(self.waited) < len(self._jobs):
            timer, retry = simulation.engine.next_timer(), simulation.engine.queue.next_deadline()
            arrival, end = arrivals[-1].arrival if arrivals else math.inf, self._ends[0][0] if self._ends else math.inf
            now = min(arrival, end, math.inf if timer is None else timer, math.inf if retry is None else retry)
            if now == math.inf:
                raise Failure(f"{len(self._jobs) - len(self.waited)} jobs never run")
            simulation.now, records = max(simulation.now, now), []
            if now == arrival:
                records.append(event(now, arrivals.pop().subscription))
            elif now == end:
                _, name, started = heapq.heappop(self._ends)
                if self._started.get(name) == started:
                    self._stop(name)
                    self.waited[name] = max(0.0, now - self._jobs[name].arrival - self._jobs[name].seconds)
                    records.append(event(now, self._jobs[name].subscription, "DELETED"))
            self._send(records)

    def _send(self, records: list[Record]) -> None:
        seconds, lines = _timed(self._simulation, records)
        self.seconds, self.events, now = self.seconds + seconds, self.events + len(records), self._simulation.now
        for decision in map(decode_decision, lines):
            name = decision.subscription
            if decision.phase == "Scheduled" and name not in self._started:
                self._started[name] = now
                heapq.heappush(self._ends, (now + self._left[name], name, now))
            elif decision.phase != "Scheduled" and name in self._started:
                self.evictions += 1
                self._stop(name)

    def _stop(self, name: str) -> None:
        started, now = self._started.pop(name), self._simulation.now
        self._left[name] = max(0.0, self._left[name] - (now - started))
        self.gpu_seconds += self._jobs[name].gpus * max(0.0, min(now, self._window[1]) - max(started, self._window[0]))


def teams(lab: Lab) -> Iterator[Figure]:
    """three teams and some gangs on a GPU fleet, with and without guarantees and `reserveAfterSeconds`"""
    nodes = max(24, lab.scaled(NODES))
    shared = shared_fleet(gpu_fleet(nodes, max(100, lab.scaled(TASKS))))
    yield from compare(shared, gpu_fleet(nodes, round(nodes * TASKS_FOR_A_NODE)))


def compare(shared: SharedFleet, never_ending: Workload) -> Iterator[Figure]:
    plain = Replay(shared, guarantees=False, reserves=False)
    yield Figure("GPU use: neither", plain.use, "%", "at least", None, str(plain))
    for name, guarantees, reserves in ("guarantees", True, False), ("reserving", False, True), ("both", True, True):
        replay = Replay(shared, guarantees=guarantees, reserves=reserves)
        yield Figure(f"GPU use: {name}", replay.use, "%", "at least", plain.use - MAX_LOST_POINTS, str(replay))
    starved, before = (sum(wait > STARVED_SECONDS for wait in one.waits(SIZES["8-16 GPUs"])) for one in (replay, plain))
    yield Figure("large jobs that starve", starved, "jobs", "at most", 0, f"{before} with neither")
    seconds, _ = _timed(Simulation(keeps=Keeps.DECISIONS), never_ending.records)
    rate, filling = replay.events / replay.seconds, len(never_ending.records) / seconds
    detail = f"{rate:,.0f} events/s with both, {plain.events / plain.seconds:,.0f} with neither, {filling:,.0f} filling"
    yield Figure("rate: teams", rate / filling, "x filling the fleet", "at least", 0.5, detail)


def _timed(simulation: Simulation, records: Iterable[Record]) -> tuple[float, list[bytes]]:
    started = time.process_time()
    events = (decode_record(key.encode(), value)[0] for key, value in records)
    lines = list(chain.from_iterable(simulation.feed(events)))
    return time.process_time() - started, lines


def _name(job: Job) -> str:
    return "{namespace}/{name}".format(**job.subscription["metadata"])
