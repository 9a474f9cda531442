"""What the engine tells people: listings, explanations and the outcome of a what-if."""

from typing import Literal

from msgspec import Struct

from subsched.model.decision import Decision

Change = Literal["Placed", "Scaled", "Moved", "Preempted", "Waiting", "Deleted"]
QueueName = Literal["active", "backoff", "unschedulable"]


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


class ResourceReport(Report):
    """In base units: millicores for cpu, else bytes or pieces."""

    allocatable: int
    reserved: int
    foreign: int
    free: int


class ClusterReport(Report):
    name: str
    labels: dict[str, str]
    taints: list[str]
    ready: bool
    nodes: int
    replicas: int
    load: float | None  # of its fullest resource, from 0 to 1; None where it is unlimited
    resources: dict[str, ResourceReport]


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


class Explanation(Report):
    subscription: SubscriptionReport
    summary: str
    fixes: list[str]  # nearest first
    total_clusters: int
    clusters: list[ClusterVerdict]  # holders, then the best-scored, then the refused


class Difference(Report):
    kind: str
    subscription: str
    change: Change
    phase_before: str | None
    phase_after: str
    message: str
    before: dict[str, int]  # replicas by cluster
    after: dict[str, int]


class WhatIf(Report):
    counts: dict[str, int]  # by kind of change
    differences: list[Difference]
