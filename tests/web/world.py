"""A real service on in-process adapters, served on loopback, and manifests to send it."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
import httpx

from subsched.runtime.memory import MemoryBroker, MemoryCheckpoints
from subsched.runtime.service import Service
from subsched.web.address import Address
from subsched.web.app import App
from subsched.web.server import serving
from subsched.web.tokens import Tokens
from tests import scenario


def cluster(name, cpu=4, **fields):
    return scenario.cluster(name, cpu, more={"memory": "1Ti"}, **fields)


def subscription(qualified, replicas=1, cpu=1):
    namespace, name = qualified.split("/")
    return scenario.spread(
        [scenario.feed(replicas, cpu, name=name) | {"namespace": namespace}], name, namespace=namespace
    )


async def until(holds):
    with anyio.fail_after(60):
        while not holds():
            await anyio.sleep(0.005)


@dataclass
class World:
    service: Service
    app: App
    url: str
    http: httpx.AsyncClient

    @property
    def fleet(self):
        return next(iter(self.service.fleets.values()))

    async def get(self, path, **parameters):
        return (await self.http.get(f"/api/v1/{path}", params=parameters)).raise_for_status().json()

    async def apply(self, *events, **parameters):
        reply = await self.http.post("/api/v1/events", params={"wait": "true", **parameters}, json={"events": events})
        assert reply.raise_for_status().json()["refused"] == []


@asynccontextmanager
async def running(
    broker=None,
    *,
    fleets=("default",),
    token=None,
    tokens=None,
    embedded=True,
    role="leader",
    instance=None,
    config=None,
):
    listener = Address("127.0.0.1", 0).listen()
    url = Address.of(listener).url
    service = Service(broker or MemoryBroker(), MemoryCheckpoints(), fleets, config, instance=instance or url)
    app = App(service, service.config, instance=instance or url, embedded=embedded)
    headers = {"authorization": f"Bearer {token}"} if token else {}
    tokens = tokens or Tokens({"SUBSCHED_TOKEN": token or ""})
    async with serving(app, listener, tokens), anyio.create_task_group() as tasks:
        tasks.start_soon(service.run)
        await until(
            lambda: all(each.status().role == role and each.status().leader for each in service.fleets.values())
        )
        async with httpx.AsyncClient(base_url=url, headers=headers, timeout=90, trust_env=False) as http:
            yield World(service, app, url, http)
        service.stop()
