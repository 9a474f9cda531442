"""The checkpoint on a real Redis that loses keys, fills up, freezes or fails over."""

import signal
from contextlib import aclosing

import pytest
from redis import Redis

from infra import RedisSentinel, RedisServer
from subsched.runtime.ports import CheckpointConflict, CheckpointDamaged, StoreBusy, StoreError
from subsched.runtime.redis import store as store_module
from tests.integration.helpers import eventually, head, load_all, redis_at

pytestmark = pytest.mark.anyio

OBJECTS = {f"key-{number}": b"x" * 100 for number in range(3000)}


@pytest.fixture
def server(running, tmp_path):
    with running(RedisServer(tmp_path / "redis")) as server:
        yield server


@pytest.fixture
def redis(server):
    with Redis.from_url(server.url, decode_responses=True) as client:
        yield client


@pytest.fixture
async def store(server):
    async with redis_at(server.url) as checkpoints:
        store = checkpoints.store("east")
        await store.replace(None, head("1"), {"objects": OBJECTS, "notes": {"a": b"1"}})
        yield store


async def succeeds(call):
    await call
    return True


async def test_the_stored_layout_is_frozen(store, redis):
    assert {key: redis.ttl(key) for key in redis.scan_iter()} == {
        "subsched:{east}:meta": -1,
        "subsched:{east}:section:objects": -1,
        "subsched:{east}:section:notes": -1,
    }
    assert redis.hgetall("subsched:{east}:section:notes") == {"a": "1"}
    assert redis.hgetall("subsched:{east}:meta") == {
        "version": "1",
        "head": '{"format":1,"version":"1","log":"log","events":{"0":9007199254740993},'
        '"decisions":{"0":3,"1":4},"time":1798198575.25}',
        "size:objects": "3000",
        "size:notes": "1",
    }


async def test_a_write_sends_only_what_changed(store, redis):
    before = redis.info("stats")["total_net_input_bytes"]
    await store.write("1", head("2"), {"objects": {"key-1": b"new", "key-2": None}})
    assert redis.info("stats")["total_net_input_bytes"] - before < 5000
    assert await store.sizes() == {"objects": 2999, "notes": 1}


@pytest.mark.parametrize(
    "damage",
    [
        ("DEL", "subsched:{east}:section:notes"),
        ("HDEL", "subsched:{east}:section:objects", "key-7"),
        ("SET", "subsched:{east}:section:objects", "another type"),
        ("HDEL", "subsched:{east}:meta", "head"),
    ],
    ids=" ".join,
)
async def test_partial_loss_is_noticed_and_a_replacement_heals_it(store, redis, damage):
    redis.execute_command(*damage)
    for call in (store.head(), load_all(store, "1", ["objects"]), store.write("1", head("2"), {"notes": {"a": b"2"}})):
        with pytest.raises(CheckpointDamaged):
            await call
    await store.replace(await store.version(), head("3"), {"objects": OBJECTS})
    assert await load_all(store, "3", ["objects", "notes"]) == {"objects": OBJECTS}


async def test_an_unreadable_head_is_damage(store, redis):
    redis.hset("subsched:{east}:meta", "head", b"\xff{")
    with pytest.raises(CheckpointDamaged, match="head cannot be read"):
        await store.head()


async def test_sections_that_outlive_their_head_do_not_come_back(store, redis):
    redis.delete("subsched:{east}:meta")
    assert await store.head() is None
    await store.replace(None, head("2"), {})
    await store.write("2", head("3"), {"objects": {"new": b"1"}})
    assert await load_all(store, "3", ["objects", "notes"]) == {"objects": {"new": b"1"}}


async def test_a_stalled_load_loses_its_hold_and_then_fails(store, monkeypatch):
    monkeypatch.setattr(store_module, "HOLD_MS", 100)
    async with aclosing(store.load("1", ["objects"])) as loading:
        await anext(loading)
        await eventually(lambda: succeeds(store.write("1", head("2"), {})), StoreBusy)
        with pytest.raises(CheckpointConflict):
            await anext(loading)


async def test_a_full_redis_refuses_writes_whole_and_can_still_be_loaded(store, redis):
    redis.config_set("maxmemory", redis.info("memory")["used_memory"] + 1_000_000)
    with pytest.raises(StoreError, match="it is full"):
        await store.replace("1", head("2"), {"objects": {str(number): bytes(200) for number in range(50_000)}})
    assert redis.keys("*staged*") == []
    redis.config_set("maxmemory", 1)
    with pytest.raises(StoreError, match="it is full"):
        await store.write("1", head("2"), {"objects": {"key-0": None, "key-1": b"new"}})
    assert await load_all(store, "1", ["objects"]) == {"objects": OBJECTS}
    redis.config_set("maxmemory", 0)
    await store.write("1", head("2"), {})


async def test_a_replacement_that_was_partly_evicted_is_not_swapped_in(store, redis):
    class EvictingEntries(dict):
        def items(self):
            (staged,) = redis.keys("*staged*")
            assert redis.ttl(staged) > 0
            redis.delete(staged)
            return super().items()

    with pytest.raises(StoreError, match="evicted"):
        await store.replace("1", head("2"), {"objects": OBJECTS, "notes": EvictingEntries(a=b"2")})
    assert await store.head() == head("1")


async def test_a_frozen_redis_times_out_and_the_write_can_be_repeated(store, server, monkeypatch):
    server.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="no answer in time"):
        patch.setattr(store_module, "CALL_SECONDS", 0.2)
        await store.write("1", head("2"), {"notes": {"b": b"2"}})
    server.send_signal(signal.SIGCONT)
    await store.write("1", head("2"), {"notes": {"b": b"2"}})
    assert await load_all(store, "2", ["notes"]) == {"notes": {"a": b"1", "b": b"2"}}


async def test_the_store_reconnects_after_a_crash(store, server):
    server.kill()
    with pytest.raises(StoreError, match=f"Redis at {server.url}: "):
        await store.head()
    server.start()
    assert await store.head() is None


async def test_sentinel_failover(running, server, redis, tmp_path):
    replica = RedisServer(tmp_path / "replica", [f"replicaof 127.0.0.1 {server.port}"])
    sentinel = RedisSentinel(tmp_path / "sentinel", server, "main", ["requirepass watchword"])
    url = f"redis+sentinel://127.0.0.1:{sentinel.port}/main/2"
    with running(replica):
        await eventually(lambda: redis.info("replication").get("slave0", {}).get("state") == "online")
        with running(sentinel):
            async with redis_at(url) as checkpoints:
                with pytest.raises(StoreError, match="password for Sentinel"):
                    await checkpoints.store("east").head()
            async with redis_at(url, SUBSCHED_REDIS_SENTINEL_PASSWORD="watchword") as checkpoints:
                store = checkpoints.store("east")
                await store.replace(None, head("1"), {"objects": OBJECTS})
                async with redis_at(f"{replica.url}/2") as copy:
                    await eventually(copy.store("east").version)
                await eventually(lambda: "+slave" in sentinel.log.read_text())
                server.kill()
                await eventually(lambda: succeeds(store.write("1", head("2"), {"notes": {"a": b"1"}})), StoreError)
                assert await load_all(store, "2", ["objects", "notes"]) == {"objects": OBJECTS, "notes": {"a": b"1"}}
