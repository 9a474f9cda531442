"""A fleet in use: the mix with several feeds, constraints, quotas and preemption, and then the changes of its life."""

import math
from copy import deepcopy
from random import Random

from benchmarks.workloads.events import Json, Record, Workload, event, feed, subscription_to
from benchmarks.workloads.mixed import (
    CLUSTERS,
    LOAD,
    MAX_REPLICAS,
    NAMESPACES,
    PERCENT_BY_STRATEGY,
    PRIORITIES,
    REGIONS,
    ZONES,
    draw,
    members,
    requests_of,
    terms_of,
    usable_among,
)

PERCENT_BY_FEED_COUNT = {1: 50, 2: 33, 3: 17}
PERCENT_BY_RULE = {"none": 50, "cluster limits": 20, "zone spread": 20, "preference": 10}  # of Spread and Binpack
PERCENT_BY_CHANGE = {"rescale": 45, "usage": 30, "arrival": 10, "deletion": 10, "requests": 5}
UNCOUNTED_KINDS = ("Service", "Secret")
CHANGES_PER_SECOND = 100
FIRST_CHANGE_TIME = 2
QUOTA_OVER_MEAN = 2  # a namespace's cap, over what the mean one asks for at the start
OUTAGE_EVERY_CHANGES = 10_000
OUTAGE_SECONDS = 450  # longer than the default `failoverSeconds`, so that replicas move


class RunningFleet:
    """The objects as they are now. Each change alters one in place, and gives its event."""

    def __init__(self, subscriptions: int, clusters: int, load: float, seed: int = 1) -> None:
        self._random = Random(seed)
        self._arrivals = 0
        self._live = [self._new_subscription() for _ in range(subscriptions)]
        self._demand_millis = sum(_cpu_millis(item, usable_among(clusters) / len(ZONES)) for item in self._live)
        self._clusters = members(clusters, self._demand_millis / load, seed)

    def move_to(self, other: "RunningFleet") -> None:
        """Take the clusters and quotas that were sized for another."""
        self._demand_millis = other._demand_millis
        self._clusters = deepcopy(other._clusters)

    def workload(self, changes: int, *, outages: bool = True) -> Workload:
        hard = {"cpu": str(math.ceil(QUOTA_OVER_MEAN * self._demand_millis / 1000 / NAMESPACES))}
        quotas = [
            {"kind": "FleetQuota", "metadata": {"namespace": f"group-{index}", "name": "cap"}, "spec": {"hard": hard}}
            for index in range(NAMESPACES)
        ]
        fleet = [event(0, item) for item in self._clusters + quotas]
        subscriptions = [event(1, item) for item in self._live]
        readiness_by_step = self._plan_outages(changes) if outages else {}
        records = []
        for step in range(changes):
            time = FIRST_CHANGE_TIME + step // CHANGES_PER_SECOND
            if step in readiness_by_step:
                cluster, ready = readiness_by_step[step]
                cluster["status"]["conditions"][0]["status"] = str(ready)
                records.append(event(time, cluster, "MODIFIED"))
            else:
                records.append(self._change(time))
        return Workload(fleet, subscriptions, records)

    def _plan_outages(self, changes: int) -> dict[int, tuple[Json, bool]]:
        readiness_by_step = {}
        for step in range(min(changes, OUTAGE_EVERY_CHANGES) // 2, changes, OUTAGE_EVERY_CHANGES):
            cluster = self._random.choice(self._clusters)
            readiness_by_step[step] = cluster, False
            readiness_by_step[step + OUTAGE_SECONDS * CHANGES_PER_SECOND + 1] = cluster, True
        return readiness_by_step

    def _change(self, time: int) -> Record:
        random = self._random
        change = draw(random, PERCENT_BY_CHANGE) if self._live else "arrival"
        if change == "usage":
            return event(time, self._report_usage(), "MODIFIED")
        if change == "arrival":
            self._live.append(self._new_subscription())
            return event(time, self._live[-1])
        index = random.randrange(len(self._live))
        if change == "deletion":
            return event(time, self._live.pop(index), "DELETED")
        item = self._live[index]
        item["metadata"]["generation"] += 1
        changed = random.choice(_counted_feeds(item))
        if change == "requests":
            _requests(changed)["cpu"] = requests_of(random)["cpu"]
        else:
            count = changed["desiredReplicas"]
            step = random.randint(1, 1 + count // 4)
            changed["desiredReplicas"] = max(1, count + random.choice((step, -step)))
        return event(time, item, "MODIFIED")

    def _report_usage(self) -> Json:
        cluster = self._random.choice(self._clusters)
        status = cluster["status"]
        millis = int(status["allocatable"]["cpu"]) * self._random.randint(200, 700)
        status["resourceUsage"] = {"cpuUsage": f"{millis}m", "memoryUsage": f"{2 * millis}Mi"}
        return cluster

    def _new_subscription(self) -> Json:
        random = self._random
        namespace, name = f"group-{random.randrange(NAMESPACES)}", f"app-{self._arrivals}"
        self._arrivals += 1
        strategy = draw(random, PERCENT_BY_STRATEGY)
        terms = {**terms_of(strategy, random), "priority": random.choice(PRIORITIES)}
        if strategy in ("Spread", "Binpack"):
            terms["dividingScheduling"]["dynamicDividing"] |= _rule(random)
        main = 1 if strategy == "Replication" else random.randint(1, MAX_REPLICAS)
        counts = [main] + [math.ceil(main / 4)] * (draw(random, PERCENT_BY_FEED_COUNT) - 1)
        feeds = [feed(namespace, f"{name}-{part}", count, requests_of(random)) for part, count in enumerate(counts)]
        feeds += [{"apiVersion": "v1", "kind": kind, "namespace": namespace, "name": name} for kind in UNCOUNTED_KINDS]
        return subscription_to(feeds, namespace, name, terms)


def running(subscriptions: int, changes: int, clusters: int = CLUSTERS, load: float = LOAD, seed: int = 1) -> Workload:
    return RunningFleet(subscriptions, clusters, load, seed).workload(changes)


def _rule(random: Random) -> Json:
    match draw(random, PERCENT_BY_RULE):
        case "cluster limits":
            return {"minClusters": 2, "maxClusters": random.randint(6, 10)}
        case "zone spread":
            return {"topologySpreadConstraints": [{"topologyKey": "zone", "maxSkew": 2}]}
        case "preference":
            return {"preferredClusters": [{"preference": {"matchLabels": {"region": random.choice(REGIONS)}}}]}
    return {}


def _counted_feeds(item: Json) -> list[Json]:
    return [each for each in item["spec"]["feeds"] if "desiredReplicas" in each]


def _requests(counted_feed: Json) -> Json:
    requests: Json = counted_feed["replicaRequirements"]["resources"]["requests"]
    return requests


def _cpu_millis(item: Json, clusters_per_zone: float) -> float:
    once = sum(each["desiredReplicas"] * int(_requests(each)["cpu"].removesuffix("m")) for each in _counted_feeds(item))
    return float(once * (clusters_per_zone if item["spec"]["schedulingStrategy"] == "Replication" else 1))
