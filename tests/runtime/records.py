"""Events as a producer would send them."""

import json

from subsched.runtime.ports import Message


def message(kind, namespace, name, metadata, **rest):
    body = {"kind": kind, "metadata": {"namespace": namespace, "name": name, **metadata}, **rest}
    return Message(f"{kind}/{namespace}/{name}".encode(), json.dumps(body).encode())


def flat(kind, key, **fields):
    return Message(f"{kind}/{key}".encode(), json.dumps({"kind": kind, **fields}).encode())


def cluster(name, cpu, *, ready=True, taints=(), usage=None):
    """Without `cpu` it lists no allocatable."""
    status = {"allocatable": cpu and {"cpu": cpu}, "conditions": [{"type": "Ready", "status": str(ready)}]}
    if usage is not None:
        status["resourceUsage"] = {"cpuUsage": usage}
    return message("ManagedCluster", "fleet", name, {"labels": {"name": name}}, spec={"taints": taints}, status=status)


def cordon(name, *, drain=False):
    return flat("Cordon", f"fleet/{name}", cluster=f"fleet/{name}", drain=drain)


def rebalance(name, subscriptions=None):
    return flat("Rebalance", name, name=name, subscriptions=subscriptions and [f"default/{s}" for s in subscriptions])


def subscription(
    name, replicas, *, cpu=1, strategy="Spread", priority=0, uid=None, generation=None,
    moves=None, surge_percent=None, max_clusters=0, group_size=0, prefers=None, ready=None,
    namespace="default", gang=False,
):  # fmt: skip
    """`ready` is the replicas that each cluster reports as ready."""
    workload = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": name}
    feed = workload | {"desiredReplicas": replicas, "replicaRequirements": {"resources": {"requests": {"cpu": cpu}}}}
    spec, rest = {"priority": priority, "subscribers": [{"clusterAffinity": {}}], "feeds": [feed]}, {}
    if strategy != "Replication":
        dividing = {"strategy": strategy, "maxClusters": max_clusters}
        if prefers:
            dividing["preferredClusters"] = [{"preference": {"matchLabels": {"name": prefers}}}]
        dynamic = {"type": "Dynamic", "dynamicDividing": dividing}
        spec |= {"schedulingStrategy": "Dividing", "dividingScheduling": {} if strategy == "Static" else dynamic}
    if group_size:
        spec["schedulingBySubGroup"] = True
        spec["subscribers"][0]["subGroupStrategy"] = {"minClusters": group_size}
    if moves:
        spec["policy"] = {"moves": moves, "surgePercent": surge_percent} | ({"gang": True} if gang else {})
    if ready is not None:
        details = [{"clusterName": one, "replicaStatus": {"readyReplicas": count}} for one, count in ready.items()]
        rest["status"] = {"aggregatedStatuses": [workload | {"feedStatusDetails": details}]}
    return message("Subscription", namespace, name, {"uid": uid, "generation": generation}, spec=spec, **rest)


def guarantee(namespace, cpu):
    return message("FleetQuota", namespace, "share", {}, spec={"guaranteed": {"cpu": cpu}} if cpu else {})


def rejection(decision, cluster):
    body = {"kind": "Rejection", "cluster": cluster} | {
        name: decision[name] for name in ("subscription", "uid", "revision")
    }
    return Message(f"Rejection/{decision['subscription']}/{cluster}".encode(), json.dumps(body).encode())


def deletion(of):
    return Message(of.key, None)


def deleted_event(of):
    return Message(of.key, b'{"type": "DELETED", "object": %s}' % of.value)


def garbled(of):
    return Message(of.key, of.value[:-1])
