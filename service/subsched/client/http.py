"""The scheduler's HTTP API, and the client's transport over it."""

from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from http import HTTPStatus
from typing import Self, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from subsched.client.clusters import ClusterState, as_reported
from subsched.client.transport import ClientError
from subsched.model.api import (
    API_PREFIX,
    MAX_BODY_BYTES,
    MAX_PAGE_ITEMS,
    ClusterPage,
    EventBatch,
    Problem,
    Receipt,
    WhatIfRequest,
)
from subsched.model.decision import Decision, decode_decision
from subsched.model.errors import InvalidInput
from subsched.model.history import HistoryPage, HistoryQuery
from subsched.model.limits import MAX_RECORD_BYTES
from subsched.model.objects import Event
from subsched.model.reports import ClusterReport, DrainReport, Explanation, SubscriptionReport, WhatIf
from subsched.runtime.settings import is_loopback, read_token

Body = TypeVar("Body")
Query = Mapping[str, str | float | None]

DEFAULT_SERVER = "http://127.0.0.1:8080"
TIMEOUT = httpx.Timeout(75, connect=5)  # longer than the server's own limits, so that its message is the one shown
MAX_SINGLE_LOOKUPS = 50  # past this, reading every decision is the quicker way
MAX_QUERY_BYTES = 32_000


class NotFound(ClientError):
    pass


class StillWorking(ClientError):
    pass


ERROR_BY_STATUS: dict[int, type[Exception]] = {
    HTTPStatus.BAD_REQUEST: InvalidInput,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: InvalidInput,
    HTTPStatus.NOT_FOUND: NotFound,
    HTTPStatus.GATEWAY_TIMEOUT: StillWorking,
}


class HttpApi:
    def __init__(self, http: httpx.AsyncClient, fleet: str | None) -> None:
        self._http = http
        self._fleet = fleet
        self._address = http.base_url.netloc.decode()

    @classmethod
    @asynccontextmanager
    async def open(cls, server: str | None, fleet: str | None, token: str | None = None) -> AsyncIterator[Self]:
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
            yield cls(http, fleet)

    async def subscription(self, kind: str, name: str) -> SubscriptionReport:
        return await self._call(SubscriptionReport, f"subscriptions/{_path(name)}", {"kind": kind})

    async def explain(self, kind: str | None, name: str, limit: int) -> Explanation:
        return await self._call(Explanation, f"explain/{_path(name)}", {"kind": kind, "limit": limit})

    async def cluster(self, name: str) -> ClusterReport:
        return await self._call(ClusterReport, f"clusters/{_path(name)}", {})

    async def clusters(self, namespace: str | None) -> list[ClusterReport]:
        clusters: list[ClusterReport] = []
        after = None
        while True:
            query: Query = {"namespace": namespace, "limit": MAX_PAGE_ITEMS, "after": after}
            page = await self._call(ClusterPage, "clusters", query)
            clusters += page.items
            if (after := page.next) is None:
                return clusters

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

    async def what_if(self, events: Sequence[Event], drain: Sequence[str]) -> WhatIf:
        return await self._call(WhatIf, "what-if", {}, WhatIfRequest(tuple(_sources(events)), tuple(drain)))

    async def post_events(self, events: Sequence[Event], *, wait: bool = False) -> None:
        receipt = await self._call(Receipt, "events", {"wait": wait}, EventBatch(_sources(events)))
        if receipt.refused:
            first = receipt.refused[0]
            raise InvalidInput(f"the scheduler refused {events[first.index].key}: {first.cause}")

    async def decisions(self) -> AsyncGenerator[Decision | None, None]:
        """The current decisions, and then each later one. None means that there is no more for now."""
        with self._as_client_error():
            async with self._http.stream("GET", "decisions", params=self._query({"current": True})) as response:
                await self._check(response)
                rest = b""
                async for chunk in response.aiter_bytes():  # aiter_lines would also split at U+2028 in a message
                    *lines, rest = (rest + chunk).split(b"\n")
                    for line in lines:
                        yield decode_decision(line) if line else None
        raise ClientError(f"the scheduler at {self._address} ended the stream of decisions")

    async def _call(self, answer: type[Body], path: str, query: Query, body: object = None) -> Body:
        method, content = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        if content and len(content) > MAX_BODY_BYTES:
            raise InvalidInput(f"the request is over the limit of {MAX_BODY_BYTES >> 20} MiB")
        with self._as_client_error():
            response = await self._http.request(method, path, params=self._query(query), content=content)
            await self._check(response)
            return msgspec.json.decode(response.content, type=answer)

    def _query(self, query: Query) -> Query:
        return {name: value for name, value in {**query, "fleet": self._fleet}.items() if value is not None}

    async def _check(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        try:
            problem = msgspec.json.decode(await response.aread(), type=Problem)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise ClientError(f"{self._address} answered {response.status_code} {response.reason_phrase}") from None
        raise ERROR_BY_STATUS.get(response.status_code, ClientError)(problem.error)

    @contextmanager
    def _as_client_error(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise ClientError(f"cannot reach a scheduler at {self._address}: {str(error) or 'timed out'}") from error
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
        if len(keys) > MAX_SINGLE_LOOKUPS:
            async with self.follow() as (current, _):
                return {key: decision for key, decision in current.items() if key in keys}
        decisions = {}
        for key in sorted(keys):
            kind, _, name = key.partition("/")
            with suppress(NotFound):
                if decision := (await self._api.subscription(kind, name)).decision:
                    decisions[key] = decision
        return decisions

    async def history(self, query: HistoryQuery, limit: int, after: int | None) -> HistoryPage:
        return await self._api.history(query, limit, after)

    async def clusters(self) -> list[ClusterState]:
        return [as_reported(report) for report in await self._api.clusters(None)]

    async def drains(self, clusters: Sequence[str], limit: int) -> DrainReport:
        return await self._api.drains(clusters, limit)

    @asynccontextmanager
    async def follow(self) -> AsyncIterator[tuple[dict[str, Decision], AsyncIterator[Decision]]]:
        async with aclosing(self._api.decisions()) as stream:
            last = {}
            while decision := await anext(stream):
                last[decision.key] = decision
            current = {key: decision for key, decision in last.items() if decision.phase != "Deleted"}
            yield current, (decision async for decision in stream if decision)


def _sources(events: Sequence[Event]) -> list[msgspec.Raw]:
    return [msgspec.Raw(event.source) for event in events]


def _path(name: str) -> str:
    # Dots too, or a name such as ".." would be read as a step in the path.
    return quote(name).replace(".", "%2E")
