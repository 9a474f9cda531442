"""A fleet on a virtual clock, and short ways to write its objects.

Clusters are in the namespace `fleet`, and subscriptions in `shop`. Unless a test says otherwise, a cluster lists cpu
alone and a replica takes 1 cpu, so a cluster of 8 cpu has room for 8.
"""

import json

import msgspec

from subsched.engine.simulation import Simulation
from subsched.model.config import Config
from subsched.model.decision import decode_decision
from subsched.model.decode import decode_record

WEB = "apps/v1/Deployment/shop/web"
GPU = "example.com/gpu"
GI = 1 << 30


class Scenario:
    """Sends its first objects together at time 0. Keyword arguments are the configuration."""

    def __init__(self, *documents, **config):
        self.config = msgspec.convert(config, Config)
        self.simulation = Simulation(self.config, trace=True)
        self.decisions, self._attempts = [], []
        self.send(*documents)

    @property
    def engine(self):
        return self.simulation.engine

    def __getitem__(self, name):
        return self.history(name)[-1]

    def send(self, *documents):
        """Apply objects now, all together. Gives the decisions that follow at once."""
        return self._record(self.simulation.feed(events(*documents)))

    def until(self, time):
        """Let the clock run up to and including a time. Gives the decisions on the way."""
        on_the_way = self._record(self.simulation.run_until(time))
        self.simulation.now = time
        return on_the_way + self.send()

    def restart(self):
        self.simulation = Simulation(self.config, trace=True, snapshot=self.engine.snapshot(), now=self.simulation.now)
        return self.send()

    def history(self, name="web"):
        return [decision for decision in self.decisions if _short(decision.subscription) == name]

    def attempt_times(self, name="web"):
        return [time for attempted, time in self._attempts if attempted == name]

    def attempt_order(self):
        return [name for name, _ in self._attempts]

    def state(self, name="web"):
        return self[name].phase, self[name].reason

    def placed(self, name="web"):
        """Replicas by bound cluster, over all feeds."""
        decision = self[name]
        rows = zip(decision.binding_clusters, *filter(None, decision.replicas.values()), strict=True)
        return {_short(bound): sum(counts) for bound, *counts in rows}

    def nodes(self, name="web"):
        """Replicas by node, of a subscription of one feed."""
        [by_cluster] = self[name].nodes.values()
        return {node: count for nodes in by_cluster for node, count in nodes.items()}

    def _record(self, batches):
        before = len(self.decisions)
        for line in (line for batch in batches for line in batch):
            if "trace" in (fields := json.loads(line)):
                self._attempts.append((_short(fields["subscription"]), fields["time"]))
            else:
                self.decisions.append(decode_decision(line))
        return self.decisions[before:]


def _short(name):
    return name.partition("/")[2]


def events(*documents):
    return [event for document in documents for event in decode_record(None, json.dumps(document).encode())]


def deleted(document):
    return {"type": "DELETED", "object": document}


def identified(document, uid, generation=None):
    return document | {"metadata": document["metadata"] | {"uid": uid, "generation": generation}}


def cluster(name, cpu=8, *, more=None, used=None, taints=(), ready=None, **labels):
    """`more` is its other allocatable resources, and `used` its reported usage, in cpu or by resource."""
    usage = used if isinstance(used, dict) else {"cpu": used}
    status = {
        "allocatable": {"cpu": cpu} | (more or {}),
        "resourceUsage": {f"{resource}Usage": amount for resource, amount in usage.items()},
        "conditions": [] if ready is None else [{"type": "Ready", "status": str(ready)}],
    }
    spec = {"taints": [dict(zip(("key", "effect"), taint.split(":"), strict=True)) for taint in taints]}
    metadata = {"namespace": "fleet", "name": name, "labels": {"name": name} | labels}
    return {"kind": "ManagedCluster", "metadata": metadata, "spec": spec, "status": status}


def node(name, cpu=4, *, of="a", used=0, more=None, **fields):
    room = {"allocatableResource": {"milliCPU": 1000 * cpu} | (more or {})}
    load = {"requestedResource": {"milliCPU": 1000 * used}}
    return {"kind": "Node", "cluster": f"fleet/{of}", "name": name} | room | load | fields


def task(name, cpu=1, *, more=None, **fields):
    request = {"requestedResource": {"milliCPU": 1000 * cpu} | (more or {})}
    return {"kind": "Task", "namespace": "shop", "name": name} | request | fields


def feed(replicas=None, cpu=1, *, name="web", more=None, **requirements):
    """With no count, a feed only names its Deployment."""
    named = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": name}
    needs = {"resources": {"requests": {"cpu": cpu} | (more or {})}} | requirements
    return named if replicas is None else named | {"desiredReplicas": replicas, "replicaRequirements": needs}


def where(weight=None, keep=None, **labels):
    """A subscriber. `keep` is the size of its sub-group."""
    group = keep and {"minClusters": keep}
    return {"clusterAffinity": {"matchLabels": labels}, "weight": weight, "subGroupStrategy": group}


def replicated(replicas, name="web", *, cpu=1, on=None, namespace="shop", **spec):
    """`replicas` is a count, or a list of feeds. `on` is the subscribers, by default one that selects all."""
    feeds = replicas if isinstance(replicas, list) else [feed(replicas, cpu)]
    spec = {"subscribers": on or [where()], "feeds": feeds} | spec
    return {"kind": "Subscription", "metadata": {"namespace": namespace, "name": name}, "spec": spec}


def static(replicas, name="web", **spec):
    return replicated(replicas, name, schedulingStrategy="Dividing", **spec)


def spread(replicas, name="web", *, limits=None, **spec):
    """`limits` is the content of `dynamicDividing`."""
    return static(replicas, name, dividingScheduling={"type": "Dynamic", "dynamicDividing": limits or {}}, **spec)


def binpack(replicas, name="web", *, limits=None, **spec):
    return spread(replicas, name, limits={"strategy": "Binpack"} | (limits or {}), **spec)


def running(subscription, **replicas_by_cluster):
    """With the status that another scheduler left."""
    bound = [f"fleet/{name}" for name in replicas_by_cluster]
    return subscription | {"status": {"bindingClusters": bound, "replicas": {WEB: [*replicas_by_cluster.values()]}}}


def quota(namespace="shop", **hard):
    return {"kind": "FleetQuota", "metadata": {"namespace": namespace, "name": "cap"}, "spec": {"hard": hard}}


def rejection(of, revision, **fields):
    return {"kind": "Rejection", "subscription": "shop/web", "cluster": f"fleet/{of}", "revision": revision} | fields


def cordon(name, **fields):
    return {"kind": "Cordon", "cluster": f"fleet/{name}"} | fields


def profiles(**plugins):
    """The default profile, with these plugin settings."""
    return [{"schedulerName": "default", "plugins": plugins}]
