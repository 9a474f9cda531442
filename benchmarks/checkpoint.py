"""What a checkpoint costs to keep, and what it saves at a restart."""

from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from benchmarks.figure import FLAT, Figure
from benchmarks.lab import SUBSCRIPTIONS, Lab
from benchmarks.rig.deployment import Deployment
from benchmarks.workloads.mixed import arrivals, mixed
from chaos.waiting import Failure

CHANGES = 1000


class Cost(NamedTuple):
    """To Redis, for each change."""

    received_bytes: float
    cpu_micros: float

    def __str__(self) -> str:
        return f"{self.received_bytes:,.0f} bytes and {self.cpu_micros:,.0f} us of Redis's cpu"


def checkpoint(lab: Lab) -> Iterator[Figure]:
    """what 1,000 changes send to Redis, with 100,000 subscriptions placed and with 10,000"""
    changes, fewer = lab.scaled(CHANGES), lab.scaled(SUBSCRIPTIONS // 10)
    large = _cost(lab.placed, changes)
    with lab.deployment() as deployment:
        deployment.fill(mixed(fewer))
        small = _cost(deployment, changes)
    detail = f"a change: {large} at {len(lab.workload.subscriptions):,}; {small} at {fewer:,}"
    ratio = large.received_bytes / small.received_bytes
    yield Figure("checkpoint, ten times the state", ratio, "x the bytes", "at most", FLAT, detail)


def restart(lab: Lab) -> Iterator[Figure]:
    """from starting the process to the next decision: from Redis, and from the topics"""
    turns = [[restart_seconds(lab.placed, rebuild=rebuild) for rebuild in (False, True)] for _ in range(lab.rounds)]
    loading, rebuilding = map(median, zip(*turns, strict=True))
    detail = f"{loading:.1f} s; {rebuilding:.1f} s from topics that hold no superseded record"
    yield Figure("restart from Redis", median(load / build for load, build in turns), "x a rebuild", "under", 1, detail)


def _cost(deployment: Deployment, changes: int) -> Cost:
    deployment.stage(arrivals(changes, "change"))
    before = deployment.redis.info()
    deployment.release()
    after = deployment.redis.info()
    received, user, system = (
        (after[name] - before[name]) / changes for name in ("total_net_input_bytes", "used_cpu_user", "used_cpu_sys")
    )
    return Cost(received, (user + system) * 1e6)


def restart_seconds(deployment: Deployment, *, rebuild: bool) -> float:
    leader = deployment.leader
    leader.stop()
    if rebuild:
        deployment.redis.flushdb()
    expected = "rebuilding from the topics" if rebuild else "loaded the checkpoint"
    earlier = len(leader.logged(expected))
    seconds = deployment.seconds_to_decide_after(leader.start)
    if len(leader.logged(expected)) != earlier + 1:
        raise Failure(f"the restarted service did not log {expected!r}")
    deployment.await_checkpoint()
    return seconds
