"""The service's throughput, from a backlog in Kafka to committed decisions, while it keeps its checkpoint in Redis.

The broker and Redis share the machine. Producing the backlog, and starting the service, are not timed.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.baseline import in_turns
from benchmarks.figure import Figure
from benchmarks.lab import Lab


def service(lab: Lab) -> Iterator[Figure]:
    """100,000 subscriptions from Kafka to committed decisions, with checkpoints"""

    def seconds(_: Path) -> float:
        with lab.deployment() as deployment:
            return deployment.fill(lab.workload)

    pace = in_turns(lab.workload, lab.folder, lab.rounds, seconds)
    yield Figure("service on Kafka and Redis", pace.of_baseline, "x baseline", "at least", 0.3, str(pace))
