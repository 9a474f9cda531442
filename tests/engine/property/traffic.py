"""Random events of every kind, as a producer would write them.

Each seed turns on its own few features, so that some runs are plain and crowded, and others mix the rare rules.
"""

import copy
import random

from subsched.model.config import Config, ProfileConfig, QueueConfig

FEATURES = (
    *("nodes", "tasks", "quotas", "rejections", "adoption", "versions", "priorities", "limits", "topology", "tiers"),
    *("groups", "feeds", "sources", "taints", "outages", "usage", "gpus", "unlimited", "strangers", "resizing"),
    *("bounds", "fellows", "pinned", "silence"),
)
ORDERS = "priority", "fifo", "greed", "affinity", "toleration", "fair"
STRATEGIES = "Replication", "Static", "Spread", "Binpack"
CLUSTERS, NODES, NAMESPACES, WORKLOADS = "abcde", ("n1", "n2", "n3"), ("shop", "lab"), ("web", "db", "cache")
LABELS = {"zone": ("east", "west", "north"), "env": ("prod", "dev")}
EFFECTS = "NoSchedule", "NoExecute", "PreferNoSchedule"
GPU, GIB = "example.com/gpu", 1 << 30


class Traffic:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        density = rng.choice((0.2, 0.45, 0.75))
        self.features = {feature for feature in FEATURES if rng.random() < density}
        self.features |= {"priorities"} if rng.random() < 0.4 else set()
        self.strategies = rng.sample(STRATEGIES, rng.randint(1, 4))
        self.sent = {}  # the last object of each name
        self.uids = 0
        fit = {
            "weight": rng.choice((1, 1, 2)),
            "scoringMode": rng.choice(("LeastAllocated", "MostAllocated")),
            "resourceWeights": {"cpu": rng.choice((1, 1, 3))},
        }
        self.config = Config(
            QueueConfig(rng.sample(ORDERS, rng.randint(1, 2)) if rng.random() < 0.6 else "priority"),
            failover_seconds=rng.choice((0, 20, 60)),
            preemption_grace_seconds=rng.choice((0, 5, 30)),
            profiles=[ProfileConfig("default", {"ResourcesFit": fit, "TaintToleration": {"weight": 3}})],
            startup_seconds=rng.choice((0, 10, 45)),
            stable_seconds=rng.choice((0, 10, 45)),
            stale_seconds=rng.choice((30, 90)) if self._uses("silence") else 0,
            unreported_capacity="None" if self._uses("unlimited", 0.3) else "Unlimited",
        )

    def pause_seconds(self):
        return self.random.choice((0, 0, 1, 1, 2, 5, 12, 40))

    def opening(self):
        return [self.cluster() for _ in range(self.random.randint(0, 6))] + self.batch({})

    def batch(self, decisions):
        """The events of one instant. An agent's rejection answers one of the `decisions`."""
        makers = {self.subscription: 6, self.cluster: 3, self.deletion: 2}
        optional = {"nodes": (self.node, 4), "tasks": (self.task, 2), "quotas": (self.quota, 1)}
        optional |= {"sources": (self.source, 2), "rejections": (lambda: self.rejection(decisions), 2)}
        makers |= dict(maker for feature, maker in optional.items() if feature in self.features)
        chosen = self.random.choices(list(makers), list(makers.values()), k=self.random.choice((1, 1, 1, 2, 3, 6)))
        events = [event for make in chosen if (event := make())]
        # Without a uid, a rejection that follows a delete could as well be about the next object of that name.
        return sorted(events, key=lambda event: event.get("kind") != "Rejection")

    def subscription(self):
        rng = self.random
        document = self._manifest("Subscription", rng.choice(NAMESPACES), rng.choice(("s1", "s2", "s3")))
        fresh = self._terms() | {"feeds": self._feeds(), "priority": self._priority()}
        spec = document.setdefault("spec", fresh)
        if spec is fresh:
            if self._uses("adoption"):
                document["status"] = self._status(spec["feeds"])
        elif (change := rng.random()) < 0.6:
            feed = rng.choice(spec["feeds"])
            if self._uses("resizing"):
                feed["replicaRequirements"] = self._requirements()
            elif "desiredReplicas" in feed:
                feed["desiredReplicas"] = self._replicas()
        else:
            fields = rng.sample(sorted(fresh), 2) if change < 0.9 else fresh
            spec |= {field: fresh[field] for field in fields}
        return self._send(document, document["metadata"])

    def cluster(self):
        rng = self.random
        document = self._manifest("ManagedCluster", "fleet", rng.choice(CLUSTERS))
        is_new, status = "status" not in document, document.setdefault("status", {})
        if is_new or rng.random() < 0.2:
            document["metadata"]["labels"] = self._labels()
        if is_new or rng.random() < 0.4:
            allocatable = {"cpu": rng.choice((1, 2, 3, 4, 6, 12)), "memory": f"{rng.choice((2, 3, 8, 16))}Gi"}
            allocatable |= {GPU: rng.randint(0, 4)} if self._uses("gpus") else {}
            allocatable |= {"pods": rng.randint(1, 8)} if rng.random() < 0.15 else {}
            status["allocatable"] = {} if self._uses("unlimited", 0.3) else allocatable
        if self._uses("taints"):
            taints = [{"key": key, "effect": rng.choice(EFFECTS)} for key in ("spot", "drain") if rng.random() < 0.4]
            document["spec"] = {"taints": taints}
        if self._uses("outages", 0.8):
            status["conditions"] = [{"type": "Ready", "status": rng.choice(("True", "True", "False"))}]
        if self._uses("usage"):
            status["resourceUsage"] = {
                "cpuUsage": f"{rng.randint(0, 8) * 500}m",
                "memoryUsage": rng.randint(0, 3) * GIB,
            }
        return self._send(document, document["metadata"])

    def node(self):
        rng = self.random
        room = {"milliCPU": rng.choice((1000, 1500, 2000, 4000)), "memory": rng.choice((1, 2, 8)) * GIB}
        document = {
            "kind": "Node",
            "cluster": f"fleet/{rng.choice(CLUSTERS[:3])}",
            "name": rng.choice(NODES),
            "label": rng.choice(("ssd", "ssd", "hdd")),
            "labels": {"disk": rng.choice(("ssd", "ssd", "hdd"))},
            "unschedulable": rng.random() < 0.15,
            "allocatableResource": room | ({GPU: rng.randint(1, 2)} if self._uses("gpus") else {}),
            "requestedResource": {"milliCPU": rng.choice((0, 0, 0, 500, 1200))},
        }
        return self._send(document)

    def task(self):
        rng = self.random
        document = {
            "kind": "Task",
            "namespace": rng.choice(NAMESPACES),
            "name": rng.choice(("t1", "t2", "t3")),
            "priority": self._priority(),
            "nodeName": rng.choice(NODES) if self._uses("nodes", 0.2) else "",
            "nodeSelectors": ["ssd"] if self._uses("nodes", 0.2) else [],
            "requestedResource": {"milliCPU": rng.choice((0, 500, 1000, 2000)), GPU: int(self._uses("gpus", 0.3))},
            "toleratesUnschedulable": rng.random() < 0.3,
        }
        return self._send(document)

    def quota(self):
        document = self._manifest("FleetQuota", self.random.choice(NAMESPACES), self.random.choice(("q1", "q1", "q2")))
        document["spec"] = {"hard": {self.random.choice(("cpu", "cpu", "pods")): self.random.randint(0, 12)}}
        return self._send(document, document["metadata"])

    def source(self):
        rng = self.random
        if rng.random() < 0.5:
            document = self._manifest("FeedInventory", rng.choice(NAMESPACES), rng.choice(("s1", "s2", "s3")))
            document["spec"] = {"feeds": [self._feed(name, counted=True) for name in rng.sample(WORKLOADS, 2)]}
        else:
            document = self._manifest("Deployment", "apps", rng.choice(WORKLOADS))
            pod = {"containers": [{"resources": self._requirements()["resources"]}]}
            document["spec"] = {"replicas": self._replicas(), "template": {"spec": pod}}
        return self._send(document, document["metadata"])

    def rejection(self, decisions):
        rng, bound = self.random, [decision for decision in decisions.values() if decision.binding_clusters]
        if not bound:
            return None
        decision = rng.choice(bound)
        return {
            "kind": "Rejection",
            "subscription": decision.subscription,
            "subscriptionKind": decision.kind,
            "uid": decision.uid,
            "revision": decision.revision - (rng.random() < 0.2),
            "cluster": rng.choice(decision.binding_clusters),
        }

    def deletion(self):
        if not self.sent:
            return None
        document = self.sent.pop(self.random.choice(sorted(self.sent)))
        if "metadata" in document and self._uses("versions", 0.2):
            document["metadata"]["uid"] = "somebody-else"
        return {"type": "DELETED", "object": document}

    def _uses(self, feature, chance=0.5):
        return feature in self.features and self.random.random() < chance

    def _manifest(self, kind, namespace, name):
        return self.sent.get(
            (kind, namespace, name), {"kind": kind, "metadata": {"namespace": namespace, "name": name}}
        )

    def _send(self, document, metadata=None):
        if metadata and "versions" in self.features:
            if "uid" not in metadata or self.random.random() < 0.1:
                self.uids += 1
                metadata |= {"uid": f"u{self.uids}", "generation": 2}
            metadata["generation"] = max(0, metadata["generation"] + self.random.choice((1, 1, 1, 1, 0, -1)))
        named = metadata or document
        self.sent[document["kind"], named.get("namespace") or named["cluster"], named["name"]] = document
        return {"type": self.random.choice(("ADDED", "MODIFIED")), "object": copy.deepcopy(document)}

    def _labels(self):
        return {key: self.random.choice(values) for key, values in LABELS.items() if self.random.random() < 0.9}

    def _priority(self):
        return self.random.choice((-1, 0, 0, 5, 9)) if "priorities" in self.features else 0

    def _replicas(self):
        return self.random.choice((0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 9))

    def _selector(self):
        rng = self.random
        key = rng.choice(sorted(LABELS))
        expressions = [
            {"key": key, "operator": rng.choice(("In", "NotIn")), "values": rng.sample(LABELS[key], 1)},
            {"key": key, "operator": rng.choice(("Exists", "Exists", "DoesNotExist"))},
        ]
        labelled = {"matchLabels": {key: rng.choice(LABELS[key])}}
        return rng.choice(({}, {}, labelled, {"matchExpressions": [rng.choice(expressions)]}))

    def _terms(self):
        rng, strategy = self.random, self.random.choice(self.strategies)
        subscribers = [
            {
                "clusterAffinity": self._selector(),
                "weight": rng.choice((0, 1, 1, 2, 3)),
                "subGroupStrategy": {"minClusters": rng.randint(1, 2)},
            }
            for _ in range(rng.choice((1, 1, 2, 3)))
        ]
        dynamic = {"strategy": "Binpack" if strategy == "Binpack" else "Spread"}
        if self._uses("limits"):
            least = rng.randint(0, 3)
            dynamic |= {"minClusters": least, "maxClusters": rng.choice((0, least, least + 1))}
        if self._uses("tiers"):
            preferred = [{"weight": rng.randint(1, 2), "preference": self._selector()} for _ in range(2)]
            dynamic["preferredClusters"] = preferred
        if self._uses("topology"):
            modes = "DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"
            dynamic["topologySpreadConstraints"] = [
                {"topologyKey": key, "maxSkew": rng.randint(1, 2), "whenUnsatisfiable": rng.choice(modes)}
                for key in rng.sample(sorted(LABELS), rng.choice((1, 1, 1, 2)))
            ]
        tolerations = [
            {"key": key, "operator": "Exists"}
            | rng.choice(({}, {"effect": "NoSchedule"}, {"effect": "NoExecute", "tolerationSeconds": 15}))
            for key in ("spot", "drain")
            if self._uses("taints", 0.4)
        ]
        return {
            "schedulerName": "another" if self._uses("strangers", 0.15) else "default",
            "preemptionPolicy": "Never" if rng.random() < 0.15 else "PreemptLowerPriority",
            "schedulingStrategy": "Replication" if strategy == "Replication" else "Dividing",
            "dividingScheduling": {"type": "Static" if strategy == "Static" else "Dynamic", "dynamicDividing": dynamic},
            "schedulingBySubGroup": self._uses("groups"),
            "subscribers": subscribers,
            "clusterTolerations": tolerations,
            "policy": self._policy(),
        }

    def _policy(self):
        rng = self.random
        policy = {"moves": "Never"} if self._uses("pinned", 0.4) else {}
        if self._uses("bounds"):
            policy["replicasPerCluster"] = rng.choice(({"min": 1}, {"min": 2}, {"max": 2}, {"min": 1, "max": 3}))
        if self._uses("fellows", 0.7):
            policy[rng.choice(("apartGroup", "togetherGroup"))] = "g"
        return policy

    def _feeds(self):
        count = self.random.choice((0, 2, 2, 3)) if self._uses("feeds") else 1
        feeds = [self._feed(name, counted=not self._uses("sources")) for name in self.random.sample(WORKLOADS, count)]
        if not feeds or self.random.random() < 0.1:
            feeds.append({"apiVersion": "v1", "kind": "Service", "namespace": "apps", "name": "door"})
        return feeds

    def _feed(self, name, counted):
        feed = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "apps", "name": name}
        own = {"desiredReplicas": self._replicas(), "replicaRequirements": self._requirements()}
        return feed | own if counted else feed

    def _requirements(self):
        rng = self.random
        requests = {"cpu": rng.choice(("0", "250m", "500m", "1", "1", "2")), "memory": rng.choice(("256Mi", "1Gi"))}
        requests = {name: amount for name, amount in requests.items() if rng.random() < 0.9}
        requests |= {GPU: 1} if self._uses("gpus", 0.3) else {}
        selector = {"disk": "ssd"} if self._uses("nodes", 0.2) else {}
        return {"resources": {"requests": requests}, "nodeSelector": selector}

    def _status(self, feeds):
        clusters = [f"fleet/{name}" for name in self.random.sample(CLUSTERS, self.random.randint(1, 3))]
        workloads = [f"apps/v1/Deployment/apps/{feed['name']}" for feed in feeds if feed["kind"] == "Deployment"]
        replicas = {feed: [self.random.randint(0, 3) for _ in clusters] for feed in workloads}
        return {"bindingClusters": clusters, "replicas": replicas}
