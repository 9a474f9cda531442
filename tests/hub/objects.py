"""Objects that Clusternet's own CRDs accept. A replica takes 1 cpu, so a cluster of 8 has room for 8."""

from infra.hub import RESERVED

NAMESPACES = "fleet", "shop"


def feed_key(name):
    return f"apps/v1/Deployment/shop/{name}"


def cluster(name, cpu=8, **labels):
    spec = {"clusterId": f"00000000-0000-0000-0000-{name.encode().hex():0>12}", "syncMode": "Push"}
    status = {"allocatable": {"cpu": str(cpu), "memory": "1Ti"}} if cpu is not None else None
    metadata = {"namespace": "fleet", "name": name, "labels": {"name": name} | labels}
    return {"kind": "ManagedCluster", "metadata": metadata, "spec": spec} | ({"status": status} if status else {})


def feeds(name):
    workload = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": name}
    return [{"apiVersion": "v1", "kind": "Namespace", "name": "shop"}, workload]


def on(*names):
    expression = {"key": "name", "operator": "In", "values": list(names)}
    return [{"clusterAffinity": {"matchExpressions": [expression]}}]


def replicated(name="web", **spec):
    spec = {"subscribers": [{"clusterAffinity": {}}], "feeds": feeds(name)} | spec
    return {"kind": "Subscription", "metadata": {"namespace": "shop", "name": name}, "spec": spec}


def static(name="web", **spec):
    return replicated(name, schedulingStrategy="Dividing", dividingScheduling={"type": "Static"}, **spec)


def spread(name="web", **spec):
    dividing = {"type": "Dynamic", "dynamicDividing": {"strategy": "Spread"}}
    return replicated(name, schedulingStrategy="Dividing", dividingScheduling=dividing, **spec)


def inventory(replicas, name="web", cpu="1"):
    namespace, workload = feeds(name)
    workload |= {"desiredReplicas": replicas, "replicaRequirements": {"resources": {"requests": {"cpu": cpu}}}}
    metadata = {"namespace": "shop", "name": name}
    return {"kind": "FeedInventory", "metadata": metadata, "spec": {"feeds": [namespace, workload]}}


def manifest(replicas, name="web", cpu="1", **container):
    pod = {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}} | container]}
    spec = {"replicas": replicas, "template": {"spec": pod}}
    template = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": name}}
    metadata = {"namespace": RESERVED, "name": f"deployments.shop.{name}"}
    return {"kind": "Manifest", "metadata": metadata, "template": template | {"spec": spec}}


def quota(**hard):
    return {"kind": "FleetQuota", "metadata": {"namespace": "shop", "name": "cap"}, "spec": {"hard": hard}}
