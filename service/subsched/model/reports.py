"""What the engine tells people: listings, explanations and the outcome of a what-if."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from subsched.model.decision import Decision

Change = Literal["Placed", "Scaled", "Moved", "Preempted", "Waiting", "Deleted"]  # released clients read no others
QueueName = Literal["active", "backoff", "unschedulable"]
ClusterState = Literal["ready", "notReady", "cordoned", "draining", "overcommitted"]
DrainState = Literal["moving", "stuck", "empty"]


class WaitsFor(StrEnum):
    """What a move can wait for. A reader must expect more."""

    TURN = "Turn"
    SETTLING = "Settling"
    READINESS = "Readiness"
    ROOM = "Room"
    LIMIT = "Limit"
    POLICY = "Policy"
    USAGE = "Usage"
    FAILOVER = "Failover"
    RECOVERY = "Recovery"
    CLUSTER = "Cluster"
    OWNER = "Owner"


class Report(Struct, rename="camel"):
    pass


class QueueStatus(Report):
    queue: QueueName
    attempts: int
    next_retry: float | None


class SubscriptionReport(Report):
    kind: str
    subscription: str
    priority: int | None
    desired_replicas: int | None  # per cluster under Replication
    orphaned: bool  # it has a decision, and its object cannot be found
    queue: QueueStatus | None
    decision: Decision | None
    stranded: dict[str, int] = {}  # its replicas on each cluster that is not ready
    missing_profile: str | None = None  # it names this profile, which is not configured, so its placement is frozen
    strategy: str | None = None
    moving: str | None = None  # the cause of its voluntary move, while a step of that is under way
    why: str | None = None  # on request: what it waits for now, where its decision says what it waited for then


class RefusedUpdate(Report):
    """The latest event of an object was refused. The version before it, if there is one, is still in force."""

    key: str
    cause: str
    time: float | None  # of the event


class ResourceReport(Report):
    """In base units: millicores for cpu, else bytes or pieces."""

    allocatable: int
    reserved: int
    foreign: int
    free: int


class CordonReport(Report):
    drain: bool
    reason: str


class ClusterReport(Report):
    name: str
    labels: dict[str, str]
    taints: list[str]
    ready: bool
    nodes: int
    replicas: int
    load: float | None  # of its fullest resource: 1 is full, and it can be more; None where it is unlimited
    resources: dict[str, ResourceReport]
    silent: bool = False  # not ready, because it has not reported for `staleSeconds`
    stranded: int = 0  # its replicas, while it is not ready
    cordon: CordonReport | None = None
    draining_since: float | None = None  # by its cordon, or by the taint
    excess: dict[str, int] = {}  # by resource, how much more is reserved than it has


class NodeReport(Report):
    cluster: str
    name: str
    labels: dict[str, str]
    taints: list[str]
    unschedulable: bool
    replicas: int
    load: float | None  # as a cluster's
    resources: dict[str, ResourceReport]
    excess: dict[str, int] = {}


class FleetResource(Report):
    """In base units, over the ready clusters that have a limit for it."""

    allocatable: int = 0
    reserved: int = 0
    foreign: int = 0
    free: int = 0  # on those that are not cordoned
    waiting: int = 0  # what the waiting subscriptions lack
    unlimited_clusters: int = 0


class QuotaResource(Report):
    """In base units. Without a guarantee, all that is used is borrowed."""

    used: int
    guaranteed: int | None
    cap: int | None
    borrowed: int
    waiting: int  # what its waiting subscriptions lack


class QuotaReport(Report):
    """A namespace that has a quota, holds something, or waits."""

    namespace: str
    resources: dict[str, QuotaResource]
    waiting: int  # subscriptions
    has_quota: bool
    preempt_within: bool
    max_priority: int | None


class ClusterVerdict(Report):
    cluster: str
    verdict: Literal["Holds", "Fits", "Refused"]
    plugin: str  # the one that refuses new replicas, else empty
    reason: str
    replicas: int  # held there now
    room: int | None  # how many more replicas fit; None where it is unlimited
    scores: dict[str, int]  # by plugin, from 0 to 100
    score: int  # weighted and summed
    free: dict[str, str]  # by requested resource that binds there


class Wait(Report):
    what: str  # see WaitsFor
    message: str


class Line(Report):
    """Where a waiting subscription stands among those that wait for some of the same clusters."""

    place: int  # 1 is the first
    length: int
    waited_seconds: float
    held: dict[str, int] = {}  # by cluster: the replicas whose room is held for it as that is freed
    held_now: int = 0  # how many of those fit already


class Explanation(Report):
    subscription: SubscriptionReport
    summary: str
    fixes: list[str]  # nearest first
    total_clusters: int
    clusters: list[ClusterVerdict]  # holders, then the best-scored, then the refused
    waits: list[Wait] = []  # what its next move waits for
    line: Line | None = None
    refused: list[RefusedUpdate] = []  # of the subscription, its FeedInventory and its workloads


class Difference(Report):
    kind: str
    subscription: str
    change: Change
    phase_before: str | None
    phase_after: str
    message: str
    before: dict[str, int]  # replicas by cluster
    after: dict[str, int]
    stranded: dict[str, int] = {}  # what is then left on clusters that are not ready, or draining

    @property
    def label(self) -> str:
        """For a person. One that waits with all its replicas is stranded."""
        return "Stranded" if self.change == "Waiting" and self.phase_after == "Scheduled" else self.change


class WhatIf(Report):
    counts: dict[str, int]  # by kind of change
    differences: list[Difference]
    stranded_anyway: list[Difference] = []  # with or without the change


class Leftover(Report):
    """A subscription that cannot leave a draining cluster."""

    kind: str
    subscription: str
    replicas: dict[str, int]  # by draining cluster
    wait: Wait | None  # None where only its decision is known


class DrainProgress(Report):
    cluster: str
    since: float
    reason: str
    state: DrainState
    replicas: int
    replicas_at_start: int  # or when this instance loaded the fleet, if that was later


class DrainReport(Report):
    """What is left on some draining clusters. Each subscription there is moving, waiting for its turn, or stuck."""

    clusters: list[str]
    not_draining: list[str]  # of those that were asked about
    replicas: int
    moving: int = 0
    waiting: int = 0
    stuck: int = 0
    leftovers: list[Leftover] = []  # the first of the stuck
    progress: list[DrainProgress] = []  # of each of the clusters

    @property
    def subscriptions(self) -> int:
        return self.moving + self.waiting + self.stuck

    @property
    def is_at_rest(self) -> bool:
        """Whether all that can leave for now has left."""
        return not (self.moving or self.waiting)
