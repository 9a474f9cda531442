"""What `ports.CheckpointStore` promises, in process and on Redis alike."""

import random
from contextlib import aclosing

import anyio
import pytest

from subsched.runtime.ports import CheckpointConflict, StoreBusy
from tests.integration.helpers import head, load_all

pytestmark = pytest.mark.anyio


@pytest.fixture
def store(checkpoints, fleet_name):
    return checkpoints.store(fleet_name)


def entries(count, value=b"value"):
    return {f"key-{number}": value for number in range(count)}


async def test_a_fleet_starts_with_nothing_whatever_others_have(checkpoints, store, fleet_name):
    await checkpoints.store(f"{fleet_name}-2").replace(None, head("1"), {"objects": entries(1)})
    assert (await store.version(), await store.head(), await store.sizes()) == (None, None, {})
    with pytest.raises(CheckpointConflict):
        await store.write("1", head("2"), {})
    with pytest.raises(CheckpointConflict):
        await load_all(store, "1", ["objects"])


async def test_any_key_and_value_come_back_in_the_order_of_sections_asked_for(store):
    odd = {"": b"", "ünï/\x00\r\n{x}": bytes(range(256)), "12345678901234567890": b"1e400", "big": b"x" * 5_000_000}
    await store.replace(None, head("1"), {"odd": odd, "many": entries(9000), "none": {}})
    assert (await store.version(), await store.head()) == ("1", head("1"))
    assert await store.sizes() == {"odd": 4, "many": 9000}
    loaded = await load_all(store, "1", ["many", "absent", "none", "odd"])
    assert list(loaded.items()) == [("many", entries(9000)), ("odd", odd)]
    assert max([len(chunk) async for _, chunk in store.load("1", ["many"])]) < 2000


async def test_random_changes_add_up_as_they_do_in_a_dictionary(store):
    chance = random.Random(0)
    expected = {"a": {}, "b": {}}
    await store.replace(None, head("0"), {})
    for step in range(1, 30):
        section = chance.choice("ab")
        keys = chance.sample(range(12_000), chance.choice([0, 1, 20, 9000]))
        changed = {str(key): chance.choice([None, b"%d" % step]) for key in keys}
        await store.write(str(step - 1), head(str(step)), {section: changed})
        expected[section] = {key: value for key, value in (expected[section] | changed).items() if value is not None}
    assert await load_all(store, "29", ["a", "b"]) == expected


async def test_a_write_can_be_repeated(store):
    await store.replace(None, head("1"), {"objects": entries(1)})
    await store.write("1", head("2"), {"objects": {"key-0": None}})
    await store.write("1", head("2"), {"objects": {"key-0": b"not applied"}})
    assert (await store.head(), await store.sizes()) == (head("2"), {})


async def test_a_stale_writer_changes_nothing(store):
    await store.replace(None, head("1"), {"objects": entries(2)})
    await store.write("1", head("2"), {})
    with pytest.raises(CheckpointConflict):
        await store.write("1", head("stale"), {"objects": {"key-0": None}})
    for expected in (None, "1"):
        with pytest.raises(CheckpointConflict):
            await store.replace(expected, head("stale"), {"objects": entries(1, b"stale")})
    assert await load_all(store, "2", ["objects"]) == {"objects": entries(2)}


async def test_of_two_replacements_at_once_one_wins_whole(store):
    await store.replace(None, head("1"), {"old": entries(1), "objects": entries(9000)})
    losers = []

    async def replace(version):
        try:
            await store.replace("1", head(version), {"objects": entries(3000, version.encode())})
        except CheckpointConflict:
            losers.append(version)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(replace, "a")
        tasks.start_soon(replace, "b")
    (winner,) = {"a", "b"} - set(losers)
    assert await load_all(store, winner, ["old", "objects"]) == {"objects": entries(3000, winner.encode())}


async def test_a_load_holds_writes_off_until_it_ends(store):
    await store.replace(None, head("1"), {"objects": entries(3000)})
    async with aclosing(store.load("1", ["objects"])) as loading:
        await anext(loading)
        with pytest.raises(StoreBusy):
            await store.write("1", head("2"), {})
        with pytest.raises(StoreBusy):
            await store.replace("1", head("2"), {})
    await store.write("1", head("2"), {})
    assert await store.version() == "2"
