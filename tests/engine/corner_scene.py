"""A simulation that is sent wire objects and can be restarted, with short ways to write them."""

import json

from subsched.engine.simulation import Simulation
from subsched.model.decision import decode_decision
from subsched.model.decode import decode_record

WEB = "apps/v1/Deployment/shop/web"
GPU = "example.com/gpu"


class Scene:
    def __init__(self, *documents):
        self.simulation, self.last, self.published = Simulation(), {}, []
        self.send(*documents)

    def send(self, *documents):
        events = [event for document in documents for event in decode_record(None, json.dumps(document).encode())]
        return self._read(self.simulation.feed(events))

    def wait(self, seconds):
        end = self.simulation.now + seconds
        self._read(self.simulation.run_until(end))
        self.simulation.now = end

    def restart(self):
        self.simulation = Simulation(snapshot=self.simulation.engine.snapshot(), now=self.simulation.now)
        return self.send()

    def placed(self, name="web"):
        decision = self.last[f"shop/{name}"]
        clusters = [cluster.removeprefix("fleet/") for cluster in decision.binding_clusters]
        return dict(zip(clusters, decision.replicas.get(WEB) or [0] * len(clusters), strict=True))

    def _read(self, batches):
        decisions = [decode_decision(line) for batch in batches for line in batch]
        self.last |= {decision.subscription: decision for decision in decisions}
        self.published += decisions
        return decisions


def cluster(name, cpu=8, ready=True, **allocatable):
    status = {"allocatable": {"cpu": cpu} | allocatable, "conditions": [{"type": "Ready", "status": str(ready)}]}
    return {"kind": "ManagedCluster", "metadata": {"namespace": "fleet", "name": name}, "status": status}


def node(name, disk, cpu=4):
    room = {"milliCPU": 1000 * cpu}
    return {"kind": "Node", "cluster": "fleet/a", "name": name, "labels": {"disk": disk}, "allocatableResource": room}


def feed(replicas, cpu=1, disk=None, name="web", **requests):
    needs = {"resources": {"requests": {"cpu": cpu} | requests}, "nodeSelector": disk and {"disk": disk}}
    named = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": name}
    return named | {"desiredReplicas": replicas, "replicaRequirements": needs}


def subscription(*feeds, name="web", dynamic=None, adopted=None, **spec):
    spec = {"subscribers": [{"clusterAffinity": {}}], "feeds": feeds} | spec
    if dynamic is not None:
        spec |= {
            "schedulingStrategy": "Dividing",
            "dividingScheduling": {"type": "Dynamic", "dynamicDividing": dynamic},
        }
    status = adopted and {
        "bindingClusters": [f"fleet/{one}" for one in adopted],
        "replicas": {WEB: [*adopted.values()]},
    }
    return {"kind": "Subscription", "metadata": {"namespace": "shop", "name": name}, "spec": spec, "status": status}


def rejection(name, revision):
    return {"kind": "Rejection", "subscription": "shop/web", "cluster": f"fleet/{name}", "revision": revision}
