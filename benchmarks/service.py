"""The service's throughput, from a backlog in Kafka to committed decisions, while it keeps its checkpoint in Redis.

The broker and Redis share the machine. Producing the backlog, and starting the service, are not timed. The service
runs on the real clock, and may answer several changes of a subscription at once: so the decisions are counted too.
"""

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.baseline import in_turns, median_ratio
from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.rig.build import decisions_in
from benchmarks.rig.deployment import metric


def service(lab: Lab) -> Iterator[Figure]:
    """the fleet in use from Kafka to committed decisions, with checkpoints, in turns with simulate"""
    workload = lab.running()
    events, output = workload.write(lab.folder / "events.jsonl"), lab.folder / "decisions.jsonl"
    decisions: list[float] = []

    def serve() -> float:
        with lab.deployment() as deployment:
            seconds = deployment.fill(workload)
            deployment.stage(workload.changes)
            seconds += deployment.release()
            decisions.append(metric(deployment.leader, "subsched_decisions_total"))
            return seconds

    simulated, served = in_turns(lab.rounds, [partial(lab.ours.seconds, "simulate", events, output), serve])
    count = len(workload.records)
    detail = (
        f"{count / median(served):,.0f} events/s and {median(decisions):,.0f} decisions; "
        f"simulate: {count / median(simulated):,.0f} events/s and {sum(1 for _ in decisions_in(output)):,} decisions"
    )
    yield Figure("service on Kafka and Redis", median_ratio(simulated, served), "x simulate", "at least", 0.5, detail)
