"""Reads the kinds that say where there is room: ManagedCluster, Node, KnownCapacity, FleetQuota and Rejection."""

from msgspec import Raw

from subsched.model import wire
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_MESSAGE_CHARACTERS
from subsched.model.mistakes import noting
from subsched.model.names import DEFAULT_NAMESPACE, printable, qualified_name, quoted
from subsched.model.objects import CPU, HUB_GPU, MEMORY, Amounts, Cluster, KnownCapacity, Node, Quota, Rejection, Taint
from subsched.model.typed_json import decode_as
from subsched.model.values import (
    read_amounts,
    read_flag,
    read_labels,
    read_quantity,
    read_resources,
    read_taint,
    read_taints,
    read_text,
    sorted_amounts,
)

_READY_BY_STATUS = {"true": True, "false": False, "unknown": False, "": False}


def read_cluster(cluster: wire.ManagedCluster) -> Cluster:
    metadata, status = cluster.metadata, cluster.status or wire.ClusterStatus()
    taints = read_taints(cluster.spec.taints if cluster.spec else None, "spec.taints")
    used = status.resource_usage or wire.ResourceUsage()
    usage = [
        (name, read_quantity(name, value, f"status.resourceUsage.{name}Usage"))
        for name, value in ((CPU, used.cpu_usage), (MEMORY, used.memory_usage))
        if value is not None
    ]
    allocatable = read_amounts(status.allocatable, "status.allocatable", round_up=False)
    if allocatable and metadata.resource_version:  # its agent would have listed any that it has
        allocatable = tuple(sorted(({HUB_GPU: 0} | dict(allocatable)).items()))
    return Cluster(
        name=f"{metadata.namespace or DEFAULT_NAMESPACE}/{metadata.name}",
        labels=read_labels(metadata.labels, "metadata.labels"),
        taints=taints,
        ready=_read_ready(status.conditions or []),
        allocatable=allocatable,
        usage=tuple(usage),
        id=read_text(cluster.spec and cluster.spec.cluster_id, "spec.clusterId"),
        is_from_hub=bool(metadata.resource_version),
    )


def _read_ready(conditions: list[wire.Condition]) -> bool:
    ready = True
    for index, condition in enumerate(conditions):
        if condition.type == "Ready":
            field = f"status.conditions[{index}].status"
            status = read_text(condition.status, field)
            if status.lower() not in _READY_BY_STATUS:
                raise InvalidInput(f"{field}: {quoted(status)} is not one of True, False, Unknown")
            ready &= _READY_BY_STATUS[status.lower()]
    return ready


def read_node(node: wire.Node) -> Node:
    mistakes: list[str] = []
    return Node(
        cluster=qualified_name(node.cluster, "cluster"),
        name=node.name,
        host=read_text(node.host, "host"),
        label=read_text(node.label, "label"),
        labels=read_labels(node.labels, "labels"),
        unschedulable=read_flag(node.unschedulable, "unschedulable"),
        allocatable=read_amounts(node.allocatable_resource, "allocatableResource", round_up=False),
        requested=read_amounts(node.requested_resource, "requestedResource"),
        taints=_read_node_taints(node.taints, mistakes) if node.taints else (),
        mistakes=tuple(mistakes),
    )


def _read_node_taints(written: Raw, mistakes: list[str]) -> tuple[Taint, ...]:
    taints = []
    with noting(mistakes):
        for index, one in enumerate(decode_as(list[Raw] | None, written, "taints") or ()):
            with noting(mistakes):
                taints.append(read_taint(decode_as(wire.Taint, one, f"taints[{index}]"), f"taints[{index}]"))
    return tuple(taints)


def read_known_capacity(known: wire.KnownCapacity) -> KnownCapacity:
    allocatable = read_amounts(known.allocatable, "allocatable", round_up=False)
    return KnownCapacity(qualified_name(known.cluster, "cluster"), allocatable, known.reported_at)


def read_quota(quota: wire.FleetQuota) -> Quota:
    spec = quota.spec or wire.QuotaSpec()
    hard = _read_quota_amounts(spec.hard, "spec.hard", "capped")
    mistakes: list[str] = []
    guaranteed, preempts_within, max_priority = _read_guarantee(spec.guaranteed, mistakes), False, None
    with noting(mistakes):
        field = "spec.preemptWithin"
        preempts_within = read_flag(decode_as(wire.Flag, spec.preempt_within, field), field)
    with noting(mistakes):
        max_priority = decode_as(wire.Priority | None, spec.max_priority, "spec.maxPriority")
    namespace = quota.metadata.namespace or DEFAULT_NAMESPACE
    return Quota(namespace, hard, guaranteed, preempts_within, max_priority, tuple(mistakes))


def _read_guarantee(written: Raw, mistakes: list[str]) -> Amounts:
    """One bad amount does not cost a team the others."""
    field, readable = "spec.guaranteed", {}
    with noting(mistakes):
        for name, value in (decode_as(wire.Resources, written, field) or {}).items():
            with noting(mistakes):
                _read_quota_amounts({name: value}, field, "guaranteed")
                readable[name] = value
        return _read_quota_amounts(readable, field, "guaranteed")
    return ()


def _read_quota_amounts(resources: wire.Resources, field: str, verb: str) -> Amounts:
    """`requests.cpu` is `cpu`, as in a ResourceQuota. Where both are given, the lower one holds."""
    lowest: dict[str, int] = {}
    for written, value in (resources or {}).items():
        if written.startswith("limits.") and value is not None:
            raise InvalidInput(f"{field}.{printable(written)}: only requests can be {verb}, not limits")
        amounts = read_resources({written.removeprefix("requests."): value}, field, round_up=False)
        lowest |= {name: min(amount, lowest.get(name, amount)) for name, amount in amounts.items()}
    return sorted_amounts(lowest, field)


def read_rejection(rejection: wire.Rejection) -> Rejection:
    return Rejection(
        subscription=qualified_name(rejection.subscription, "subscription"),
        cluster=qualified_name(rejection.cluster, "cluster"),
        revision=rejection.revision,
        uid=rejection.uid or None,
        message=(rejection.message or "")[:MAX_MESSAGE_CHARACTERS],
        subscription_kind=rejection.subscription_kind,
        accepted=rejection.accepted,
    )
