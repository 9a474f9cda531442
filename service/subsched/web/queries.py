"""The parameters of the API's operations."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from subsched.model.api import MAX_LEFTOVERS, MAX_PAGE_ITEMS
from subsched.model.reports import QueueName

Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE_ITEMS)]
Kind = Literal["Subscription", "Task"]


class InFleet(Struct, kw_only=True, forbid_unknown_fields=True):
    fleet: Annotated[str, Meta(description="Left out: the first fleet of this instance.")] = ""


class Listing(InFleet):
    search: Annotated[str, Meta(description="Any part of namespace/name, in either case.")] = ""
    namespace: str = ""
    limit: Limit = 100
    after: Annotated[str, Meta(description="The `next` of the page before.")] = ""


class SubscriptionListing(Listing):
    kind: Kind | None = None
    phase: Literal["Scheduled", "Partial", "Unschedulable"] | None = None
    queue: QueueName | None = None
    stranded: Annotated[bool, Meta(description="Only those that hold something on a cluster that is not ready.")] = (
        False
    )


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
