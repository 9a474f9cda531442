"""The client itself, the same over either transport."""

import math
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice

import anyio
from msgspec.structs import replace

from subsched.client.beside import ServiceBeside
from subsched.client.clusters import ClusterState, chosen
from subsched.client.drains import POLL_SECONDS, DecidedDrain
from subsched.client.questions import OpenApi, Questions, events_of
from subsched.client.transport import (
    DEFAULT_FLEET,
    ClientError,
    ClusterTransport,
    DrainTransport,
    HistoryTransport,
    KeyedTransport,
    OnProgress,
    Remark,
    Transport,
    log_remark,
    no_progress,
)
from subsched.model.api import MAX_PAGE_ITEMS
from subsched.model.decision import Decision
from subsched.model.decode import delete_event
from subsched.model.encode import cordon_event, rebalance_event, rebalance_of
from subsched.model.errors import InvalidInput
from subsched.model.history import HistoryPage, HistoryQuery
from subsched.model.kinds import canonical_kind
from subsched.model.names import checked_name, qualified_name
from subsched.model.objects import Cordon, Event
from subsched.model.reports import DrainReport

EVENTS_PER_SEND = 5000  # far below what one HTTP request may hold, so that transport cuts by bytes only
SCHEDULED_KINDS = ("Subscription/", "Task/")
LEFTOVERS_LISTED = 100
MAX_POLL_SECONDS = 5.0


@dataclass(frozen=True)
class DecisionStream:
    """`current` holds each subscription's last decision by key. Iterating gives every later one, without end."""

    current: dict[str, Decision]
    _later: AsyncIterator[Decision]

    def __aiter__(self) -> AsyncIterator[Decision]:
        return self._later


class Client(Questions):
    """One fleet's client. Get one from `connect`."""

    def __init__(self, transport: Transport, open_api: OpenApi | None = None) -> None:
        super().__init__(open_api)
        self._transport = transport

    async def apply(self, *objects: Mapping[str, object] | bytes | str) -> list[str]:
        """Send objects or watch events, as mappings or JSON, and return their keys (`Kind/namespace/name`).

        If one is invalid or of an unknown kind, InvalidInput is raised and none is sent.
        """
        events = [event for item in objects for event in events_of(item)]
        await self.send(events)
        return [event.key for event in events]

    async def delete(self, kind: str, name: str) -> str:
        """Delete the object `namespace/name`, if it exists, and return its key."""
        event = delete_event(canonical_kind(kind), name)
        await self.send([event])
        return event.key

    async def namesakes(self, kind: str, *names: str) -> dict[str, list[str]]:
        """For each name without a namespace, the keys of the objects of this kind that have it."""
        if not isinstance(self._transport, KeyedTransport):
            raise ClientError("this transport cannot look for objects")
        keys = sorted(await self._transport.namesakes(canonical_kind(kind), names)) if names else []
        return {name: [key for key in keys if key.split("/", 2)[-1] == name] for name in names}

    async def send(self, events: Iterable[Event]) -> None:
        """Send events that `subsched.model` has decoded already."""
        rest = iter(events)
        while batch := list(islice(rest, EVENTS_PER_SEND)):
            await self._transport.send(batch)

    async def wait(
        self, *keys: str, until: Callable[[Decision], bool] | None = None, timeout_seconds: float = 30
    ) -> dict[str, Decision]:
        """Wait until the scheduler has acted on all that this client sent, and return the last decisions for `keys`.

        A key with no decision is left out: a cluster, say, or a subscription that is deleted or another scheduler's.
        With `until`, go on waiting until it holds for each of the decisions. Raises TimeoutError.
        """
        wanted = _scheduled(keys)
        with anyio.fail_after(timeout_seconds):
            await self._transport.settle(set(keys))
            if until is None or not wanted:
                return await self._transport.latest(wanted)
            async with self.follow(*wanted) as stream:
                decisions = stream.current
                waiting = {key for key, decision in decisions.items() if not until(decision)}
                while waiting:
                    decision = await anext(aiter(stream))
                    if decision.key in decisions:
                        decisions[decision.key] = decision
                        ended = decision.phase == "Deleted" or until(decision)
                        (waiting.discard if ended else waiting.add)(decision.key)
                return {key: decision for key, decision in decisions.items() if decision.phase != "Deleted"}

    async def decisions(self, *keys: str) -> dict[str, Decision]:
        """The last decisions for `keys` as they stand, or for every subscription if none is given."""
        if keys:
            return await self._transport.latest(_scheduled(keys))
        async with self.follow() as stream:
            return stream.current

    async def history(
        self,
        subscription: str | None = None,
        *,
        kind: str | None = None,
        cluster: str | None = None,
        namespace: str | None = None,
        since: float | None = None,
        limit: int = 100,
        after: int | None = None,
    ) -> HistoryPage:
        """The latest changes of placements that match all that is given, newest first, each with its cause.

        `subscription` is `namespace/name` or a key, and `since` is in seconds since the epoch. For older ones, pass the
        page's `next` as `after`. Raises ClientError, with the reason, where the fleet has no history.
        """
        if subscription and subscription.count("/") == 2:
            kind, _, subscription = subscription.partition("/")
        if kind is not None and f"{(kind := canonical_kind(kind))}/" not in SCHEDULED_KINDS:
            raise InvalidInput(f"kind: only a Subscription or a Task has a history, and not a {kind}")
        if limit < 1 or (after or 0) < 0 or not math.isfinite(since or 0):
            raise InvalidInput("limit must be at least 1, after at least 0, and since a finite number")
        query = HistoryQuery(
            subscription=None if subscription is None else qualified_name(subscription, "subscription"),
            kind=kind,
            cluster=None if cluster is None else qualified_name(cluster, "cluster"),
            namespace=None if namespace is None else checked_name(namespace, "namespace"),
            since=since and max(0.0, since),
        )
        if not isinstance(self._transport, HistoryTransport):
            raise ClientError("this transport cannot read the history")
        whole = HistoryPage([], after)
        while True:  # each page ends further back than the one before
            page = await self._transport.history(query, min(limit - len(whole.items), MAX_PAGE_ITEMS), whole.next)
            whole.items += page.items
            whole.next, whole.warning = page.next, whole.warning or page.warning
            if whole.next is None or len(whole.items) >= limit:
                return whole

    async def clusters(self) -> list[ClusterState]:
        """Every cluster, with its labels, readiness and cordon."""
        if not isinstance(self._transport, ClusterTransport):
            raise ClientError("this transport cannot list the clusters")
        return await self._transport.clusters()

    async def find_clusters(self, *names: str, selector: str | None = None) -> list[ClusterState]:
        """By `namespace/name`, a bare name, or labels as in `region=us`. InvalidInput if one matches nothing."""
        if bool(names) == (selector is not None):
            raise InvalidInput("give either the clusters' names, or a selector such as region=us")
        return chosen(await self.clusters(), names, selector)

    async def cordon(
        self, *names: str, selector: str | None = None, reason: str | None = None, stop_drain: bool = False
    ) -> list[ClusterState]:
        """Keep new replicas off the clusters, and return them as they then are. A drain goes on unless stopped."""
        found = await self.find_clusters(*names, selector=selector)
        return await self._cordon(found, reason, drain=False if stop_drain else None)

    async def drain(self, *names: str, selector: str | None = None, reason: str | None = None) -> list[ClusterState]:
        """Cordon the clusters, and have their replicas leave by steps. `wait_drained` follows that."""
        return await self._cordon(await self.find_clusters(*names, selector=selector), reason, drain=True)

    async def uncordon(self, *names: str, selector: str | None = None) -> list[ClusterState]:
        """End the clusters' cordons and drains. One that has the drain taint goes on draining."""
        found = await self.find_clusters(*names, selector=selector)
        await self.send(delete_event("Cordon", cluster.name) for cluster in found)
        return [replace(cluster, cordon=None) for cluster in found]

    async def wait_drained(
        self, *names: str, on_progress: Callable[[DrainReport], None] = lambda _: None, timeout_seconds: float = 3600
    ) -> DrainReport:
        """Wait until all that can leave these clusters has left, and return what has not. Raises TimeoutError."""
        transport = self._transport
        with anyio.fail_after(timeout_seconds):
            await transport.settle(())
            clusters = [cluster.name for cluster in await self.find_clusters(*names)]
            if isinstance(transport, DrainTransport):
                while True:
                    asked_at, report = anyio.current_time(), await transport.drains(clusters, 0)
                    if report.is_at_rest and report.stuck:  # saying why takes the leader's time, so it is asked last
                        report = await transport.drains(clusters, LEFTOVERS_LISTED)
                    if report.is_at_rest:
                        return report
                    on_progress(report)
                    # A large drain takes the leader a while to count, and that must stay a small part of its time.
                    await anyio.sleep(min(MAX_POLL_SECONDS, POLL_SECONDS + 10 * (anyio.current_time() - asked_at)))
            async with self.follow() as stream:
                drain = DecidedDrain(clusters, stream.current.values(), LEFTOVERS_LISTED)
                report = await drain.until_at_rest(aiter(stream), on_progress)
            draining = {cluster.name for cluster in await self.clusters() if cluster.is_draining}
            report.clusters, report.not_draining = sorted(draining & {*clusters}), sorted({*clusters} - draining)
            return report

    async def rebalance(self, *subscriptions: str, namespace: str | None = None) -> str:
        """Ask for one rebalance of some `namespace/name`, of a namespace, or else of all. Returns its key."""
        event = rebalance_event(rebalance_of(subscriptions, namespace))
        await self.send([event])
        return event.key

    async def _cordon(self, found: list[ClusterState], reason: str | None, *, drain: bool | None) -> list[ClusterState]:
        """What is None stays as it is."""
        cordons = []
        for cluster in found:
            old = cluster.cordon or Cordon(cluster.name)
            cordons.append(
                Cordon(old.cluster, old.drain if drain is None else drain, old.reason if reason is None else reason)
            )
        await self.send([cordon_event(cordon) for cordon in cordons])
        return [replace(cluster, cordon=cordon) for cluster, cordon in zip(found, cordons, strict=True)]

    @asynccontextmanager
    async def follow(self, *keys: str) -> AsyncIterator[DecisionStream]:
        """Follow the decisions for `keys`, or all if none is given. Those of one subscription come in order."""
        transport, wanted = self._transport, _scheduled(keys)
        opening = (
            transport.follow_keys(wanted) if keys and isinstance(transport, KeyedTransport) else transport.follow()
        )
        async with opening as (current, later):
            if keys:
                current = {key: decision for key, decision in current.items() if key in wanted}
                later = _news(later, wanted, dict(current))
            yield DecisionStream(current, later)


@asynccontextmanager
async def connect(
    *,
    kafka: str | None = None,
    server: str | None = None,
    fleet: str | None = None,
    token: str | None = None,
    on_remark: Remark = log_remark,
    on_progress: OnProgress = no_progress,
) -> AsyncIterator[Client]:
    """Connect to the brokers in `kafka` if it is given, and else to the HTTP API at `server` (default: local).

    Kafka's TLS, SASL and topic names are read from the SUBSCHED_* variables, and so is a `token` that is not given.
    `on_remark` hears of topics that were created, and of what was passed over, and `on_progress` of each long read.
    A `server` beside Kafka answers what only the service knows, and spares reading far back for a decision.
    """
    if kafka:
        from subsched.client.kafka import KafkaTransport

        async with KafkaTransport.open(kafka, fleet or DEFAULT_FLEET, on_remark) as kafka_transport:
            service = ServiceBeside(server, fleet or DEFAULT_FLEET, token, on_progress) if server else None
            kafka_transport.service, kafka_transport.on_progress = service, on_progress
            yield Client(kafka_transport, service.open if service else None)
    else:
        from subsched.client.http import HttpApi, HttpTransport

        async with HttpApi.open(server, fleet, token, on_progress) as api:
            yield Client(HttpTransport(api), lambda: nullcontext(api))


def _scheduled(keys: Iterable[str]) -> set[str]:
    return {key for key in keys if key.startswith(SCHEDULED_KINDS)}


async def _news(later: AsyncIterator[Decision], keys: set[str], given: dict[str, Decision]) -> AsyncIterator[Decision]:
    """A lookup may be ahead of the stream that was opened before it. What it has given already is passed over."""
    async for new in later:
        old = given.get(new.key)
        is_given = old and new.uid == old.uid and new.revision <= old.revision and new.time <= old.time
        if new.key in keys and not is_given:
            given.pop(new.key, None)
            yield new
