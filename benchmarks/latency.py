"""From an event being produced to its decision being read, at a steady rate, in turns with a bare echo."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from statistics import quantiles

from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.rig import clients, echo
from benchmarks.workloads.events import Record
from benchmarks.workloads.mixed import mixed
from chaos.waiting import PATIENCE_SECONDS, Failure

EVENTS_PER_SECOND = 1000
EVENTS_PER_TURN = 6000
WARM_UP_TURNS = 6  # a new broker spends a whole core on compiling itself, for about a minute of transactions


def latency(lab: Lab) -> Iterator[Figure]:
    """event to decision at 1,000 events/s, beside a transactional echo"""
    size, turns = lab.scaled(EVENTS_PER_TURN), WARM_UP_TURNS + lab.rounds
    workload, kafka = mixed(size * turns), lab.kafka.address
    echoed: list[list[float]] = []
    decided: list[list[float]] = []
    with lab.deployment() as deployment, echo.echoing(kafka):
        deployment.stage(workload.fleet)
        deployment.release()
        for turn in range(turns):
            records = workload.subscriptions[turn * size : (turn + 1) * size]
            echoed.append(round_trips_millis(kafka, echo.SOURCE, echo.SINK, records))
            decided.append(round_trips_millis(kafka, deployment.events_topic, deployment.decisions_topic, records))
    for name, percent, target in (("median", 50, 25), ("p99", 99, 100)):
        ours, bare = (percentile(percent, side[WARM_UP_TURNS:]) for side in (decided, echoed))
        ours_cold, bare_cold = (percentile(percent, side[:1]) for side in (decided, echoed))
        detail = (
            f"a bare transactional echo: {bare:.1f} ms; {size * lab.rounds:,} events each; "
            f"before the warm-up: {ours_cold:.0f} ms, and the echo {bare_cold:.0f} ms"
        )
        yield Figure(f"latency at {EVENTS_PER_SECOND:,} events/s, {name}", ours, "ms", "under", target, detail)


def percentile(percent: int, turns: list[list[float]]) -> float:
    return quantiles(chain.from_iterable(turns), n=100, method="inclusive")[percent - 1]


def round_trips_millis(kafka: str, source: str, sink: str, records: Sequence[Record]) -> list[float]:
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
