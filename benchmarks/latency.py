"""From an event being produced to its decision being read, at a steady rate, in turns with a bare echo."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from statistics import quantiles

from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.rig import clients, echo
from benchmarks.workloads.events import Record
from benchmarks.workloads.mixed import mixed
from chaos.waiting import PATIENCE_SECONDS, Failure

EVENTS_PER_SECOND = 1000
EVENTS_PER_TURN = 6000
WARM_UP_TURNS = 2  # the broker compiles its transaction path as it runs


def latency(lab: Lab) -> Iterator[Figure]:
    """event to decision at 1,000 events/s, beside a transactional echo"""
    size, turns = lab.scaled(EVENTS_PER_TURN), WARM_UP_TURNS + lab.rounds
    workload, kafka = mixed(size * turns), lab.kafka.address
    echoed: list[float] = []
    decided: list[float] = []
    with lab.deployment() as deployment, echo.echoing(kafka):
        deployment.stage(workload.fleet)
        deployment.release()
        for turn in range(turns):
            if turn == WARM_UP_TURNS:
                echoed, decided = [], []
            records = workload.subscriptions[turn * size : (turn + 1) * size]
            echoed += _round_trips_millis(kafka, echo.SOURCE, echo.SINK, records)
            decided += _round_trips_millis(kafka, deployment.events_topic, deployment.decisions_topic, records)
    for name, percent, target in (("median", 50, 25), ("p99", 99, 100)):
        ours, bare = (quantiles(millis, n=100, method="inclusive")[percent - 1] for millis in (decided, echoed))
        detail = f"a bare transactional echo: {bare:.1f} ms; {len(decided):,} events each"
        yield Figure(f"latency at {EVENTS_PER_SECOND:,} events/s, {name}", ours, "ms", "under", target, detail)


def _round_trips_millis(kafka: str, source: str, sink: str, records: Sequence[Record]) -> list[float]:
    """Each is timed from when it was due, so that a sender that falls behind hides nothing."""
    producer = clients.open_producer(kafka)
    producer.list_topics(source, PATIENCE_SECONDS)  # connects
    due_by_key: dict[str, float] = {}
    millis: list[float] = []
    with closing(clients.open_tail(kafka, sink)) as tail:
        tail.poll(0.2)  # starts fetching
        started, sent = time.perf_counter(), 0
        while len(millis) < len(records):
            now = time.perf_counter()
            while sent < len(records) and (due := started + sent / EVENTS_PER_SECOND) <= now:
                key, value = records[sent]
                producer.produce(source, value, key)
                due_by_key[key] = due
                sent += 1
            message = tail.poll(1 / EVENTS_PER_SECOND)
            if message is not None and (answered := clients.key_of(message)) in due_by_key:
                millis.append((time.perf_counter() - due_by_key.pop(answered)) * 1000)
            elif now > started + len(records) / EVENTS_PER_SECOND + PATIENCE_SECONDS:
                raise Failure(f"{len(due_by_key)} events got no answer in {sink}")
    return millis
