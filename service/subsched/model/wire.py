"""Objects as they are written. Any field may be null or absent; the readers fill in the defaults.

A field typed `Annotated[Raw, T]` holds a T that is left as bytes. Such parts repeat from one object to the next, so
they are looked up by their bytes, and decoded only when they are new. A field that an earlier release ignored is
left as bytes too: a stored object may hold anything there, and must not be refused for it.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from subsched.model.limits import (
    MAX_AMOUNT,
    MAX_FEEDS,
    MAX_NAME_CHARACTERS,
    MAX_REBALANCED,
    MAX_REPLICAS,
    MAX_SUBSCRIBERS,
    MAX_TOPOLOGY_CONSTRAINTS,
)
from subsched.model.objects import Effect, Moves

# These two are untyped so that a number arrives as it was spelled: the label 1.10 is not 1.1.
Text = Annotated[Any, Meta(extra_json_schema={"type": ["string", "number", "boolean", "null"]})]
Quantity = Annotated[Any, Meta(extra_json_schema={"type": ["string", "number", "null"]})]
Flag = bool | str | None  # YAML also spells a boolean as True, yes or on
Name = Annotated[str, Meta(max_length=MAX_NAME_CHARACTERS)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Serial = Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]
Priority = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Replicas = Annotated[int, Meta(ge=0, le=MAX_REPLICAS)]
Time = Annotated[float, Meta(ge=0, le=1e15)]
Labels = dict[str, Text] | None
Resources = dict[str, Quantity] | None
Unsupported = Annotated[Any, Meta(description="Has no effect on placement. The decision's message names it.")]
EventType = Literal["ADDED", "MODIFIED", "DELETED"]

ABSENT: Any = b""


class Wire(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Expression(Wire):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[Text] | None = None


class LabelSelector(Wire):
    match_labels: Labels = None
    match_expressions: list[Expression] | None = None
    match_fields: Unsupported = None


class Comparison(Wire):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[Text] | None = None


class Preference(Wire):
    match_labels: Labels = None
    match_expressions: list[Comparison] | None = None
    match_fields: Unsupported = None


class Toleration(Wire):
    key: str | None = None
    operator: Literal["", "Equal", "Exists"] | None = None
    value: Text = None
    effect: Literal["", Effect] | None = None
    toleration_seconds: Annotated[int, Meta(le=MAX_AMOUNT)] | None = None


class SubGroupStrategy(Wire):
    min_clusters: Count | None = None


class Subscriber(Wire):
    cluster_affinity: LabelSelector | None = None
    weight: Count | None = None
    sub_group_strategy: SubGroupStrategy | None = None


class PreferredClusters(Wire):
    preference: Preference
    weight: Count | None = None


class TopologySpreadConstraint(Wire):
    topology_key: Annotated[str, Meta(min_length=1)]
    max_skew: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    when_unsatisfiable: Literal["", "DoNotSchedule", "ScheduleAnyway"] | None = None
    label_selector: Unsupported = None
    match_label_keys: Unsupported = None
    min_domains: Unsupported = None
    node_affinity_policy: Unsupported = None
    node_taints_policy: Unsupported = None


TopologySpreadConstraints = Annotated[list[TopologySpreadConstraint], Meta(max_length=MAX_TOPOLOGY_CONSTRAINTS)] | None


class DynamicDividing(Wire):
    strategy: Literal["", "Spread", "Binpack"] | None = None
    min_clusters: Count | None = None
    max_clusters: Count | None = None
    preferred_clusters: list[PreferredClusters] | None = None
    topology_spread_constraints: TopologySpreadConstraints = None


class DividingScheduling(Wire):
    type: Literal["", "Static", "Dynamic"] | None = None
    dynamic_dividing: DynamicDividing | None = None


class ResourceRequirements(Wire):
    requests: Resources = None
    limits: Resources = None
    claims: Unsupported = None


class ReplicaRequirements(Wire):
    resources: ResourceRequirements | None = None
    node_selector: Labels = None
    node_name: Name | None = None
    tolerations: list[Toleration] | None = None
    affinity: dict[str, Unsupported] | None = None
    topology_spread_constraints: Unsupported = None


class ContainerPort(Wire):
    host_port: Unsupported = None


class Container(Wire):
    resources: ResourceRequirements | None = None
    restart_policy: str | None = None
    ports: list[ContainerPort] | None = None


class PodSpec(ReplicaRequirements):
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    overhead: Resources = None
    resource_claims: Unsupported = None
    priority_class_name: Text = None


class Feed(Wire):
    api_version: Name
    kind: Name
    name: Name
    namespace: Name | None = None
    desired_replicas: Replicas | None = None
    replica_requirements: Annotated[Raw, ReplicaRequirements | None] = ABSENT


Feeds = Annotated[list[Feed], Meta(max_length=MAX_FEEDS)] | None
Subscribers = Annotated[list[Subscriber], Meta(max_length=MAX_SUBSCRIBERS)] | None
Tolerations = list[Toleration] | None


class ReplicasPerCluster(Wire, forbid_unknown_fields=True):
    min: Replicas | None = None
    max: Annotated[int, Meta(ge=1, le=MAX_REPLICAS)] | None = None


class SubscriptionPolicy(Wire, forbid_unknown_fields=True):
    """This scheduler's own settings. The annotation `subsched/policy` takes the same, as JSON."""

    moves: Moves | None = None
    surge_percent: Annotated[int, Meta(ge=0, le=100)] | None = None
    replicas_per_cluster: ReplicasPerCluster | None = None
    apart_group: Name | None = None
    together_group: Name | None = None
    gang: Flag = None


class SubscriptionSpec(Wire):
    scheduler_name: Name | None = None
    priority: Priority | None = None
    priority_class_name: Text = None
    preemption_policy: Literal["", "PreemptLowerPriority", "Never", "PreemptNever"] | None = None
    scheduling_strategy: Literal["", "Replication", "Dividing"] | None = None
    scheduling_by_sub_group: Flag = None
    dividing_scheduling: Annotated[Raw, DividingScheduling | None] = ABSENT
    subscribers: Annotated[Raw, Subscribers] = ABSENT
    cluster_tolerations: Annotated[Raw, Tolerations] = ABSENT
    feeds: Feeds = None
    policy: Annotated[Raw, SubscriptionPolicy | None] = ABSENT


class ReplicaStatus(Wire):
    ready_replicas: Count | None = None


class FeedStatusDetail(Wire):
    cluster_id: Text = None
    cluster_name: Text = None
    replica_status: ReplicaStatus | None = None


class AggregatedStatus(Wire):
    api_version: str | None = None
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None
    feed_status_details: list[FeedStatusDetail] | None = None


class SubscriptionStatus(Wire):
    aggregated_statuses: list[AggregatedStatus] | None = None
    binding_clusters: list[str] | None = None
    replicas: dict[str, list[Replicas] | None] | None = None


class Taint(Wire):
    key: Annotated[str, Meta(min_length=1)]
    effect: Effect
    value: Text = None


class ClusterSpec(Wire):
    cluster_id: Text = None
    taints: list[Taint] | None = None


class Condition(Wire):
    type: str | None = None
    status: Text = None


class ResourceUsage(Wire):
    cpu_usage: Quantity = None
    memory_usage: Quantity = None


class ClusterStatus(Wire):
    allocatable: Resources = None
    resource_usage: ResourceUsage | None = None
    conditions: list[Condition] | None = None


class InventorySpec(Wire):
    feeds: Feeds = None


class PodMetadata(Wire):
    labels: Annotated[Raw, Labels] = ABSENT


class PodTemplate(Wire):
    metadata: Annotated[Raw, PodMetadata | None] = ABSENT
    spec: Annotated[Raw, PodSpec | None] = ABSENT


class WorkloadSpec(Wire):
    replicas: Replicas | None = None
    template: PodTemplate | None = None


class JobSpec(Wire):
    parallelism: Replicas | None = None
    completions: Count | None = None
    suspend: Flag = None
    manual_selector: Flag = None
    template: PodTemplate | None = None


class JobStatus(Wire):
    conditions: list[Condition] | None = None


class Reference(Wire):
    kind: Name
    name: Name


class AutoscalerSpec(Wire):
    scale_target_ref: Reference
    min_replicas: Replicas | None = None


class QuotaSpec(Wire):
    hard: Resources = None
    guaranteed: Annotated[Raw, Resources] = ABSENT
    preempt_within: Annotated[Raw, Flag] = ABSENT
    max_priority: Annotated[Raw, Priority | None] = ABSENT


class Version(Wire, kw_only=True):
    uid: Name | None = None
    generation: Serial | None = None
    deletion_timestamp: Text = None


class Metadata(Version):
    name: Name
    namespace: Name | None = None


class HubMetadata(Metadata):
    resource_version: Annotated[Text, Meta(description="An object that has one is from a hub.")] = None


class ClusterMetadata(HubMetadata):
    labels: Labels = None


class Annotations(Wire, rename={"policy": "subsched/policy"}):
    policy: Annotated[Any, Meta(description="As `spec.policy`, in JSON.")] = None


class SubscriptionMetadata(HubMetadata):
    annotations: Annotations | None = None
    labels: Annotated[Raw, Labels] = ABSENT


class Named(Wire):
    """What names an object that has `metadata`. A delete needs no more."""

    metadata: Metadata


class NodeName(Version):
    cluster: str
    name: Name


class ClusterName(Wire):
    cluster: str


class RequestName(Wire):
    name: Name


class RejectionName(Wire):
    subscription: str
    cluster: str


class Subscription(Named, tag_field="kind", tag=True):
    """What to run, and on which clusters."""

    metadata: SubscriptionMetadata
    spec: SubscriptionSpec
    status: SubscriptionStatus | None = None


class ManagedCluster(Named, tag_field="kind", tag=True):
    """A cluster of the fleet: its labels, taints, capacity and readiness."""

    metadata: ClusterMetadata
    spec: ClusterSpec | None = None
    status: ClusterStatus | None = None


class FeedInventory(Named, tag_field="kind", tag=True):
    """Replica counts and needs for the feeds of the subscription of the same name."""

    spec: InventorySpec | None = None


class Workload(Named, tag_field="kind", tag=True):
    spec: WorkloadSpec | None = None


class Deployment(Workload):
    """The replica count and needs of any feed that names it."""


class StatefulSet(Workload):
    """The replica count and needs of any feed that names it."""


class ReplicaSet(Workload):
    """The replica count and needs of any feed that names it."""


class Job(Named, tag_field="kind", tag=True):
    """The replica count and needs of any feed that names it, and whether it has finished."""

    api_version: str | None = None
    spec: JobSpec | None = None
    status: JobStatus | None = None


class HorizontalPodAutoscaler(Named, tag_field="kind", tag=True):
    """The replica count of a workload that states none."""

    spec: AutoscalerSpec


class GlobalName(Wire):
    """What names an object that is in no namespace."""

    metadata: Metadata


class PriorityClass(GlobalName, tag_field="kind", tag=True):
    """The priority of the subscriptions and pod templates that name it."""

    value: Priority | None = None
    preemption_policy: str | None = None


class CustomResource(Named):
    """An object of any other kind. It is kept if there is a pod template somewhere in its `spec`."""

    kind: Name
    api_version: str | None = None
    spec: Annotated[Raw, dict[str, Any] | None] = ABSENT


class Manifest(Named, tag_field="kind", tag=True):
    """A hub's copy of a workload, an autoscaler or a priority class. One that holds anything else is skipped."""

    template: Deployment | StatefulSet | ReplicaSet


class FleetQuota(Named, tag_field="kind", tag=True):
    """What one namespace may reserve over the whole fleet, and what it can be sure of."""

    spec: QuotaSpec | None = None


class Node(NodeName, tag_field="kind", tag=True):
    """A node of a cluster. `requestedResource` is load that this scheduler did not place."""

    host: Text = None
    label: Text = None
    labels: Labels = None
    unschedulable: Flag = None
    taints: Annotated[Raw, list[Taint] | None] = ABSENT
    allocatable_resource: Resources = None
    requested_resource: Resources = None


class Task(Metadata, tag_field="kind", tag=True):
    """One replica, for any cluster."""

    priority: Priority | None = None
    node_name: Name | None = None
    node_selectors: list[Text] | None = None
    requested_resource: Resources = None
    tolerates_unschedulable: Flag = None


class Rejection(RejectionName, tag_field="kind", tag=True):
    """An agent's refusal of what one revision of a decision added on its cluster."""

    revision: Serial
    uid: Name | None = None
    message: str | None = None
    subscription_kind: Literal["Subscription", "Task"] | None = None
    accepted: dict[str, Replicas] | None = None


class Cordon(ClusterName, tag_field="kind", tag=True):
    """No new replicas go to a cluster. With `drain`, those that are there leave by steps."""

    drain: Flag = None
    reason: Text = None


class Rebalance(RequestName, tag_field="kind", tag=True, forbid_unknown_fields=True):
    """Rebalance these subscriptions once: those that are named, those of a namespace, or all.

    An unknown key is refused, since a misspelled scope would mean all.
    """

    subscriptions: Annotated[list[str], Meta(max_length=MAX_REBALANCED)] | None = None
    namespace: Name | None = None
    api_version: Text = None
    type: EventType | None = None
    time: Time | None = None


class KnownCapacity(ClusterName, tag_field="kind", tag=True):
    """The scheduler's own record of the capacity that a cluster's reports no longer list."""

    allocatable: Resources = None
    reported_at: Time | None = None


Object = (Subscription | ManagedCluster | FeedInventory | Deployment | StatefulSet | ReplicaSet | FleetQuota) | (
    Manifest | Node | Task | Rejection | Cordon | Rebalance | KnownCapacity | Job
)

WORKLOAD_KINDS = frozenset(kind.__name__ for kind in Workload.__subclasses__())


class WatchEvent(Wire):
    """A bare object reads as one of these too: it has a `kind`, and no `object`."""

    object: Object | None = None
    type: EventType | None = None
    time: Time | None = None
    kind: str | None = None
