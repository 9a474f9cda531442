"""The bodies of the HTTP API, shared by the server and its client."""

from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, Raw, field

from subsched.model.config import Config
from subsched.model.decision import Decision
from subsched.model.reports import (
    ClusterReport,
    FleetResource,
    NodeReport,
    QueueStatus,
    QuotaReport,
    RefusedUpdate,
    Report,
    SubscriptionReport,
)

API_PREFIX = "/api/v1"
MAX_BODY_BYTES = 8 << 20
MAX_BODY_EVENTS = 100_000
MAX_PAGE_ITEMS = 5000
MAX_LEFTOVERS = 1000

Item = TypeVar("Item")


class Problem(Report):
    """Why a request was refused."""

    error: str


class FleetStatus(Report):
    """This instance's part in one fleet."""

    name: str
    role: Literal["leader", "standby", "recovering", "stopped"]
    leader: str | None
    ready: bool
    problem: str  # why it is not ready, else empty
    config_differs: bool = False  # on a standby: its configuration is not the leader's
    checkpoint_shared: bool = False  # another deployment writes its checkpoint under the same Redis keys


class Status(Report):
    """One instance of the service."""

    version: str
    instance: str
    embedded: bool
    fleets: list[FleetStatus]
    config_digest: str = ""  # the same wherever the settings are


class Page(Report, Generic[Item]):
    """Items in the order of their keys. Pass `next` as `after` to get the page that follows."""

    items: list[Item]
    total: int
    next: str | None


class SubscriptionPage(Page[SubscriptionReport]):
    pass


class ClusterPage(Page[ClusterReport]):
    pass


class NodePage(Page[NodeReport]):
    pass


class QuotaPage(Page[QuotaReport]):
    pass


class HeldObject(Report):
    """The last good version of an object, as it was sent, without the watch event around it."""

    key: str
    object: Raw
    refused: RefusedUpdate | None = None


class ConfigReport(Report):
    """The configuration in force, with every default filled in."""

    digest: str
    config: Config


class Overview(Report):
    """The whole fleet in a few figures."""

    time: float
    clusters: dict[str, int]  # `total`, and by state; one can be in several
    phases: dict[str, int]  # subscriptions, by that of their last decision
    resources: dict[str, FleetResource]
    stranded_replicas: int
    moves: dict[str, int]  # `under_way`, and `waiting` for a turn
    drains: dict[str, int]  # clusters, by the state of their drain
    orphaned: int
    frozen: int
    refused: list[RefusedUpdate]  # the latest few
    lag_events: int
    checkpoint_problem: str


class Waiting(Report):
    """A subscription in a queue."""

    kind: str
    subscription: str
    queue: QueueStatus


class QueueReport(Report):
    """How many subscriptions a queue holds, and a few of them."""

    depth: int
    sample: list[Waiting]


class Queues(Report):
    """The three queues, and what has come of the attempts so far."""

    time: float
    active: QueueReport
    backoff: QueueReport
    unschedulable: QueueReport
    attempts: dict[str, int]  # by result
    phases: dict[str, int]


class FleetMap(Report):
    """Every cluster, as parallel lists in the order of names. An unlimited cluster has no load."""

    names: list[str]
    loads: list[float | None]
    ready: list[bool]
    overcommitted: list[bool] = field(default_factory=list)
    cordoned: list[bool] = field(default_factory=list)


class RecentDecisions(Report):
    """The latest committed decisions, newest first."""

    items: list[Decision]


class EventBatch(Report, forbid_unknown_fields=True):
    """Watch events, bare objects or Lists, as on the events topic."""

    events: Annotated[list[Raw], Meta(max_length=MAX_BODY_EVENTS)]


class Refusal(Report):
    """An entry of a batch that could not be read, counted from 0."""

    index: int
    cause: str


class Receipt(Report):
    """What became of a batch of events."""

    accepted: int
    skipped: int
    refused: list[Refusal]


class WhatIfRequest(Report, forbid_unknown_fields=True, omit_defaults=True):
    """Events to try, clusters to drain (each a name, or a selector such as region=us), and another configuration."""

    events: Annotated[tuple[Raw, ...], Meta(max_length=MAX_BODY_EVENTS)] = ()
    drain: tuple[str, ...] = ()
    config: Config | None = None
