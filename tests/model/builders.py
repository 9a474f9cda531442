"""Small objects as a producer would write them, and short ways to decode them."""

import json
from io import BytesIO

import pytest

from subsched.model.decode import decode_record
from subsched.model.documents import read_events
from subsched.model.errors import InvalidInput

WEB = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"}


def manifest(kind, name="web", **fields):
    return {"kind": kind, "metadata": {"namespace": "shop", "name": name}, **fields}


def subscription(**spec):
    return manifest("Subscription", spec={"subscribers": [{"clusterAffinity": {}}], "feeds": [WEB], **spec})


def dynamic(**dividing):
    scheduling = {"type": "Dynamic", "dynamicDividing": dividing}
    return subscription(schedulingStrategy="Dividing", dividingScheduling=scheduling)


def selecting(**expression):
    return subscription(subscribers=[{"clusterAffinity": {"matchExpressions": [{"key": "env", **expression}]}}])


def requiring(**requirements):
    return subscription(feeds=[WEB | {"desiredReplicas": 1, "replicaRequirements": requirements}])


def deployment(**pod):
    return manifest("Deployment", spec={"template": {"spec": pod}})


def container(**requests):
    return {"resources": {"requests": requests}}


def node(**fields):
    return {"kind": "Node", "cluster": "fleet/a", "name": "n1", **fields}


def encoded(document, **options):
    return json.dumps(document, **options).encode()


def event(document):
    [only] = decode_record(None, encoded(document))
    return only


def read(document):
    return event(document).object


def refusal(document, key=None):
    with pytest.raises(InvalidInput) as caught:
        decode_record(key, document if isinstance(document, bytes) else encoded(document))
    return str(caught.value)


def events_in(name, text, **callbacks):
    return list(read_events(name, BytesIO(text if isinstance(text, bytes) else text.encode()), **callbacks))


def file_refusal(name, text):
    with pytest.raises(InvalidInput) as caught:
        events_in(name, text)
    return str(caught.value)


EVERY_KIND = [
    dynamic(
        strategy="Binpack",
        maxClusters=3,
        preferredClusters=[{"weight": 5, "preference": {"matchLabels": {"tier": "gold"}}}],
        topologySpreadConstraints=[{"topologyKey": "zone", "maxSkew": 2}],
    )
    | {"status": {"bindingClusters": ["fleet/a"], "replicas": {"apps/v1/Deployment/shop/web": [2]}}},
    selecting(operator="In", values=["prod"]),
    requiring(**container(cpu="1"), nodeSelector={"disk": "ssd"}, tolerations=[{"operator": "Exists"}]),
    manifest(
        "ManagedCluster",
        spec={"taints": [{"key": "maintenance", "effect": "NoSchedule"}]},
        status={
            "allocatable": {"cpu": 8},
            "resourceUsage": {"cpuUsage": "1"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    ),
    manifest("FeedInventory", spec={"feeds": [WEB | {"desiredReplicas": 2}]}),
    deployment(containers=[container(cpu="1")], initContainers=[container(memory="1Gi")], overhead={"cpu": "10m"}),
    manifest("StatefulSet", spec={"replicas": 3}),
    manifest("ReplicaSet"),
    manifest("Manifest", template=deployment(containers=[container(cpu="1")])),
    manifest("FleetQuota", spec={"hard": {"requests.cpu": "4"}}),
    node(labels={"disk": "ssd"}, unschedulable=True, allocatableResource={"milliCPU": 4000}),
    {"kind": "Task", "name": "job", "nodeSelectors": ["ssd"], "requestedResource": {"memory": 1024}},
    {"kind": "Rejection", "subscription": "shop/web", "cluster": "fleet/a", "revision": 2, "accepted": {"f": 1}},
    subscription(policy={"moves": "Auto", "surgePercent": 10, "apartGroup": "db"}),
    {"kind": "Cordon", "cluster": "fleet/a", "drain": True, "reason": "upgrade"},
    {"kind": "Rebalance", "name": "once", "subscriptions": ["shop/web"]},
    {"kind": "KnownCapacity", "cluster": "fleet/a", "allocatable": {"cpu": "8"}},
]
