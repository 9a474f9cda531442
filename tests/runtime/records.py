"""Events as a producer would send them."""

import json

from subsched.runtime.ports import Message


def message(kind, namespace, name, metadata, **rest):
    body = {"kind": kind, "metadata": {"namespace": namespace, "name": name, **metadata}, **rest}
    return Message(f"{kind}/{namespace}/{name}".encode(), json.dumps(body).encode())


def cluster(name, cpu, *, ready=True, taints=()):
    status = {"allocatable": {"cpu": cpu}, "conditions": [{"type": "Ready", "status": str(ready)}]}
    return message("ManagedCluster", "fleet", name, {}, spec={"taints": taints}, status=status)


def subscription(name, replicas, *, cpu=1, strategy="Spread", priority=0, uid=None, generation=None):
    feed = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": name}
    feed |= {"desiredReplicas": replicas, "replicaRequirements": {"resources": {"requests": {"cpu": cpu}}}}
    spec = {"priority": priority, "subscribers": [{"clusterAffinity": {}}], "feeds": [feed]}
    if strategy != "Replication":
        dynamic = {"type": "Dynamic", "dynamicDividing": {"strategy": strategy}}
        spec |= {"schedulingStrategy": "Dividing", "dividingScheduling": {} if strategy == "Static" else dynamic}
    return message("Subscription", "default", name, {"uid": uid, "generation": generation}, spec=spec)


def rejection(decision, cluster):
    body = {"kind": "Rejection", "cluster": cluster} | {
        name: decision[name] for name in ("subscription", "uid", "revision")
    }
    return Message(f"Rejection/{decision['subscription']}/{cluster}".encode(), json.dumps(body).encode())


def deletion(of):
    return Message(of.key, None)


def garbled(of):
    return Message(of.key, of.value[:-1])
