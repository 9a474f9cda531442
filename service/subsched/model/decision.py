"""The decision record: the whole placement of one subscription."""

from enum import StrEnum
from typing import Literal

import msgspec
from msgspec import Struct

from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_FEEDS, MAX_REPLICAS
from subsched.model.shown_rules import ShownRules

DECISION_FORMAT = 1
MAX_CLOCK_STEP_SECONDS = 86_400  # by which a later decision may bear an earlier time

Phase = Literal["Scheduled", "Partial", "Unschedulable", "Deleted"]


class Reason(StrEnum):
    SCHEDULED = "Scheduled"
    FINISHED = "Finished"  # only in the record: the engine takes it for SCHEDULED
    DELETED = "Deleted"
    NO_MATCH = "NoMatchingCluster"
    NO_ELIGIBLE = "NoEligibleCluster"
    CAPACITY = "InsufficientCapacity"
    FEEDS = "WaitingForFeeds"
    CONSTRAINT = "ConstraintUnsatisfiable"
    QUOTA = "QuotaExceeded"
    NOMINATED = "Nominated"
    PREEMPTED = "Preempted"
    REJECTED = "Rejected"
    PLUGIN = "PluginError"
    TOO_LARGE = "DecisionTooLarge"


class Seen(StrEnum):
    """What the manifest of a feed has shown, which must outlast the manifest."""

    COUNTED = "Counted"
    FINISHED = "Finished"
    UNCOUNTED = "Uncounted"


class What(StrEnum):
    """The kinds of cause. A reader must expect more."""

    CREATED = "Created"
    ADOPTED = "Adopted"
    UPDATED = "Updated"
    DELETED = "Deleted"
    ROOM_FREED = "RoomFreed"
    CLUSTERS_CHANGED = "ClustersChanged"
    CLUSTER_LOST = "ClusterLost"
    NODES_CHANGED = "NodesChanged"
    FAILOVER = "Failover"
    SHRUNK = "Shrunk"
    OUTGROWN = "Outgrown"
    GROUP = "Group"
    DRAIN = "Drain"
    REBALANCE = "Rebalance"
    STEP_UNDONE = "StepUndone"
    PREEMPTED = "Preempted"
    PREEMPTING = "Preempting"
    REJECTED = "Rejected"


class Cause(Struct, frozen=True, omit_defaults=True, gc=False):
    """Why a placement changed, and the cluster, the subscription or the name of the Rebalance behind that."""

    what: str
    cluster: str | None = None
    subscription: str | None = None
    request: str | None = None


class HeldRoom(Struct, rename="camel", omit_defaults=True, gc=False):
    """Room for a number of equal replicas, by cluster and by node."""

    feed: str
    requests: dict[str, str]
    clusters: dict[str, int]
    nodes: dict[str, dict[str, int]] = {}


class Nomination(Struct, rename="camel", gc=False):
    """Room that is held for a preemptor while its victims stop."""

    until: float
    room: list[HeldRoom]


class MoveStep(Struct, rename="camel", omit_defaults=True, gc=False):
    """The step of a voluntary move that is under way. The placement includes both the added and the leaving."""

    cause: Cause
    since: float
    added: list[HeldRoom]
    leaving: list[HeldRoom]
    gained: list[str]  # the clusters that this move has added to so far
    later_added: list[HeldRoom] = []  # by later steps, as far as is known now
    later_leaving: list[HeldRoom] = []


class Decision(Struct, rename="camel", omit_defaults=True, gc=False):
    """Where a subscription runs. Each list in `replicas` and `nodes` is empty or parallel to `bindingClusters`."""

    format: int
    kind: str
    subscription: str
    uid: str | None
    observed_generation: int | None
    revision: int
    time: float
    phase: Phase
    reason: str
    message: str
    binding_clusters: list[str]
    replicas: dict[str, list[int]]
    requests: dict[str, dict[str, str]]
    nodes: dict[str, list[dict[str, int]]] | None = None
    nomination: Nomination | None = None
    basis: str | None = None  # a digest of the weights or limits that the replicas were divided by
    cause: Cause | None = None  # where the placement differs from the one before
    move: MoveStep | None = None
    owed: dict[str, str] | None = None  # by resource: what it has lost, and may take back whatever its quota says
    placed_at: float | None = None  # since when it has held anything, while that can bear on a rebalance
    # By feed, a `Seen`. It is None where manifests have no say, or had none when the placement was made.
    manifests: dict[str, str] | None = None
    node_rules: dict[str, ShownRules] | None = None  # of the feeds that have any
    waiting_since: float | None = None  # under `reserveAfterSeconds`, if it lacked something before this decision

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.subscription}"

    def by_cluster(self) -> dict[str, int]:
        """The replicas of all feeds on each bound cluster."""
        feeds = [counts for counts in self.replicas.values() if counts]
        return {name: sum(counts) for name, *counts in zip(self.binding_clusters, *feeds, strict=True)}


encode_decision = msgspec.json.Encoder().encode
decode_decision = msgspec.json.Decoder(Decision).decode


def read_decision(key: str, encoded: bytes) -> Decision:
    try:
        decision = decode_decision(encoded)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInput(f"{key}: not a decision: {error}") from error
    if decision.format != DECISION_FORMAT:
        raise InvalidInput(f"{key}: decision format {decision.format} is not one that this release reads")
    bound = decision.binding_clusters
    if decision.key != key or key.count("/") != 2 or bound != sorted(set(bound)):
        raise InvalidInput(f"{key}: not a decision: its key or its bindingClusters are wrong")
    rooms = len(decision.nomination.room) if decision.nomination else 0
    if decision.move and not _is_sound(decision.move, decision):
        raise InvalidInput(f"{key}: not a decision: its move does not go with the rest")
    if sum(map(any, decision.replicas.values())) > MAX_FEEDS or rooms > 2 * MAX_FEEDS:
        raise InvalidInput(f"{key}: not a decision: it places more than {MAX_FEEDS} feeds")
    for feed, counts in decision.replicas.items():
        if counts and (
            len(counts) != len(bound)
            or feed not in decision.requests
            or not 0 <= min(counts) <= max(counts) <= MAX_REPLICAS
        ):
            raise InvalidInput(f"{key}: not a decision: the replicas of {feed} do not go with the rest")
    return decision


def _is_sound(move: MoveStep, decision: Decision) -> bool:
    for rooms in move.added, move.leaving, move.later_added, move.later_leaving:
        counts = [n for room in rooms for by_name in (room.clusters, *room.nodes.values()) for n in by_name.values()]
        if len({room.feed for room in rooms}) < len(rooms) or len(rooms) > MAX_FEEDS + 1:
            return False
        if not 0 <= min(counts, default=0) <= max(counts, default=0) <= MAX_REPLICAS:
            return False
    return move.since <= decision.time + MAX_CLOCK_STEP_SECONDS


def same_content(new: Decision, encoded: bytes) -> bool:
    """Whether a decision says nothing that a published one did not."""
    old = decode_decision(encoded)
    old.revision, old.time, old.message, old.basis = new.revision, new.time, new.message, new.basis
    old.cause, old.owed, old.placed_at, old.waiting_since = new.cause, new.owed, new.placed_at, new.waiting_since
    if not old.manifests and not new.manifests:
        old.manifests = new.manifests
    old.node_rules = new.node_rules  # they bear only on replicas that are added
    return old == new


def adds_to(new: Decision, encoded: bytes) -> bool:
    """Whether a decision has other requests than a published one, or more replicas on any cluster."""
    old = decode_decision(encoded)
    for feed, counts in new.replicas.items():
        before = dict(zip(old.binding_clusters, old.replicas.get(feed, ()), strict=False))
        if any(count > before.get(name, 0) for name, count in zip(new.binding_clusters, counts, strict=False)):
            return True
        if any(counts) and new.requests[feed] != old.requests[feed]:
            return True
    return False
