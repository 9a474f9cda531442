"""The scheduler's HTTP API, and the client's transport over it."""

from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from http import HTTPStatus
from itertools import compress
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from subsched.client.clusters import ClusterState, as_reported
from subsched.client.transport import ClientError, Followed, OnProgress, no_progress
from subsched.model.api import (
    API_PREFIX,
    MAX_BODY_BYTES,
    MAX_PAGE_ITEMS,
    EventBatch,
    FleetMap,
    HeldObject,
    Page,
    Problem,
    Receipt,
    Status,
    WhatIfRequest,
)
from subsched.model.config import Config
from subsched.model.decision import Decision, decode_decision
from subsched.model.errors import InvalidInput
from subsched.model.history import HistoryPage, HistoryQuery
from subsched.model.limits import MAX_RECORD_BYTES
from subsched.model.names import DEFAULT_NAMESPACE, qualified_name
from subsched.model.objects import Event
from subsched.model.reports import (
    ClusterReport,
    DrainReport,
    Explanation,
    NodeReport,
    QuotaReport,
    SubscriptionReport,
    WhatIf,
)
from subsched.model.selection import OF_A_CLUSTER, named
from subsched.runtime.settings import is_loopback, read_token

Body = TypeVar("Body")
Query = Mapping[str, str | float | None]

DEFAULT_SERVER = "http://127.0.0.1:8080"
TIMEOUT = httpx.Timeout(75, connect=5)  # longer than the server's own limits, so that its message is the one shown
FEW_LOOKUPS = 50
DECISIONS_PER_LOOKUP = 300  # about as many are streamed in the time of one lookup
DECISIONS_PER_PROGRESS = 1000
MAX_QUERY_BYTES = 32_000


class NotFound(ClientError):
    pass


class StillWorking(ClientError):
    pass


class Unreachable(ClientError):
    pass


class TakesNoEvents(ClientError):
    pass


class ConfigInForce(msgspec.Struct):
    digest: str
    config: dict[str, Any]  # untyped, since the service may be of a later release


ERROR_BY_STATUS: dict[int, type[Exception]] = {
    HTTPStatus.BAD_REQUEST: InvalidInput,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: InvalidInput,
    HTTPStatus.NOT_FOUND: NotFound,
    HTTPStatus.GATEWAY_TIMEOUT: StillWorking,
}


class HttpApi:
    def __init__(self, http: httpx.AsyncClient, fleet: str | None, on_progress: OnProgress = no_progress) -> None:
        self.on_progress = on_progress
        self._http = http
        self._fleet = fleet
        self._address = http.base_url.netloc.decode()

    @classmethod
    @asynccontextmanager
    async def open(
        cls, server: str | None, fleet: str | None, token: str | None = None, on_progress: OnProgress = no_progress
    ) -> AsyncIterator[Self]:
        server = server or DEFAULT_SERVER
        try:
            url = httpx.URL((server if "://" in server else f"http://{server}").rstrip("/") + API_PREFIX)
        except httpx.InvalidURL as error:
            raise InvalidInput(f"server: {error}") from None
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise InvalidInput("server: must be an address such as http://127.0.0.1:8080")
        headers = {"Content-Type": "application/json"}
        if token := read_token(token):
            headers["Authorization"] = f"Bearer {token}"
        use_proxies = not is_loopback(url.host)
        async with httpx.AsyncClient(base_url=url, headers=headers, timeout=TIMEOUT, trust_env=use_proxies) as http:
            yield cls(http, fleet, on_progress)

    async def status(self) -> Status:
        return await self._call(Status, "status", None)

    async def config(self) -> ConfigInForce:
        return await self._call(ConfigInForce, "config", {})

    async def held_object(self, key: str) -> HeldObject:
        try:
            return await self._call(HeldObject, "object", {"key": key})
        except NotFound as error:
            if str(error).startswith("no object"):
                raise
            raise ClientError(f"the scheduler at {self._address} is of a release that shows no objects") from None

    async def holds(self, key: str) -> bool:
        """Whether there is anything to delete: an object, or a placement that has lost its object."""
        kind, _, name = key.partition("/")
        with suppress(NotFound):
            return bool(await self.held_object(key))
        with suppress(NotFound):
            return kind in ("Subscription", "Task") and bool(await self.subscription(kind, name))
        return False

    async def subscriptions(self, **filters: str | None) -> list[SubscriptionReport]:
        return await self._pages(Page[SubscriptionReport], "subscriptions", filters)

    async def subscription_count(self) -> int:
        return (await self._call(Page[msgspec.Raw], "subscriptions", {"limit": 1})).total

    async def subscription(self, kind: str | None, name: str) -> SubscriptionReport:
        return await self._call(SubscriptionReport, f"subscriptions/{_path(name)}", {"kind": kind})

    async def explain(self, kind: str | None, name: str, limit: int) -> Explanation:
        return await self._call(Explanation, f"explain/{_path(name)}", {"kind": kind, "limit": limit})

    async def cluster(self, name: str) -> ClusterReport:
        return await self._call(ClusterReport, f"clusters/{_path(name)}", {})

    async def clusters(self, namespace: str | None) -> list[ClusterReport]:
        return await self._pages(Page[ClusterReport], "clusters", {"namespace": namespace})

    async def cluster_named(self, name: str | None) -> str | None:
        """A bare name is in the default namespace, or else in the only one that has it."""
        if name is None:
            return None
        if "/" in name:
            return qualified_name(name, "cluster")
        return named({known: {} for known in (await self.fleet_map()).names}, name)

    async def fleet_map(self) -> FleetMap:
        return await self._call(FleetMap, "map", {})

    async def ready_clusters(self) -> set[str]:
        clusters = await self.fleet_map()
        return set(compress(clusters.names, clusters.ready))

    async def nodes(self, **filters: str | None) -> list[NodeReport]:
        return await self._pages(Page[NodeReport], "nodes", filters)

    async def quotas(self, namespace: str | None) -> list[QuotaReport]:
        return await self._pages(Page[QuotaReport], "quotas", {"namespace": namespace})

    async def history(self, query: HistoryQuery, limit: int, after: int | None) -> HistoryPage:
        parameters = msgspec.structs.asdict(query) | {"limit": limit, "after": after}
        return await self._call(HistoryPage, "history", parameters)

    async def drains(self, clusters: Sequence[str], limit: int) -> DrainReport:
        """Where the names do not fit in an address, it is of every drain."""
        names = ",".join(clusters)
        fits = len(quote(names, safe="")) <= MAX_QUERY_BYTES and not any("," in name for name in clusters)
        report = await self._call(DrainReport, "drains", {"clusters": names if fits else None, "limit": limit})
        report.not_draining = sorted(set(clusters).difference(report.clusters))
        return report

    async def what_if(self, events: Sequence[Event], drain: Sequence[str], config: Config | None = None) -> WhatIf:
        return await self._call(WhatIf, "what-if", {}, WhatIfRequest(tuple(_sources(events)), tuple(drain), config))

    async def post_events(self, events: Sequence[Event], *, wait: bool = False) -> None:
        receipt = await self._call(Receipt, "events", {"wait": wait}, EventBatch(_sources(events)))
        if receipt.refused:
            first = receipt.refused[0]
            raise InvalidInput(f"the scheduler refused {events[first.index].key}: {first.cause}")

    async def decisions(self, *, current: bool = True) -> AsyncGenerator[Decision | None, None]:
        """The current decisions, and then each later one. None means that there is no more for now."""
        with self._as_client_error():
            async with self._http.stream("GET", "decisions", params=self._query({"current": current})) as response:
                await self._check(response)
                rest = b""
                async for chunk in response.aiter_bytes():  # aiter_lines would also split at U+2028 in a message
                    *lines, rest = (rest + chunk).split(b"\n")
                    for line in lines:
                        yield decode_decision(line) if line else None
        raise ClientError(f"the scheduler at {self._address} ended the stream of decisions")

    async def _pages(self, answer: type[Page[Body]], path: str, query: Query) -> list[Body]:
        items: list[Body] = []
        after = None
        self.on_progress(path, 0, None)
        while True:
            page = await self._call(answer, path, {**query, "limit": MAX_PAGE_ITEMS, "after": after})
            items += page.items
            after = page.next
            self.on_progress(path, len(items), len(items) if after is None else max(page.total, len(items) + 1))
            if after is None:
                return items

    async def _call(self, answer: type[Body], path: str, query: Query | None, body: object = None) -> Body:
        method, content = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        if content and len(content) > MAX_BODY_BYTES:
            raise InvalidInput(f"the request is over the limit of {MAX_BODY_BYTES >> 20} MiB")
        with self._as_client_error():
            response = await self._http.request(method, path, params=self._query(query), content=content)
            await self._check(response)
            return msgspec.json.decode(response.content, type=answer)

    def _query(self, query: Query | None) -> Query:
        """None is for a call that concerns the whole instance, and no one fleet."""
        if query is None:
            return {}
        return {name: value for name, value in {**query, "fleet": self._fleet}.items() if value is not None}

    async def _check(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        try:
            problem = msgspec.json.decode(await response.aread(), type=Problem)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise ClientError(f"{self._address} answered {response.status_code} {response.reason_phrase}") from None
        if response.status_code == HTTPStatus.CONFLICT and response.url.path.endswith("/events"):
            raise TakesNoEvents(problem.error)
        raise ERROR_BY_STATUS.get(response.status_code, ClientError)(problem.error)

    @contextmanager
    def _as_client_error(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unreachable(f"cannot reach a scheduler at {self._address}: {str(error) or 'timed out'}") from error
        except httpx.HTTPError as error:
            raise ClientError(f"lost the scheduler at {self._address}: {str(error) or type(error).__name__}") from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ClientError(f"{self._address} does not answer as a scheduler does: {error}") from error


class HttpTransport:
    """Any service can be read this way, but only an embedded one takes events."""

    def __init__(self, api: HttpApi) -> None:
        self._api = api
        self._has_sent = False

    async def send(self, events: Sequence[Event]) -> None:
        self._has_sent = True
        start = size = 0
        for end, event in enumerate(events, 1):
            size += len(event.source) + 1
            if size > MAX_BODY_BYTES - 2 * MAX_RECORD_BYTES or end == len(events):
                await self._api.post_events(events[start:end])
                start, size = end, 0

    async def settle(self, keys: Collection[str]) -> None:
        while self._has_sent:
            with suppress(StillWorking):
                return await self._api.post_events([], wait=True)
        return None

    async def latest(self, keys: Collection[str]) -> dict[str, Decision]:
        if len(keys) > FEW_LOOKUPS and len(keys) * DECISIONS_PER_LOOKUP > await self._api.subscription_count():
            async with self.follow() as (current, _):
                return {key: current[key] for key in sorted(keys) if key in current}
        decisions = {}
        for done, key in enumerate(sorted(keys)):
            self._api.on_progress("decisions", done, len(keys))
            kind, _, name = key.partition("/")
            with suppress(NotFound):
                if decision := (await self._api.subscription(kind, name)).decision:
                    decisions[key] = decision
        self._api.on_progress("decisions", len(keys), len(keys))
        return decisions

    async def namesakes(self, kind: str, names: Collection[str]) -> Collection[str]:
        keys = {f"{kind}/{DEFAULT_NAMESPACE}/{name}" for name in names}
        clusters = (await self._api.fleet_map()).names if kind in OF_A_CLUSTER else []
        for name in names:
            own = [one for one in clusters if one.partition("/")[2] == name.partition("/")[0]]
            keys.update(f"{kind}/{one.partition('/')[0]}/{name}" for one in own)
            if kind in ("Subscription", "Task"):
                found = await self._api.subscriptions(kind=kind, search=f"/{name}")
                keys.update(f"{kind}/{one.subscription}" for one in found if one.subscription.endswith(f"/{name}"))
        return [key for key in keys if await self._api.holds(key)]

    async def history(self, query: HistoryQuery, limit: int, after: int | None) -> HistoryPage:
        return await self._api.history(query, limit, after)

    async def clusters(self) -> list[ClusterState]:
        return [as_reported(report) for report in await self._api.clusters(None)]

    async def drains(self, clusters: Sequence[str], limit: int) -> DrainReport:
        return await self._api.drains(clusters, limit)

    @asynccontextmanager
    async def follow(self) -> AsyncIterator[Followed]:
        async with aclosing(self._api.decisions()) as stream:
            last: dict[str, Decision] = {}
            while decision := await anext(stream):
                if len(last) % DECISIONS_PER_PROGRESS == 0:
                    self._api.on_progress("decisions", len(last), None)
                last[decision.key] = decision
            self._api.on_progress("decisions", len(last), len(last))
            current = {key: decision for key, decision in last.items() if decision.phase != "Deleted"}
            yield current, (decision async for decision in stream if decision)

    @asynccontextmanager
    async def follow_keys(self, keys: Collection[str]) -> AsyncIterator[Followed]:
        async with aclosing(self._api.decisions(current=False)) as stream:
            while await anext(stream):  # the stream must have begun before the lookups, or a change could fall between
                pass
            yield await self.latest(keys), (decision async for decision in stream if decision)


def _sources(events: Sequence[Event]) -> list[msgspec.Raw]:
    return [msgspec.Raw(event.source) for event in events]


def _path(name: str) -> str:
    # Dots too, or a name such as ".." would be read as a step in the path.
    return quote(name).replace(".", "%2E")
