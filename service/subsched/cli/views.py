"""Where `get` finds its answers: in files, in the service, or in the topics."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from msgspec import Raw

from subsched.cli.errors import Failure
from subsched.cli.output import note
from subsched.cli.progress import progress
from subsched.model.decision import Decision, Phase
from subsched.model.errors import InvalidInput
from subsched.model.objects import Labels, Selector
from subsched.model.reports import ClusterReport, NodeReport, QuotaReport
from subsched.model.selection import named, parse_selector

if TYPE_CHECKING:
    from subsched.client import Client
    from subsched.client.http import HttpApi
    from subsched.engine import Engine

Decided = tuple[list[Decision], set[str] | None]  # with the ready clusters, if they are known


@dataclass(frozen=True)
class Wanted:
    """What is None admits all."""

    keys: Sequence[str] = ()
    namespace: str | None = None
    cluster: str | None = None
    selector: str | None = None
    phase: Phase | None = None

    def has_namespace_of(self, name: str) -> bool:
        return self.namespace in (None, name.partition("/")[0])

    def admits(self, decision: Decision) -> bool:
        """Apart from its clusters and labels."""
        is_named = not self.keys or decision.key in self.keys
        return is_named and self.phase in (None, decision.phase) and self.has_namespace_of(decision.subscription)

    def rules(self) -> Selector:
        return () if self.selector is None else parse_selector(self.selector)


class View(Protocol):
    async def decisions(self, wanted: Wanted) -> Decided: ...
    async def clusters(self, wanted: Wanted) -> list[ClusterReport]: ...
    async def nodes(self, wanted: Wanted) -> list[NodeReport]: ...
    async def quotas(self, wanted: Wanted) -> list[QuotaReport]: ...
    async def held_object(self, key: str) -> Raw: ...


class ServiceView:
    def __init__(self, api: "HttpApi") -> None:
        self._api = api

    async def decisions(self, wanted: Wanted) -> Decided:
        from subsched.client.http import HttpTransport

        api, transport = self._api, HttpTransport(self._api)
        cluster = await api.cluster_named(wanted.cluster)
        if cluster or wanted.selector or (wanted.namespace and not wanted.keys):
            reports = await api.subscriptions(namespace=wanted.namespace, cluster=cluster, selector=wanted.selector)
            found = [report.decision for report in reports if report.decision]
        elif wanted.keys:
            if not (found := list((await transport.latest(wanted.keys)).values())):
                await self._say_why_not(wanted.keys)
        else:
            async with transport.follow() as (current, _):
                found = list(current.values())
        return list(filter(wanted.admits, found)), await api.ready_clusters() if found else None

    async def clusters(self, wanted: Wanted) -> list[ClusterReport]:
        name = await self._api.cluster_named(wanted.cluster)
        found = [await self._api.cluster(name)] if name else await self._api.clusters(wanted.namespace)
        return _selected_clusters(found, wanted)

    async def nodes(self, wanted: Wanted) -> list[NodeReport]:
        cluster = await self._api.cluster_named(wanted.cluster)
        return await self._api.nodes(namespace=wanted.namespace, cluster=cluster, selector=wanted.selector)

    async def quotas(self, wanted: Wanted) -> list[QuotaReport]:
        return await self._api.quotas(wanted.namespace)

    async def held_object(self, key: str) -> Raw:
        held = await self._api.held_object(key)
        if held.refused:
            note(f"warning: a later update of {key} was refused: {held.refused.cause}")
        _warn_of_mistakes(held.object)
        return held.object

    async def _say_why_not(self, keys: Sequence[str]) -> None:
        from subsched.client.http import NotFound

        kind, _, name = keys[0].partition("/")
        try:
            await self._api.subscription(kind if len(keys) == 1 else None, name)
        except NotFound as error:
            cause = str(error).partition("': ")[2]
            raise Failure(f"there is no decision for {name}" + f": {cause}" * bool(cause)) from None


class FilesView:
    """The fleet as `plan` leaves it."""

    def __init__(self, engine: "Engine", decisions: list[Decision]) -> None:
        self._engine, self._decisions = engine, decisions

    async def decisions(self, wanted: Wanted) -> Decided:
        from subsched.explain import listings

        found = _bound_to(self._decisions, wanted.cluster, listings.cluster_names(self._engine))
        if rules := wanted.rules():
            found = [one for one in found if _matches(rules, listings.subscription_labels(self._engine, one.key))]
        return list(filter(wanted.admits, found)), listings.ready_clusters(self._engine)

    async def clusters(self, wanted: Wanted) -> list[ClusterReport]:
        from subsched.explain import listings

        names = [self._cluster(wanted.cluster)] if wanted.cluster else listings.cluster_names(self._engine)
        return _selected_clusters(filter(None, (listings.cluster_report(self._engine, one) for one in names)), wanted)

    async def nodes(self, wanted: Wanted) -> list[NodeReport]:
        from subsched.explain import listings

        nodes = listings.nodes(self._engine, self._cluster(wanted.cluster) if wanted.cluster else "") or []
        rules = wanted.rules()
        names = [(one.cluster, one.name) for one in nodes if _matches(rules, one.labels)]
        reports = (listings.node_report(self._engine, *name) for name in sorted(names))
        return [report for report in reports if report and wanted.has_namespace_of(report.cluster)]

    async def quotas(self, wanted: Wanted) -> list[QuotaReport]:
        from subsched.explain import quotas

        names = sorted(filter(wanted.has_namespace_of, quotas.namespaces(self._engine)))
        return [quotas.quota_report(self._engine, name) for name in names]

    async def held_object(self, key: str) -> Raw:
        from subsched.model.written import unwrapped

        if (source := self._engine.state.store.objects.entries.get(key)) is None:
            raise Failure(f"the files hold no {key}")
        envelope, _ = unwrapped(source)
        return Raw(source) if envelope is None else Raw(envelope["object"])

    def _cluster(self, name: str) -> str:
        from subsched.explain import listings

        return named({known: {} for known in listings.cluster_names(self._engine)}, name)


async def decisions_on_kafka(client: "Client", wanted: Wanted) -> Decided:
    """The topics do not say which labels are in force, so `wanted` has no selector."""
    from subsched.client import ClientError

    found, ready = list(filter(wanted.admits, (await client.decisions(*wanted.keys)).values())), None
    known: list[str] = []
    if found or wanted.cluster:
        try:
            clusters = await client.clusters()
            known, ready = [one.name for one in clusters], {one.name for one in clusters if one.ready}
        except ClientError as error:  # a consumer may have no right to the events topic
            note(f"warning: stranded replicas are not shown: {error}")
    return _bound_to(found, wanted.cluster, known), ready


async def held_objects(view: View, keys: Sequence[str]) -> list[Raw]:
    """One that has gone since it was listed, or that has only a decision, is passed over."""
    from subsched.client.http import NotFound

    found = []
    with progress() as bar:
        for done, key in enumerate(keys):
            bar.show("Reading objects", done, len(keys))
            try:
                found.append(await view.held_object(key))
            except NotFound as error:
                note(f"warning: {error}")
    return found


def _bound_to(decisions: list[Decision], cluster: str | None, known: Iterable[str]) -> list[Decision]:
    if cluster is None:
        return decisions
    names: Mapping[str, Labels] = {name: {} for name in {*known}.union(*(one.binding_clusters for one in decisions))}
    cluster = named(names, cluster)
    return [one for one in decisions if cluster in one.binding_clusters]


def _selected_clusters(clusters: Iterable[ClusterReport], wanted: Wanted) -> list[ClusterReport]:
    rules = wanted.rules()
    return [one for one in clusters if wanted.has_namespace_of(one.name) and _matches(rules, one.labels)]


def _matches(rules: Selector, labels: Labels) -> bool:
    return all(rule.admits(labels) for rule in rules)


def _warn_of_mistakes(written: Raw) -> None:
    """A producer other than `apply` has been told of none."""
    from subsched.model.decode import decode_document
    from subsched.model.mistakes import mistakes_in

    with suppress(InvalidInput):  # the service may be of a later release
        for event in decode_document(bytes(written)):
            note(*(f"warning: {mistake}; it has no effect" for mistake in mistakes_in(event)))
