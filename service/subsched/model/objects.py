"""What the engine is told: checked, exact and immutable objects, with every default filled in.

Decoding shares equal `Policy` and `Needs` between objects, so that finding one in a cache compares two pointers.
"""

import re
from enum import StrEnum
from typing import Literal

from msgspec import Struct

CPU, MEMORY, STORAGE, PODS = "cpu", "memory", "storage", "pods"
HUB_GPU = "nvidia.com/gpu"  # besides cpu and memory, all that a hub's agent reports

# Resource names with amounts in base units (millicores for cpu, else bytes or pieces), sorted by name.
Amounts = tuple[tuple[str, int], ...]
Labels = dict[str, str]
Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
Moves = Literal["WhenNeeded", "Auto", "Never"]
Mistakes = tuple[str, ...]  # each a field and the cause: values that could not be read, and so have no effect

DRAIN_TAINT = "subsched/drain"


class Strategy(StrEnum):
    REPLICATION = "Replication"
    STATIC = "Static"
    SPREAD = "Spread"
    BINPACK = "Binpack"


def as_integer(text: str) -> int | None:
    """As Kubernetes reads a label for `Gt` and `Lt`: in decimal, and within 64 bits."""
    return int(text) if re.fullmatch(r"[+-]?[0-9]{1,63}", text) and -(2**63) <= int(text) < 2**63 else None


class Requirement(Struct, frozen=True, gc=False):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    @property
    def compares(self) -> bool:
        return self.operator in ("Gt", "Lt")

    def admits(self, labels: Labels) -> bool:
        if self.compares:
            number, bound = as_integer(labels.get(self.key, "")), int(self.values[0])
            return number is not None and (number > bound if self.operator == "Gt" else number < bound)
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))


# Every requirement must hold, so an empty selector matches all. `matchLabels` become `In` requirements.
Selector = tuple[Requirement, ...]


class Taint(Struct, frozen=True, gc=False):
    key: str
    effect: Effect
    value: str = ""


class Toleration(Struct, frozen=True, gc=False):
    key: str = ""  # empty: any key
    value: str | None = None  # None: any value (operator Exists)
    effect: Effect | None = None  # None: any effect
    seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        return self.key in ("", taint.key) and self.value in (None, taint.value) and self.effect in (None, taint.effect)


class Subscriber(Struct, frozen=True, gc=False):
    selector: Selector = ()
    weight: int = 0
    keep_clusters: int = 0  # subGroupStrategy.minClusters under schedulingBySubGroup; 0 keeps all


class Preference(Struct, frozen=True, gc=False):
    selector: Selector
    weight: int


class TopologySpread(Struct, frozen=True, gc=False):
    label: str
    max_skew: int
    required: bool  # DoNotSchedule


class Policy(Struct, frozen=True, gc=False, cache_hash=True):
    """Which clusters a subscription accepts, and how it is divided between them."""

    strategy: Strategy = Strategy.REPLICATION
    subscribers: tuple[Subscriber, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    scheduler_name: str = "default"
    # These four are set for Spread and Binpack only. A limit of 0 is no limit.
    min_clusters: int = 0
    max_clusters: int = 0
    preferences: tuple[Preference, ...] = ()
    topology: tuple[TopologySpread, ...] = ()
    ignored: tuple[str, ...] = ()  # fields that were set and have no effect; each decision names them
    # None stands for the configuration's default.
    moves: Moves | None = None
    surge_percent: int | None = None
    # The replicas of each feed on one cluster, under a dividing strategy. 0 is no bound.
    min_per_cluster: int = 0
    max_per_cluster: int = 0
    gang: bool = False


class NodeTerm(Struct, frozen=True, gc=False):
    """A term of a required node affinity."""

    labels: Selector = ()
    names: Selector = ()  # its `matchFields`


class NodeRules(Struct, frozen=True, gc=False, cache_hash=True):
    """Which nodes a replica accepts."""

    selector: Selector = ()  # on a node's `labels`
    label_in: tuple[str, ...] = ()  # a Task's `nodeSelectors`, on a node's `label`
    name: str = ""
    tolerates_unschedulable: bool = False
    tolerations: tuple[Toleration, ...] = ()
    terms: tuple[NodeTerm, ...] | None = None  # a node must match one of them; None if there is no such rule
    one_to_a_node: bool = False


class Needs(Struct, frozen=True, gc=False, cache_hash=True):
    """What one replica takes. `requests` always has cpu and memory, and never pods: each replica is one pod."""

    requests: Amounts
    nodes: NodeRules = NodeRules()
    ignored: tuple[str, ...] = ()  # as in Policy


DEFAULT_NEEDS = Needs(((CPU, 100), (MEMORY, 200 << 20)))


class Feed(Struct, frozen=True, gc=False):
    key: str  # apiVersion/kind/namespace/name, as in a decision
    replicas: int | None = None  # None: this source gives no count
    needs: Needs | None = None  # None: this source gives no requirements
    workload: str = ""  # the key of the Deployment, StatefulSet or ReplicaSet that may supply what it lacks
    other_workload: str = ""  # the key of an object of another kind, which may run pods


class Adopted(Struct, frozen=True, gc=False):
    """A subscription's `status`: each list in `replicas` is empty or parallel to `clusters`."""

    clusters: tuple[str, ...]
    replicas: dict[str, tuple[int, ...]]


# By feed, and then by a cluster's bare name or by "id/" and its id: the replicas that are reported ready.
ReadyReplicas = dict[str, dict[str, int]]


class Subscription(Struct, frozen=True, gc=False):
    """A Task is one of these too: one replica, Spread over every cluster."""

    namespace: str
    policy: Policy
    feeds: tuple[Feed, ...]
    priority: int = 0
    preempts: bool = True
    adopted: Adopted | None = None
    ready: ReadyReplicas | None = None  # None: readiness is not reported
    apart_group: str = ""
    together_group: str = ""
    is_from_hub: bool = False
    labels: bytes = b""  # as JSON, which is read only for a plugin
    priority_class: str | None = ""  # None: it states its priority, so no class has a say


class Cluster(Struct, frozen=True, gc=False):
    name: str  # namespace/name
    labels: Labels = {}
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    allocatable: Amounts = ()
    usage: Amounts = ()
    id: str = ""
    is_from_hub: bool = False


class Node(Struct, frozen=True, gc=False):
    cluster: str  # namespace/name
    name: str
    host: str = ""
    label: str = ""
    labels: Labels = {}
    unschedulable: bool = False
    allocatable: Amounts = ()
    requested: Amounts = ()
    taints: tuple[Taint, ...] = ()
    mistakes: Mistakes = ()


class FeedInventory(Struct, frozen=True, gc=False):
    feeds: tuple[Feed, ...]


class Workload(Struct, frozen=True, gc=False):
    replicas: int
    needs: Needs
    is_count_unstated: bool = False  # then an autoscaler may give it
    priority_class: str = ""
    mistakes: Mistakes = ()


class OtherWorkload(Struct, frozen=True, gc=False):
    """A Job, or what could be read of an object of a further kind."""

    group: str | None  # of its apiVersion, if it has one
    replicas: int | None = None
    needs: Needs | None = None
    is_count_unstated: bool = False
    priority_class: str = ""
    template_of: str = ""  # the key of the workload whose pod template it borrows
    is_finished: bool = False
    is_suspended: bool = False
    problem: str = ""  # why it could not be read
    mistakes: Mistakes = ()


class CustomResource(Struct, frozen=True, gc=False):
    """An object that holds a pod template. Only the configuration can say where."""

    group: str | None
    spec: bytes  # as JSON


class Autoscaler(Struct, frozen=True, gc=False):
    target: str  # a workload's key
    min_replicas: int


class PriorityClass(Struct, frozen=True, gc=False):
    value: int
    preempts: bool = True


Described = Workload | OtherWorkload | CustomResource | Autoscaler | PriorityClass


class Manifest(Struct, frozen=True, gc=False):
    workload_key: str
    workload: Described


class Quota(Struct, frozen=True, gc=False):
    namespace: str
    hard: Amounts
    guaranteed: Amounts = ()
    preempts_within: bool = False
    max_priority: int | None = None
    mistakes: Mistakes = ()


class Rejection(Struct, frozen=True, gc=False):
    subscription: str  # namespace/name
    cluster: str
    revision: int
    uid: str | None = None
    message: str = ""
    subscription_kind: str | None = None  # None: the Subscription of that name, else the Task
    accepted: dict[str, int] | None = None  # by feed: the replicas that the agent runs, if it says


class Cordon(Struct, frozen=True, gc=False):
    cluster: str  # namespace/name
    drain: bool = False
    reason: str = ""


class Rebalance(Struct, frozen=True, gc=False):
    """With neither subscriptions nor a namespace, it is for all."""

    name: str
    subscriptions: tuple[str, ...] | None = None  # namespace/name
    namespace: str | None = None


class KnownCapacity(Struct, frozen=True, gc=False):
    """What a cluster had before its reports stopped saying so. No amounts: it had nodes, and has lost the last."""

    cluster: str
    allocatable: Amounts = ()
    reported_at: float | None = None  # the time of the last report that changed them


Object = (Subscription | Cluster | Node | FeedInventory | Described | Manifest | Quota) | (
    Rejection | Cordon | Rebalance | KnownCapacity
)


class Event(Struct, gc=False):
    """One object as it is now, or its deletion."""

    key: str  # Kind/namespace/name; Node/<cluster>/name; Rejection/<subscription>/<cluster>; Rebalance/name
    object: Object | None  # None: deleted
    uid: str | None = None
    generation: int | None = None
    source: bytes = b""  # JSON that decodes to this one event again; it is what a checkpoint keeps
    time: float | None = None  # for `simulate`; the service gives the time of the record
