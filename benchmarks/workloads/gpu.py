"""A GPU fleet with nodes. One-replica tasks arrive one by one and never end, so it fills, and then they preempt."""

from random import Random
from typing import NamedTuple

from benchmarks.workloads.events import CLUSTER_NAMESPACE, Record, Workload, cluster, dynamically, event, subscription
from benchmarks.workloads.mixed import draw

GPU = "nvidia.com/gpu"
CLUSTERS = 6
MEAN_SECONDS_APART = 120


class Machine(NamedTuple):
    cores: int
    memory_gib: int
    gpus: int


PERCENT_BY_MACHINE = {
    Machine(48, 192, 0): 15,
    Machine(32, 128, 1): 10,
    Machine(64, 256, 2): 25,
    Machine(80, 384, 4): 15,
    Machine(128, 768, 8): 35,
}
PERCENT_BY_GPUS = {0: 15, 1: 78, 2: 4, 4: 2, 8: 1}
PERCENT_BY_PRIORITY = {0: 40, 200: 15, 900: 45}


def gpu_fleet(nodes: int, tasks: int, seed: int = 1) -> Workload:
    """At 16 tasks for 3 nodes, they ask for about 1.3 times the GPUs that there are."""
    random = Random(seed)
    names = [f"hall-{index}" for index in range(CLUSTERS)]
    fleet = [event(0, cluster(name, {"hall": name}, None)) for name in names]
    machines = random.choices(list(PERCENT_BY_MACHINE), list(PERCENT_BY_MACHINE.values()), k=nodes)
    for index, machine in enumerate(machines):
        room = {"milliCPU": machine.cores * 1000, "memory": machine.memory_gib << 30, GPU: machine.gpus}
        place = {"cluster": f"{CLUSTER_NAMESPACE}/{names[index % CLUSTERS]}", "name": f"node-{index}"}
        fleet.append(event(0, {"kind": "Node", **place, "allocatableResource": room}))
    records, now = [], 0
    for index in range(tasks):
        now += 1 + round(random.expovariate(1 / MEAN_SECONDS_APART))
        records.append(_task(index, now, random))
    return Workload(fleet, records)


def _task(index: int, time: int, random: Random) -> Record:
    gpus, priority = draw(random, PERCENT_BY_GPUS), draw(random, PERCENT_BY_PRIORITY)
    cores = random.choice((2, 4, 6, 8, 12, 16)) * max(1, gpus)
    requests = {"cpu": str(cores), "memory": f"{cores * random.randint(2, 5)}Gi", **({GPU: str(gpus)} if gpus else {})}
    terms = {**dynamically("Binpack", {}), "priority": priority}
    return event(time, subscription(f"class-{priority}", f"task-{index}", terms, 1, requests))
