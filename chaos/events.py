"""Reads a fleet's events into the facts that the rules judge by."""

from collections import deque
from typing import Any

from chaos.history import Json, Place, Record, millis
from chaos.rules.facts import Fact, Facts, Report, Series, Wish

UNLIMITED_MILLIS = 1 << 60


def read_wish(subscription: Json) -> Wish:
    metadata, spec = subscription["metadata"], subscription["spec"]
    [feed], dividing = spec["feeds"], spec.get("dividingScheduling", {})
    dynamic = dividing.get("dynamicDividing", {})
    return Wish(
        name=f"{metadata['namespace']}/{metadata['name']}",
        uid=metadata["uid"],
        generation=metadata["generation"],
        replicas=feed["desiredReplicas"],
        cpu=millis(feed["replicaRequirements"]["resources"]["requests"]["cpu"]),
        strategy=dynamic.get("strategy", dividing.get("type", "Replication")),
        priority=spec["priority"],
        moves=spec["policy"]["moves"],
        surge_percent=spec["policy"]["surgePercent"],
        max_clusters=dynamic.get("maxClusters", 0),
        group_size=sum(one.get("subGroupStrategy", {}).get("minClusters", 0) for one in spec["subscribers"]),
        prefers=None,
    )


class Events:
    """The topic has one partition, so a decision shows that its leader had read up to the version that it answers."""

    def __init__(self, records: list[Record]) -> None:
        self.facts = Facts()
        self.node_millis: dict[Place, int] = {}  # nodes never change
        self.last_by_key: dict[str, Record] = {}  # of subscriptions
        self._versions: dict[tuple[str, int], tuple[Wish, int]] = {}  # by uid and generation, with the first offset
        self._regions_by_uid: dict[str, list[str]] = {}
        self._unread: deque[tuple[int, Fact[Any]]] = deque()
        for record in records:
            if not record.is_unreadable:
                self._learn(record)

    def wish(self, decision: Json) -> Wish:
        return self._versions[decision["uid"], decision["observedGeneration"]][0]

    def matching(self, wish: Wish) -> list[str]:
        return [name for name in self.facts.reports if name.partition("/")[0] in self._regions_by_uid[wish.uid]]

    def see_answer(self, decision: Json) -> None:
        _, offset = self._versions[decision["uid"], decision["observedGeneration"]]
        while self._unread and self._unread[0][0] <= offset:
            self._unread.popleft()[1].read_by = decision["time"]

    def _learn(self, record: Record) -> None:
        (kind, _, name), body, facts = record.key.partition("/"), record.body, self.facts
        if kind == "ManagedCluster":
            self._note(facts.reports[name], record, self._read_report(name, body["status"]))
        elif kind == "Node":
            self.node_millis[body["cluster"], body["name"]] = body["allocatableResource"]["milliCPU"]
        elif kind == "Cordon":
            self._note(facts.cordons[name], record, ("drain" if body["drain"] else "cordon") if body else "")
        elif kind == "Rebalance":
            self._note(facts.requests[name], record, body["subscriptions"])
        elif kind == "Subscription":
            self.last_by_key[record.key] = record
            if body:
                self._learn_subscription(record)

    def _learn_subscription(self, record: Record) -> None:
        wish, subscribers = read_wish(record.body), record.body["spec"]["subscribers"]
        self._versions.setdefault((wish.uid, wish.generation), (wish, record.offset))
        self._regions_by_uid[wish.uid] = [one["clusterAffinity"]["matchLabels"]["region"] for one in subscribers]
        for feed in record.body.get("status", {}).get("aggregatedStatuses", ()):
            ready = {one["clusterId"]: one["replicaStatus"]["readyReplicas"] for one in feed["feedStatusDetails"]}
            self._note(self.facts.readiness.setdefault(wish.uid, Series({})), record, ready)

    def _read_report(self, name: str, status: Json) -> Report:
        listed = status.get("allocatable")
        on_nodes = sum(cpu for (cluster, _), cpu in self.node_millis.items() if cluster == name)
        cpu = millis(listed["cpu"]) if listed else on_nodes or self.facts.reports[name].latest.cpu or UNLIMITED_MILLIS
        return Report("ready" if status["conditions"][0]["status"] == "True" else "not ready", cpu)

    def _note(self, series: Series[Any], record: Record, value: object) -> None:
        series.append(Fact(value, record.time))
        self._unread.append((record.offset, series[-1]))
