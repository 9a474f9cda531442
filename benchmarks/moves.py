"""A large drain and a large failback. They take hours of waiting, so the service's engine runs on a virtual clock."""

import gc
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec

from benchmarks.figure import Figure
from benchmarks.lab import SUBSCRIPTIONS, Lab
from benchmarks.rig.stalls import MAX_STALL_MILLIS
from benchmarks.workloads.events import Record, event
from benchmarks.workloads.mixed import CLUSTERS, mixed
from chaos.waiting import Failure
from subsched.engine import Engine
from subsched.model.config import Config, PolicyConfig
from subsched.model.decision import Decision, decode_decision
from subsched.model.decode import decode_record
from subsched.runtime.committer import MAX_BATCH_NOTES
from subsched.runtime.ingest import CHUNK_RECORDS
from subsched.runtime.leader import ATTEMPTS_PER_CLOCK_READ, SINGLE_ATTEMPTS_PER_CLOCK_READ

DRAINED_SUBSCRIPTIONS = 5000
LONGEST_SECONDS = 1e7  # on the virtual clock

Replicas = Counter[str]  # by cluster


class Leading:
    """Makes the calls that a leader makes between two turns of its event loop, and times each."""

    def __init__(self, config: Config) -> None:
        self.now = self.longest_seconds = self.busy_seconds = 0.0
        self.placed: dict[str, Replicas] = {}  # by subscription that is divided
        self.moved = 0
        self._engine = Engine(config, lambda: self.now, short_steps=True)
        self._replicated: set[str] = set()

    def send(self, records: Sequence[Record]) -> None:
        """Returns once nothing more happens."""
        gc.disable()  # a full collection would walk the benchmark's own records, and be charged to the engine
        try:
            self._send(records)
        finally:
            gc.enable()

    def _send(self, records: Sequence[Record]) -> None:
        self._replicated |= {key for key, value in records if b'"Replication"' in value}
        self.longest_seconds = self.busy_seconds = self.moved = 0
        for first in range(0, len(records), CHUNK_RECORDS):
            self._turn(partial(self._ingest, records[first : first + CHUNK_RECORDS]))
        engine, end = self._engine, self.now + LONGEST_SECONDS
        while self.now < end:
            engine.queue.flush_backoff()
            times = [due for due in (engine.next_timer(), engine.queue.next_deadline()) if due is not None]
            if min(times, default=math.inf) <= self.now:
                self._turn(engine.settle)
            if engine.queue.active_count:
                self._turn(partial(engine.drain, ATTEMPTS_PER_CLOCK_READ, SINGLE_ATTEMPTS_PER_CLOCK_READ))
            elif not times:
                return
            else:
                self.now = max(self.now, min(times))
        raise Failure("the fleet does not go quiet")

    def on(self, clusters: set[str]) -> int:
        return sum(replicas[name] for replicas in self.placed.values() for name in clusters & replicas.keys())

    def _ingest(self, records: Sequence[Record]) -> None:
        for key, value in records:
            self._engine.apply(decode_record(key.encode(), value)[0])
        self._engine.settle()

    def _turn(self, call: Callable[[], object]) -> None:
        started = time.perf_counter()
        call()
        decisions = self._engine.take_decisions()
        if self._engine.notes_due >= MAX_BATCH_NOTES:
            self._engine.take_changes()
        seconds = time.perf_counter() - started
        self.longest_seconds, self.busy_seconds = max(self.longest_seconds, seconds), self.busy_seconds + seconds
        for key, value in decisions:
            if value and key not in self._replicated:
                replicas = _replicas(decode_decision(value))
                self.moved += (replicas - self.placed.get(key, Counter())).total()
                self.placed[key] = replicas


def drain(lab: Lab) -> Iterator[Figure]:
    """drain a cluster that holds 5,000 subscriptions"""
    wanted = lab.scaled(DRAINED_SUBSCRIPTIONS)
    leader = Leading(Config())
    leader.send(mixed(10 * wanted, clusters=max(64, lab.scaled(100))).opening)
    holders = Counter(name for replicas in leader.placed.values() for name in replicas)
    name = min(holders, key=lambda name: (holders[name] < wanted, abs(holders[name] - wanted), name))
    least = leader.on({name})
    order = msgspec.json.encode({"kind": "Cordon", "cluster": name, "drain": True})
    leader.send([Record(f"Cordon/{name}", order)])
    left = leader.on({name})
    detail = f"{holders[name]:,} divided subscriptions; {left:,} replicas had no room"
    yield from _figures("a drain", leader, least - left, detail)


def failback(lab: Lab) -> Iterator[Figure]:
    """a tenth of 1,000 clusters return after a failover, with 100,000 subscriptions under `moves: Auto`"""
    workload = mixed(lab.scaled(SUBSCRIPTIONS), clusters=max(64, lab.scaled(CLUSTERS)))
    leader, tenth = Leading(Config(policy=PolicyConfig("Auto"))), workload.fleet[::10]
    leader.send(workload.opening)
    objects = [msgspec.json.decode(value)["object"] for _, value in tenth]
    down = {"conditions": [{"type": "Ready", "status": "False"}]}
    leader.send([event(0, one | {"status": one["status"] | down}) for one in objects])
    names = {key.partition("/")[2] for key, _ in tenth}
    stranded, started = leader.on(names), leader.now
    leader.send(tenth)
    detail = f"{len(tenth)} clusters; it took {(leader.now - started) / 3600:.1f} hours on the clock"
    yield from _figures("a failback", leader, leader.on(names) - stranded, detail)


def _figures(name: str, leader: Leading, least: int, detail: str) -> Iterator[Figure]:
    work = f"{detail}; {leader.busy_seconds:.1f} s of work"
    yield Figure(f"loop blocked: {name}", leader.longest_seconds * 1000, "ms", "at most", MAX_STALL_MILLIS, work)
    moved = f"{leader.moved:,} moved; {least:,} is the least that leaves as many on those clusters"
    yield Figure(f"replicas moved: {name}", leader.moved / max(1, least), "x the least", "at most", None, moved)


def _replicas(decision: Decision) -> Replicas:
    rows = zip(decision.binding_clusters, *filter(None, decision.replicas.values()), strict=True)
    return +Counter({name: sum(counts) for name, *counts in rows})
