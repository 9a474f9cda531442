"""The parameters of the API's operations."""

from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from subsched.model.api import MAX_LEFTOVERS, MAX_PAGE_ITEMS
from subsched.model.objects import Labels
from subsched.model.reports import ClusterState, QueueName
from subsched.model.selection import parse_selector

Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE_ITEMS)]
Kind = Literal["Subscription", "Task"]
ClusterOrder = Literal["name", "load", "-load", "replicas", "-replicas", "nodes", "-nodes"]


class InFleet(Struct, kw_only=True, forbid_unknown_fields=True):
    fleet: Annotated[str, Meta(description="Left out: the first fleet of this instance.")] = ""


class Listing(InFleet):
    search: Annotated[str, Meta(description="Any part of namespace/name, in either case.")] = ""
    namespace: str = ""
    limit: Limit = 100
    after: Annotated[str, Meta(description="The `next` of the page before.")] = ""

    def named(self, names: list[str]) -> list[str]:
        """Those that `search` and `namespace` admit."""
        if search := self.search.strip().lower():
            names = [name for name in names if search in name.lower()]
        return [name for name in names if name.partition("/")[0] == self.namespace] if self.namespace else names


class LabelledListing(Listing):
    selector: Annotated[str, Meta(description="On its labels, such as region=us,tier in (a,b),!gpu.")] = ""

    def label_rule(self) -> Callable[[Labels], bool]:
        rules = parse_selector(self.selector) if self.selector else ()
        return lambda labels: all(rule.admits(labels) for rule in rules)


class SubscriptionListing(LabelledListing):
    kind: Kind | None = None
    phase: Literal["Scheduled", "Partial", "Unschedulable"] | None = None
    queue: QueueName | None = None
    cluster: Annotated[str, Meta(description="Only those that are bound to this cluster.")] = ""
    waiting: Annotated[bool, Meta(description="Only those that are Partial or Unschedulable.")] = False
    stranded: Annotated[bool, Meta(description="Only those with something on a cluster that is not ready.")] = False
    moving: Annotated[bool, Meta(description="Only those whose voluntary move has a step under way.")] = False
    why: Annotated[bool, Meta(description="Work out what each waits for now. Only the leader can.")] = False


class ClusterListing(LabelledListing):
    state: ClusterState | None = None
    sort: Annotated[ClusterOrder, Meta(description="With a minus, the highest first.")] = "name"


class NodeListing(LabelledListing):
    cluster: Annotated[str, Meta(description="Only those of this cluster.")] = ""


class QuotaListing(Listing):
    sort: Annotated[Literal["name", "-waiting"], Meta(description="Or by how many subscriptions wait.")] = "name"


class Keyed(InFleet):
    key: Annotated[str, Meta(description="As on the events topic, such as Subscription/shop/web.")]


class Named(InFleet):
    namespace: str
    name: str

    @property
    def qualified(self) -> str:
        return f"{self.namespace}/{self.name}"


class NamedSubscription(Named):
    kind: Annotated[Kind | None, Meta(description="Left out: the Subscription of that name, else the Task.")] = None


class Explaining(NamedSubscription):
    limit: Annotated[Limit, Meta(description="How many clusters to list.")] = 100
    skip: Annotated[int, Meta(ge=0, le=1 << 31, description="How many to pass over first.")] = 0


class Draining(InFleet):
    clusters: Annotated[str, Meta(description="Each as namespace/name, with commas. Left out: all that drain.")] = ""
    limit: Annotated[int, Meta(ge=0, le=MAX_LEFTOVERS, description="How many to list of those that are stuck.")] = 100


class Following(InFleet):
    current: Annotated[bool, Meta(description="Begin with each subscription's last decision.")] = False


class Posting(InFleet):
    wait: Annotated[bool, Meta(description="Answer once every event so far is decided on.")] = False


class HistoryListing(InFleet):
    subscription: Annotated[str | None, Meta(description="As namespace/name.")] = None
    kind: Kind | None = None
    cluster: Annotated[str | None, Meta(description="What changed on this cluster, or because of it.")] = None
    namespace: str | None = None
    since: Annotated[Annotated[float, Meta(ge=0)] | None, Meta(description="Seconds since the epoch.")] = None
    limit: Limit = 100
    after: Annotated[Annotated[int, Meta(ge=0)] | None, Meta(description="The `next` of the page before.")] = None
