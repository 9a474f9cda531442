"""Keeping the mirror of one kind: list by pages, watch from there, and list again when the hub cannot resume."""

from http import HTTPStatus

import anyio
from anyio.lowlevel import checkpoint
from msgspec import Raw, Struct

from subsched.hub.api import MIN_RETRY_SECONDS, Api, Failure, Refused, retry_seconds, status_of
from subsched.hub.mirror import Mirror
from subsched.hub.problems import Problems
from subsched.hub.resources import Resource, answer_as, is_installed
from subsched.runtime.bridging import BridgeError, BridgeStatus

PAGE_OBJECTS = 500
OBJECTS_PER_TURN = 50
LOOK_FOR_CRD_SECONDS = 5.0
# The version is too old; or too new, as after a restore of etcd; or the CRD has gone.
MUST_LIST = HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT, HTTPStatus.NOT_FOUND


class _Position(Struct, rename={"version": "resourceVersion", "next_page": "continue"}):
    version: str = ""
    next_page: str = ""


class _Page(Struct):
    metadata: _Position
    items: list[Raw] | None = None


class _Versioned(Struct):
    metadata: _Position


class _Change(Struct):
    type: str
    object: Raw


async def list_into(mirror: Mirror, api: Api, resource: Resource) -> str:
    """Gives the version that the list is of."""
    query, listed = {"limit": str(PAGE_OBJECTS)}, set[str]()
    while True:
        page = answer_as(_Page, api, await api.call(f"list {resource.name}", "GET", resource.path(), query=query))
        for number, item in enumerate(page.items or (), 1):
            listed.add(mirror.put(resource, bytes(item), is_listed=True))
            if not number % OBJECTS_PER_TURN:
                await checkpoint()
        if not page.metadata.next_page:
            mirror.keep_only(resource, listed)
            return page.metadata.version
        query["continue"] = page.metadata.next_page


class Watcher:
    def __init__(self, api: Api, resource: Resource, mirror: Mirror, problems: Problems, status: BridgeStatus) -> None:
        self.listed = anyio.Event()
        self._api, self._resource, self._mirror, self._problems, self._status = api, resource, mirror, problems, status
        self._version = ""
        self._failures = 0

    async def run(self) -> None:
        try:
            while True:
                try:
                    await (self._watch() if self._version else self._list())
                except BridgeError as error:
                    await self._back_off(error)
        finally:
            self._problems.clear(self._resource.name)

    async def _list(self) -> None:
        if self._resource.is_optional and not await is_installed(self._api, self._resource):
            self._mirror.keep_only(self._resource, set())
        else:
            self._version = await list_into(self._mirror, self._api, self._resource)
            self._status.listings += 1
        self.listed.set()
        if not self._version:
            self._problems.clear(self._resource.name)
            await anyio.sleep(LOOK_FOR_CRD_SECONDS)

    async def _watch(self) -> None:
        api, resource = self._api, self._resource
        query = {"watch": "true", "resourceVersion": self._version, "allowWatchBookmarks": "true"}
        async with api.watch(f"watch {resource.name}", resource.path(), query) as lines:
            self._problems.clear(resource.name)
            seen = 0
            async for line in lines:
                self._apply(answer_as(_Change, api, line))
                self._failures, seen = 0, seen + 1
                if not seen % OBJECTS_PER_TURN:
                    await checkpoint()
        self._failures = 0
        await anyio.sleep(MIN_RETRY_SECONDS)

    def _apply(self, change: _Change) -> None:
        body = bytes(change.object)
        if change.type == "ERROR":
            failure = answer_as(Failure, self._api, body)
            raise Refused(f"the hub ended the watch of {self._resource.name}: {failure.message}", failure.code)
        if change.type == "DELETED":
            self._mirror.remove(self._resource, body)
        elif change.type != "BOOKMARK":
            self._mirror.put(self._resource, body)
        self._version = answer_as(_Versioned, self._api, body).metadata.version

    async def _back_off(self, error: BridgeError) -> None:
        self._failures += 1
        if status_of(error) in MUST_LIST:
            self._version = ""
        if self._failures > 1 and status_of(error) != HTTPStatus.GONE:  # one broken connection is no news
            self._problems.report(self._resource.name, error)
        await anyio.sleep(retry_seconds(self._failures, error))
