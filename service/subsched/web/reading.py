"""The operations that read a fleet's state."""

import time
from itertools import islice
from typing import TypeVar, get_args

import msgspec
from starlette.exceptions import HTTPException

from subsched.engine import Engine
from subsched.explain import listings
from subsched.explain.verdicts import explain
from subsched.model.api import FleetMap, Page, QueueReport, Queues, Waiting
from subsched.model.names import quoted
from subsched.model.reports import ClusterReport, Explanation, QueueName, QueueStatus, SubscriptionReport
from subsched.runtime.service import Service
from subsched.web.fleets import fleet_named, leading_engine, warm_engine
from subsched.web.paging import first_keys, reported
from subsched.web.queries import Explaining, InFleet, Kind, Listing, Named, NamedSubscription, SubscriptionListing

Found = TypeVar("Found")

QUEUE_SAMPLE = 10


class _Phased(msgspec.Struct, gc=False):
    phase: str


_decode_phase = msgspec.json.Decoder(_Phased).decode


class Reading:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def list_subscriptions(self, query: SubscriptionListing) -> Page[msgspec.Raw]:
        """List subscriptions and tasks."""
        engine = self._leading(query) if query.queue else self._warm(query)
        keys = engine.queue.keys(query.queue) if query.queue else listings.subscription_keys(engine)
        if query.stranded:
            keys = list(set(listings.stranded_keys(engine)).intersection(keys))
        decisions = engine.decisions

        def matching(keys: list[str]) -> list[str]:
            if query.kind:
                keys = [key for key in keys if key.startswith(query.kind)]
            if query.search or query.namespace:
                keys = [key for key in keys if _matches(key.partition("/")[2], query)]
            if query.phase:
                keys = [
                    key for key in keys if (last := decisions.get(key)) and _decode_phase(last).phase == query.phase
                ]
            return keys

        page = await first_keys(keys, matching, query.after, query.limit)
        return await reported(page, lambda key: listings.subscription_report(engine, key))

    async def get_subscription(self, query: NamedSubscription) -> SubscriptionReport:
        """Show one subscription with its last decision."""
        return _subscription(self._warm(query), query)

    async def explain_subscription(self, query: Explaining) -> Explanation:
        """Say why a subscription is where it is, and what would place it."""
        engine = self._leading(query)
        key = f"{_subscription(engine, query).kind}/{query.qualified}"
        return _found(explain(engine, key, limit=query.limit), "subscription", query)

    async def list_clusters(self, query: Listing) -> Page[msgspec.Raw]:
        """List clusters."""
        engine = self._warm(query)
        names = [name for name in listings.cluster_names(engine) if _matches(name, query)]
        page = await first_keys(names, list, query.after, query.limit)
        return await reported(page, lambda name: listings.cluster_report(engine, name))

    async def get_cluster(self, query: Named) -> ClusterReport:
        """Show one cluster."""
        return _found(listings.cluster_report(self._warm(query), query.qualified), "cluster", query)

    async def get_map(self, query: InFleet) -> FleetMap:
        """Give the load of every cluster."""
        return FleetMap(*listings.cluster_loads(self._warm(query)))

    async def get_queues(self, query: InFleet) -> Queues:
        """Show the three queues."""
        engine = self._leading(query)
        queues = {name: QueueReport(depth, _sample(engine, name)) for name, depth in queue_depths(engine).items()}
        return Queues(
            time.time(),
            queues["active"],
            queues["backoff"],
            queues["unschedulable"],
            engine.stats.attempts,
            engine.phase_counts(),
        )

    def _warm(self, query: InFleet) -> Engine:
        return warm_engine(fleet_named(self._service, query.fleet))

    def _leading(self, query: InFleet) -> Engine:
        return leading_engine(fleet_named(self._service, query.fleet))


def queue_depths(engine: Engine) -> dict[QueueName, int]:
    counted = engine.queue.metrics()
    return {"active": counted.active, "backoff": counted.backoff, "unschedulable": counted.unschedulable}


def _sample(engine: Engine, queue: QueueName) -> list[Waiting]:
    sample = []
    for key in islice(engine.queue.keys(queue), QUEUE_SAMPLE):
        if (state := engine.queue.state(key)) is not None:
            kind, _, name = key.partition("/")
            sample.append(Waiting(kind, name, QueueStatus(queue, state.attempts, state.deadline)))
    return sample


def _matches(name: str, query: Listing) -> bool:
    return query.search.lower() in name.lower() and (not query.namespace or name.startswith(f"{query.namespace}/"))


def _subscription(engine: Engine, query: NamedSubscription) -> SubscriptionReport:
    kinds = [query.kind] if query.kind else get_args(Kind)
    reports = (listings.subscription_report(engine, f"{kind}/{query.qualified}") for kind in kinds)
    return _found(next(filter(None, reports), None), (query.kind or "subscription").lower(), query)


def _found(thing: Found | None, noun: str, query: Named) -> Found:
    if thing is None:
        raise HTTPException(404, f"no {noun} {quoted(query.qualified)}")
    return thing
