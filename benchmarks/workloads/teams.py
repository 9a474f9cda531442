"""Three teams' jobs for the GPU fleet. Each runs for a time, and together they ask for about all that there is."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import msgspec

from benchmarks.workloads.events import Json, Record, Workload, event
from benchmarks.workloads.gpu import GPU
from benchmarks.workloads.mixed import draw

PERCENT_BY_TEAM = {"vision": 50, "speech": 30, "search": 20}  # of the jobs
GUARANTEED_SHARE = 0.3  # of the GPUs, for each
GANG_SHARE = 0.03
WORKERS = 4, 8, 16
MEDIAN_SECONDS, LONGEST_SECONDS, SPREAD = 1800, 8 * 3600, 1.2
LOAD = 1.0  # of the GPUs


class Job(NamedTuple):
    arrival: float
    seconds: float
    gpus: int
    subscription: Json


class SharedFleet(NamedTuple):
    fleet: list[Record]
    jobs: list[Job]
    gpus: int

    def guarantees(self) -> list[Record]:
        spec = {"guaranteed": {GPU: str(int(GUARANTEED_SHARE * self.gpus))}}
        quotas = ({"metadata": {"namespace": team, "name": "share"}, "spec": spec} for team in PERCENT_BY_TEAM)
        return [event(0, {"kind": "FleetQuota", **quota}) for quota in quotas]


def shared_fleet(tasks: Workload, seconds: Sequence[float] = (), seed: int = 1) -> SharedFleet:
    """Gives one-replica tasks a team and a length, unless that is known, and makes some of them gangs."""
    random, jobs = Random(seed), []
    nodes = [msgspec.json.decode(value)["object"] for _, value in tasks.fleet]
    capacity = sum(node.get("allocatableResource", {}).get(GPU, 0) for node in nodes)
    lengths = seconds or [MEDIAN_SECONDS * random.lognormvariate(0, SPREAD) for _ in tasks.subscriptions]
    for (_, value), length in zip(tasks.subscriptions, lengths, strict=True):
        subscription = msgspec.json.decode(value)["object"]
        subscription["metadata"]["namespace"] = draw(random, PERCENT_BY_TEAM)
        [feed] = subscription["spec"]["feeds"]
        gpus = int(feed["replicaRequirements"]["resources"]["requests"].get(GPU, 0))
        if gpus == 1 and random.random() < GANG_SHARE:
            feed["desiredReplicas"] = gpus = random.choice(WORKERS)
            subscription["spec"]["policy"] = {"gang": True}
            subscription["spec"]["dividingScheduling"]["dynamicDividing"]["maxClusters"] = 1
        jobs.append(Job(0, min(length, LONGEST_SECONDS), gpus, subscription))
    mean_gap, now = sum(job.gpus * job.seconds for job in jobs) / (LOAD * capacity * len(jobs)), 0.0
    jobs = [job._replace(arrival=(now := now + random.expovariate(1 / mean_gap))) for job in jobs]
    return SharedFleet(tasks.fleet, jobs, capacity)
