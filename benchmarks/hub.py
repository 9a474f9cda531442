"""How quickly statuses are written to a real API server, beside a loop that writes them and works nothing out."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack

import aiohttp
import msgspec

from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.workloads.hub import NAMESPACE, hub_fleet
from chaos.waiting import Failure
from infra.hub import API_VERSIONS, MERGE_PATCH, Hub, HubInstance, Object, path_of
from infra.kubernetes import KubernetesServer
from subsched.hub.writer import PATCHES_AT_ONCE

CLUSTERS, SUBSCRIPTIONS = 100, 2000
MIN_RATIO = 0.8
IDLE_SECONDS = 30
PATIENCE_SECONDS = 300
PATH = path_of("Subscription", NAMESPACE)


class Race:
    """Times how long all subscriptions take to get a status. Each turn starts with none on the hub."""

    def __init__(self, hub: Hub, subscriptions: Sequence[Object]) -> None:
        self.statuses: dict[str, Object] = {}  # as last seen
        self._hub, self._subscriptions = hub, subscriptions
        self._unbound: asyncio.Queue[str]
        self._session: aiohttp.ClientSession

    def create(self, objects: Sequence[Object]) -> None:
        asyncio.run(self._with_session(lambda: self._create(objects)))

    def clear(self) -> None:
        self._hub.call("DELETE", PATH)

    def seconds(self, *, is_backlog: bool, start: Callable[[], object] | None = None) -> float:
        """A backlog is there before `start` is called, and otherwise arrives after. Without one, the bare loop runs."""
        if is_backlog:
            self.create(self._subscriptions)
        listed = self._hub.call("GET", f"{PATH}?limit=1")["metadata"]["resourceVersion"]
        if start:
            start()
        started = time.perf_counter()
        asyncio.run(self._with_session(lambda: self._turn(listed, is_backlog, is_bare=start is None)))
        return time.perf_counter() - started

    async def _turn(self, version: str, is_backlog: bool, is_bare: bool) -> None:
        self._unbound = asyncio.Queue(len(self._subscriptions))
        async with asyncio.TaskGroup() as tasks:
            patchers = [tasks.create_task(self._patch_each()) for _ in range(PATCHES_AT_ONCE * is_bare)]
            if is_backlog:
                for one in self._subscriptions:
                    self._unbound.put_nowait(one["metadata"]["name"])
            else:
                tasks.create_task(self._create(self._subscriptions))
            await self._await_statuses(version)
            for patcher in patchers:
                patcher.cancel()

    async def _await_statuses(self, version: str) -> None:
        waiting = {one["metadata"]["name"] for one in self._subscriptions}
        query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": str(PATIENCE_SECONDS)}
        async with self._session.get(PATH, params=query) as response:
            async for line in response.content:
                change = msgspec.json.decode(line)
                name, status = change["object"]["metadata"].get("name"), change["object"].get("status")
                if change["type"] == "ADDED":
                    self._unbound.put_nowait(name)
                elif change["type"] == "MODIFIED" and status and status.get("bindingClusters"):
                    self.statuses[name] = status
                    waiting.discard(name)
                    if not waiting:
                        return
        raise Failure(f"{len(waiting):,} subscriptions got no status")

    async def _patch_each(self) -> None:
        while True:
            name = await self._unbound.get()
            await self._call("PATCH", f"{PATH}/{name}/status", {"status": self.statuses[name]})

    async def _create(self, objects: Sequence[Object]) -> None:
        rest = iter(objects)

        async def create_each() -> None:
            for one in rest:
                path = path_of(one["kind"], one["metadata"]["namespace"])
                await self._call("POST", path, one | {"apiVersion": API_VERSIONS[one["kind"]]})

        await asyncio.gather(*(create_each() for _ in range(PATCHES_AT_ONCE)))

    async def _call(self, method: str, path: str, body: Object) -> None:
        headers = MERGE_PATCH if method == "PATCH" else {"Content-Type": "application/json"}
        async with self._session.request(method, path, data=msgspec.json.encode(body), headers=headers) as response:
            if not response.ok:
                raise Failure(f"{method} {path}: {await response.text()}")
            await response.read()

    async def _with_session(self, work: Callable[[], Awaitable[None]]) -> None:
        server = self._hub.server
        connector, headers = aiohttp.TCPConnector(ssl=server.tls), {"Authorization": f"Bearer {server.token}"}
        async with aiohttp.ClientSession(server.url, connector=connector, headers=headers) as self._session:
            await work()


def hub(lab: Lab) -> Iterator[Figure]:
    """2,000 subscriptions on 100 clusters get their statuses on a real API server"""
    with KubernetesServer(lab.folder / "kubernetes") as server:
        yield from on_server(lab, server)


def on_server(lab: Lab, server: KubernetesServer) -> Iterator[Figure]:
    fleet = hub_fleet(max(2, lab.scaled(CLUSTERS)), lab.scaled(SUBSCRIPTIONS))
    with ExitStack() as stack:
        real = Hub(server)
        real.install()
        real.create(*fleet.namespaces, *fleet.clusters)
        race = Race(real, fleet.subscriptions)
        race.create(fleet.manifests + fleet.inventories)
        kubeconfig = real.server.kubeconfig(lab.folder / "kubeconfig", {"token": real.token()})
        instance = HubInstance(lab.folder / "bridge", kubeconfig)
        stack.callback(instance.kill)
        for is_backlog, name in (False, "from creation to status"), (True, "statuses for a backlog"):
            ours, bare = [], []
            for _ in range(lab.rounds):
                race.clear()
                ours.append(race.seconds(is_backlog=is_backlog, start=lambda: start(instance, is_backlog)))  # noqa: B023
                instance.stop()
                race.clear()
                bare.append(race.seconds(is_backlog=is_backlog))
            rates = [len(fleet.subscriptions) / statistics.median(seconds) for seconds in (ours, bare)]
            ratio = statistics.median(floor / own for own, floor in zip(ours, bare, strict=True))
            detail = f"{rates[0]:,.0f} a second; the bare loop: {rates[1]:,.0f}"
            yield Figure(f"hub: {name}", ratio, "x a bare loop", "at least", MIN_RATIO, detail)
        start(instance, is_backlog=False)
        time.sleep(idle := lab.scaled(IDLE_SECONDS))
        patches = instance.metric("hub_patches_total") + instance.metric("hub_conflicts_total")
        yield Figure("hub: a start, and then idle", patches, "patches", "at most", 0, f"in {idle} s, with all placed")


def start(instance: HubInstance, is_backlog: bool) -> None:
    """Listing the hub is part of the time that a backlog takes."""
    instance.start()
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_backlog and "hub: serving" not in instance.get("/readyz").text:
        if time.monotonic() > deadline:
            raise Failure(f"the bridge does not serve: see {instance.log}")
        time.sleep(0.1)
