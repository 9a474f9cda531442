"""What only the service knows, and the topics do not say. These calls of the client need its HTTP API."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from io import BytesIO
from typing import TYPE_CHECKING, Any

import msgspec

from subsched.client.transport import ClientError
from subsched.model.config_text import read_config
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event
from subsched.model.reports import Explanation, NodeReport, QuotaReport, SubscriptionReport, WhatIf
from subsched.model.selection import candidate_keys, parse_selector

if TYPE_CHECKING:
    from subsched.client.http import HttpApi

OpenApi = Callable[[], AbstractAsyncContextManager["HttpApi"]]
Written = Mapping[str, object] | bytes | str


class Questions:
    def __init__(self, open_api: OpenApi | None) -> None:
        self._open_api = open_api

    async def subscriptions(
        self,
        *,
        namespace: str | None = None,
        cluster: str | None = None,
        selector: str | None = None,
        phase: str | None = None,
    ) -> list[SubscriptionReport]:
        """The subscriptions and tasks that match all that is given. `selector` is on their own labels."""
        async with self._api() as api:
            filters = {"namespace": namespace, "selector": _checked(selector), "phase": phase}
            return await api.subscriptions(cluster=await api.cluster_named(cluster), **filters)

    async def nodes(
        self, *, namespace: str | None = None, cluster: str | None = None, selector: str | None = None
    ) -> list[NodeReport]:
        """The nodes that match all that is given, each with its room."""
        async with self._api() as api:
            return await api.nodes(
                namespace=namespace, cluster=await api.cluster_named(cluster), selector=_checked(selector)
            )

    async def quotas(self, namespace: str | None = None) -> list[QuotaReport]:
        """What each namespace uses, is sure of, borrows and waits for."""
        async with self._api() as api:
            return await api.quotas(namespace)

    async def held_object(self, key: str) -> dict[str, Any] | None:
        """The version of an object that is in force, as it was sent. None where the scheduler holds none."""
        from subsched.client.http import NotFound

        async with self._api() as api:
            try:
                return msgspec.json.decode((await api.held_object(key)).object, type=dict[str, Any])
            except NotFound:
                return None

    async def config(self) -> dict[str, Any]:
        """The configuration in force, with every default filled in."""
        async with self._api() as api:
            return (await api.config()).config

    async def explain(self, subscription: str, *, limit: int = 20) -> Explanation:
        """Why a subscription (`namespace/name`, or a key) is where it is, with the verdicts of `limit` clusters."""
        keys = candidate_keys(subscription)
        kind, _, name = keys[0].partition("/")
        async with self._api() as api:
            return await api.explain(kind if len(keys) == 1 else None, name, limit)

    async def what_if(
        self, *objects: Written, drain: Iterable[str] = (), config: Mapping[str, object] | None = None
    ) -> WhatIf:
        """What these objects, a drain, or a restart with another whole configuration would change. It sends nothing."""
        events = [event for item in objects for event in events_of(item)]
        settings = None if config is None else read_config("config", BytesIO(msgspec.json.encode(dict(config))))
        async with self._api() as api:
            return await api.what_if(events, [drain] if isinstance(drain, str) else list(drain), settings)

    def _api(self) -> AbstractAsyncContextManager["HttpApi"]:
        if self._open_api is None:
            raise ClientError("only the service knows this: give `server` to `connect` too")
        return self._open_api()


def events_of(item: Written) -> list[Event]:
    if isinstance(item, str):
        item = item.encode()
    events = decode_record(None, item if isinstance(item, bytes) else msgspec.json.encode(dict(item)))
    if not events:
        raise InvalidInput("kind: the object holds nothing that the scheduler reads")
    return events


def _checked(selector: str | None) -> str | None:
    """The service takes an empty one for none."""
    if selector is not None:
        parse_selector(selector)
    return selector
