"""The operations that list and explain subscriptions."""

from collections.abc import Callable
from typing import get_args

import anyio.lowlevel
import msgspec
from starlette.exceptions import HTTPException

from subsched.engine import Engine
from subsched.explain import listings
from subsched.explain.reasons import present_reason
from subsched.explain.verdicts import explain
from subsched.model.api import Page
from subsched.model.names import qualified_name, quoted
from subsched.model.reports import Explanation, SubscriptionReport
from subsched.runtime.fleet_runner import FleetRunner
from subsched.runtime.service import Service
from subsched.web.fleets import fleet_named, found, leading_engine, warm_engine
from subsched.web.paging import OBJECTS_PER_TURN, first_keys, reported
from subsched.web.queries import Explaining, Kind, NamedSubscription, SubscriptionListing

MAX_DRY_RUNS = 100  # for one page


class Subscriptions:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def list_subscriptions(self, query: SubscriptionListing) -> Page[msgspec.Raw]:
        """List subscriptions and tasks."""
        fleet = fleet_named(self._service, query.fleet)
        engine = leading_engine(fleet) if query.queue or query.moving or query.why else warm_engine(fleet)

        def report(key: str) -> SubscriptionReport | None:
            if (one := listings.subscription_report(engine, key)) and query.why:
                one.why = present_reason(engine, key)
            return one

        matching, limit = _matching(engine, query), min(query.limit, MAX_DRY_RUNS) if query.why else query.limit
        page = await first_keys(await _candidates(engine, query), matching, query.after, limit)
        return await reported(page, report, 1 if query.why else OBJECTS_PER_TURN)

    async def get_subscription(self, query: NamedSubscription) -> SubscriptionReport:
        """Show one subscription with its last decision."""
        fleet = fleet_named(self._service, query.fleet)
        return _subscription(fleet, warm_engine(fleet), query)

    async def explain_subscription(self, query: Explaining) -> Explanation:
        """Say why a subscription is where it is, and what would place it."""
        fleet = fleet_named(self._service, query.fleet)
        engine = leading_engine(fleet)
        key = f"{_subscription(fleet, engine, query).kind}/{query.qualified}"
        explanation = found(explain(engine, key, limit=query.skip + query.limit), "subscription", query.qualified)
        del explanation.clusters[: query.skip]
        explanation.refused = list(filter(None, map(fleet.refusals.get, listings.source_keys(engine, key))))
        return explanation


async def _candidates(engine: Engine, query: SubscriptionListing) -> list[str]:
    """By the filters that the engine has a set for."""
    sets = []
    if query.cluster:
        cluster = qualified_name(query.cluster, "cluster")
        sets.append(found(listings.keys_on(engine, cluster), "cluster", cluster))
    if query.stranded:
        sets.append(listings.stranded_keys(engine))
    if query.moving:
        sets.append(listings.moving_keys(engine))
    if query.queue:
        sets.append(list(engine.queue.keys(query.queue)))
    keys = sets.pop() if sets else listings.subscription_keys(engine)
    for other in sets:
        await anyio.lowlevel.checkpoint()
        keys = list(set(keys).intersection(other))
    return keys


def _matching(engine: Engine, query: SubscriptionListing) -> Callable[[list[str]], list[str]]:
    admits_labels = query.label_rule()

    def matching(keys: list[str]) -> list[str]:
        if query.kind:
            keys = [key for key in keys if key.startswith(query.kind)]
        if query.search or query.namespace:
            names = set(query.named([key.partition("/")[2] for key in keys]))
            keys = [key for key in keys if key.partition("/")[2] in names] if names else []
        if query.phase:
            keys = [key for key in keys if listings.phase_of(engine, key) == query.phase]
        if query.waiting:
            keys = [key for key in keys if listings.phase_of(engine, key) in ("Partial", "Unschedulable")]
        if query.selector:
            keys = [key for key in keys if admits_labels(listings.subscription_labels(engine, key))]
        return keys

    return matching


def _subscription(fleet: FleetRunner, engine: Engine, query: NamedSubscription) -> SubscriptionReport:
    keys = [f"{kind}/{query.qualified}" for kind in ([query.kind] if query.kind else get_args(Kind))]
    for key in keys:
        if report := listings.subscription_report(engine, key):
            return report
    cause = f"no {(query.kind or 'subscription').lower()} {quoted(query.qualified)}"
    for key in keys:
        if (profile := engine.state.missing_profile(key)) is not None:
            cause += f": its schedulerName is {quoted(profile)}, and the configuration has no such profile"
        if refused := fleet.refusals.get(key):
            cause += f": its latest update was refused: {refused.cause}"
    raise HTTPException(404, cause)
