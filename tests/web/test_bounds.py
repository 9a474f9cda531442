"""What slow, stalled and many clients can hold, on the test's own server."""

import json
import socket
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
import httpx
import pytest

from subsched.model.api import MAX_BODY_BYTES
from subsched.web import app, bodies, connections, decisions, feed, slots, subscriptions
from tests.web.world import cluster, running, subscription, until

pytestmark = pytest.mark.anyio
LARGE = bodies.SMALL_BODY_BYTES + 1
MEBIBYTE = [(f"key-{number}", b"x" * 1024) for number in range(1024)]


class Client:
    """It reads only when told to, and the kernel holds little for it."""

    def __init__(self, stream):
        self.stream = stream

    async def ask(self, path, length=None):
        method = "GET" if length is None else "POST"
        headers = f"host: localhost\r\ncontent-type: application/json\r\ncontent-length: {length or 0}\r\n"
        await self.stream.send(f"{method} {path} HTTP/1.1\r\n{headers}\r\n".encode())
        return self

    async def status(self):
        with anyio.fail_after(60):
            return int((await self.stream.receive(12)).split()[1])

    async def rest(self):
        """Up to the end of the connection."""
        received = b""
        with anyio.fail_after(60):
            try:
                while True:
                    received += await self.stream.receive()
            except (anyio.EndOfStream, anyio.BrokenResourceError):
                return received


@asynccontextmanager
async def with_clients(**options):
    async with running(**options) as world, AsyncExitStack() as stack:

        async def connect():
            url, plain = httpx.URL(world.url), socket.socket()
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)
            plain.connect((url.host, url.port))
            return Client(await stack.enter_async_context(await anyio.abc.SocketStream.from_socket(plain)))

        yield world, connect


async def following(connect, query=""):
    client = await (await connect()).ask(f"/api/v1/decisions{query}")
    assert await client.status() == 200
    return client


def feed_of(world):
    return world.app.decisions.feed_by_fleet["default"]


async def test_stalled_readers_share_one_backlog_and_are_cut_off_while_a_prompt_one_misses_nothing(monkeypatch):
    monkeypatch.setattr(feed, "MAX_BACKLOG_BYTES", 3 << 20)
    async with with_clients() as (world, connect), world.http.stream("GET", "/api/v1/decisions") as prompt:
        lines = (line async for line in prompt.aiter_lines() if line)
        for _ in range(10):
            await following(connect)
        readers = []
        for _ in range(6):
            feed_of(world).add(MEBIBYTE)
            assert feed_of(world).size_bytes < 5 << 20
            assert {await anext(lines) for _ in MEBIBYTE} == {"x" * 1024}
            readers.append(len(feed_of(world).readers))

        assert readers == [11, 11, 11, 11, 1, 1]


async def test_a_stalled_reader_is_dropped_and_an_idle_stream_is_not(monkeypatch):
    monkeypatch.setattr(connections, "CHECK_SECONDS", 0.01)
    async with with_clients() as (world, connect):
        await following(connect)
        feed_of(world).add(MEBIBYTE)
        [stalled] = feed_of(world).readers
        await following(connect)
        monkeypatch.setattr(connections, "STALLED_SECONDS", 0.03)
        monkeypatch.setattr(connections, "IDLE_SECONDS", 0.03)

        await until(lambda: stalled not in feed_of(world).readers)
        silent = await connect()
        await silent.stream.send(b"GET /heal")
        assert await silent.rest() == b""
        assert len(feed_of(world).readers) == 1


async def test_past_the_bound_on_unsent_bytes_the_longest_blocked_is_dropped(monkeypatch):
    monkeypatch.setattr(connections, "MAX_UNSENT_BYTES", 3 << 20)
    async with with_clients() as (world, connect):
        world.fleet._context.announce([("key", b'"' + b"x" * (2 << 20) + b'"')])
        first, second = await connect(), await connect()
        for client in (first, second):
            assert await (await client.ask("/api/v1/decisions/recent")).status() == 200

        assert len(await first.rest()) < 1 << 20
        received = b""
        while not received.endswith(b"]}"):
            received += await second.stream.receive()
        assert len(received) > 2 << 20


async def test_at_the_bounds_on_requests_and_connections_probes_and_scrapes_are_answered(monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 8)
    async with with_clients() as (world, connect):
        streams = [await following(connect) for _ in range(6)]
        idle = [await connect() for _ in range(3)]

        assert await idle[0].rest() == b""
        assert [(await world.http.get(path)).status_code for path in ("/readyz", "/metrics")] == [200, 200]
        refused = await world.http.get("/api/v1/status")
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
        assert len(feed_of(world).readers) == 6

        await streams[0].stream.aclose()
        await until(lambda: len(feed_of(world).readers) == 5)
        assert (await world.http.get("/api/v1/status")).status_code == 200


async def test_large_bodies_take_turns_and_small_ones_pass_them(monkeypatch):
    monkeypatch.setattr(app, "MAX_LARGE_BODIES", 1)
    monkeypatch.setattr(slots, "MAX_WAIT_SECONDS", 0.05)
    large = {"content": b'{"events": []}'.ljust(LARGE), "headers": {"content-type": "application/json"}}
    async with with_clients() as (world, connect):
        holder = await (await connect()).ask("/api/v1/events", MAX_BODY_BYTES)
        await holder.stream.send(b" " * (2 << 20))  # more than the sockets hold, so it has its turn

        with anyio.fail_after(60):
            while (refused := await world.http.post("/api/v1/events", **large)).status_code == 200:
                pass
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "2")
        await world.apply(cluster("a"))

        monkeypatch.setattr(slots, "MAX_WAIT_SECONDS", 60)
        await holder.stream.aclose()
        assert (await world.http.post("/api/v1/events", **large)).status_code == 200


@pytest.mark.parametrize("bound", ["STALLED_SECONDS", "BODY_SECONDS"])
async def test_a_body_that_does_not_come_is_given_up(monkeypatch, bound):
    monkeypatch.setattr(bodies, bound, 0.02)
    async with with_clients() as (_, connect):
        client = await (await connect()).ask("/api/v1/events", 100)

        assert await client.status() == 408
        assert b"the body must come within" in await client.rest()


async def test_what_will_be_refused_is_refused_before_its_body_and_the_connection_goes_on():
    async with with_clients(embedded=False) as (world, connect):
        for path, length, status in [("events", MAX_BODY_BYTES, 409), ("what-if", MAX_BODY_BYTES + 1, 413)]:
            assert await (await (await connect()).ask(f"/api/v1/{path}", length)).status() == status

        assert (await world.http.post("/api/v1/events", content=bytes(MAX_BODY_BYTES))).status_code == 409
        assert (await world.get("status"))["embedded"] is False


async def test_only_a_few_listings_are_made_at_once(world, monkeypatch):
    async def first_keys(*arguments):
        inside.append(None)
        await go_on.wait()
        return await original(*arguments)

    async def ask():
        statuses.append((await world.http.get("/api/v1/subscriptions")).status_code)

    inside, statuses, go_on, original = [], [], anyio.Event(), subscriptions.first_keys
    monkeypatch.setattr(subscriptions, "first_keys", first_keys)
    monkeypatch.setattr(slots, "MAX_WAIT_SECONDS", 0.05)
    async with anyio.create_task_group() as tasks:
        for _ in range(app.MAX_LISTINGS + 2):
            tasks.start_soon(ask)
        await until(lambda: len(statuses) == 2)
        assert len(inside) == app.MAX_LISTINGS
        go_on.set()

    assert statuses == [429] * 2 + [200] * app.MAX_LISTINGS


async def test_only_a_few_readers_catch_up_at_once_and_one_that_has_holds_no_turn(monkeypatch):
    monkeypatch.setattr(decisions, "MAX_CATCHING_UP", 1)
    monkeypatch.setattr(slots, "MAX_WAIT_SECONDS", 0.05)
    async with with_clients() as (world, connect):
        await world.apply(cluster("a"), subscription("shop/web"))
        async with world.http.stream("GET", "/api/v1/decisions?current=true") as caught_up:
            lines = caught_up.aiter_lines()
            assert (json.loads(await anext(lines))["subscription"], await anext(lines)) == ("shop/web", "")

            monkeypatch.setattr(world.fleet.engine, "decisions", dict(MEBIBYTE))
            await following(connect, "?current=true")
            assert (await world.http.get("/api/v1/decisions?current=true")).status_code == 429
            await following(connect)
