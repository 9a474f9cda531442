"""What an entry says, that lookups find just what a full reading would, and the service's part."""

from itertools import zip_longest
from random import Random

import pytest

from subsched.model.decision import Cause
from subsched.model.history import INDEX_KEY, ClusterChange, HistoryQuery, decode_entry, decode_index
from subsched.runtime.history import index, lookup
from subsched.runtime.history.entries import entry_of
from subsched.runtime.history.index import HistoryWriter
from subsched.runtime.history.lookup import look_up
from subsched.runtime.memory import MemoryBroker
from subsched.runtime.memory import log as memory_log
from subsched.runtime.ports import MIN_HISTORY_RECORD_BYTES, HistoryTail, LogError, Message, Topic
from tests.history import Counting, decision, lead, numbered, revisions
from tests.model.test_formats import sample
from tests.runtime.records import cluster, deletion, subscription
from tests.runtime.topics import send, stored
from tests.runtime.virtual_time import clock
from tests.runtime.world import SESSION_SECONDS, World


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        (None, {"a": 2, "b": 0}, [("a", None, 2, 2, 0), ("b", None, 0, 0, 0)]),
        ({"a": 2, "b": 1}, {"a": 2, "b": 3}, [("b", 1, 3, 2, 0)]),
        ({"b": 2, "c": 0}, {"a": 1, "b": 0}, [("a", None, 1, 1, 0), ("b", 2, 0, 0, 2), ("c", 0, None, 0, 0)]),
        ({"a": (2, 1)}, {"a": (1, 2)}, [("a", 3, 3, 1, 1)]),
        ({"a": (2, 1)}, {"a": 2}, [("a", 3, 2, 0, 1)]),
        ({"a": ()}, {"b": ()}, [("a", 0, None, 0, 0), ("b", None, 0, 0, 0)]),
        ({"a": 2}, {}, [("a", 2, None, 0, 2)]),
    ],
)
def test_what_went_where(old, new, changes):
    entry = entry_of(old and decision("shop/web", old), decision("shop/web", new))
    assert entry.clusters == [ClusterChange(*change) for change in changes]


def test_replicas_that_change_nodes_are_lost_and_gained():
    old, new = (decision("shop/web", {"a": 3}, nodes={"feed-0": [on]}) for on in ({"x": 2, "y": 1}, {"y": 1, "z": 2}))
    assert entry_of(old, new).clusters == [ClusterChange("a", 3, 3, 2, 2)]


def test_no_record_is_too_large_whatever_the_names():
    history = HistoryWriter(HistoryTail(0, MIN_HISTORY_RECORD_BYTES))
    long = "\x01" * 50_000
    history.add([(None, decision(long, {long: 1, f"{long}x": 1}, kind=long, cause=Cause("Drain", long, long, long)))])
    history.add((None, decision("a/b", {f"{step}/{n}": 0 for n in range(9000)})) for step in range(8))
    assert max(len(message.key) + len(message.value) for message in history.take()) <= MIN_HISTORY_RECORD_BYTES


def test_the_index_of_format_1_still_finds_its_names():
    [block] = decode_index(sample("history-v1")[-1]).blocks
    wanted = index.digests(HistoryQuery(subscription="shop/web", namespace="ml", cluster="fleet/b"))
    assert [digest in block.names for digest in wanted] == [True] * 3


@pytest.mark.parametrize("seed", range(30))
async def test_pages_hold_just_what_a_full_reading_finds(seed, monkeypatch):
    """With small blocks, short pages, changes of leader, others' records, and retention."""
    random, log, number = Random(seed), MemoryBroker().log("default"), 0
    monkeypatch.setattr(index, "BLOCK_OFFSETS", random.choice((1, 4, 16)))
    monkeypatch.setattr(lookup, "BLOCK_OFFSETS", index.BLOCK_OFFSETS)
    monkeypatch.setattr(lookup, "MAX_PAGE_READS", random.choice((1, 3, 500)))
    for _ in range(random.randint(1, 4)):
        async with log.writer() as writer:
            history = HistoryWriter(writer.history)
            for _ in range(random.randint(1, 60)):
                for _ in range(random.choice((0, 1, 2, 30))):
                    number += 1
                    name, cause = f"n{random.randrange(9)}/s{random.randrange(9)}", Cause("Drain", f"c{number % 70}")
                    placed = {f"c{random.randrange(70)}": 1}
                    history.add([(None, decision(name, placed, revision=number, time=number, cause=cause))])
                if random.random() < 0.03:
                    log.append(Topic.HISTORY, [Message(random.choice((None, INDEX_KEY)), b"\xff")])
                await writer.commit([], [], {0: 0}, history.take())
    [partition] = log.topics[Topic.HISTORY]
    partition.delete_before(random.choice((0, partition.end // 3)))
    entries = [decode_entry(record.value) for record in partition.records if record.key not in (None, INDEX_KEY)]
    for query in (
        {},
        {"subscription": "n1/s2"},
        {"namespace": "n3"},
        {"cluster": "c5"},
        {"cluster": "c5", "namespace": "n3"},
    ):
        query["since"] = random.choice((None, random.randint(0, number + 1)))
        expected = [entry.revision for entry in reversed(entries) if HistoryQuery(**query).matches(entry)]
        assert await revisions(log, random.choice((1, 7, 5000)), **query) == expected


async def test_a_short_page_reads_little_even_of_what_is_everywhere():
    log = MemoryBroker().log("default")
    await lead(log, map(numbered, range(5000)))
    counting = Counting(log)
    assert len((await look_up(counting, HistoryQuery(cluster="fleet/c1"), 10)).items) == 10
    assert counting.records < 1000


async def test_the_memory_is_bounded_and_keeps_the_latest(monkeypatch):
    monkeypatch.setattr(memory_log, "MAX_HISTORY_BYTES", 100_000)
    log = MemoryBroker().log("default")
    await lead(log, *(map(numbered, range(start, start + 50)) for start in range(0, 3000, 50)))
    kept = await revisions(log)
    assert 100 < len(kept) < 300
    assert kept == list(range(2999, 2999 - len(kept), -1))


async def test_it_outlives_compaction_and_a_change_of_leader():
    async with World() as world:
        first = world.start()
        await send(world, cluster("a", 8), subscription("web", 2))
        world.start()
        await send(world, subscription("web", 5))
        first.kill()
        await send(world, deletion(subscription("web", 5)), wait_seconds=SESSION_SECONDS + 1)
        world.log.topics[Topic.DECISIONS][0].compact(clock())
        page = await look_up(world.log, HistoryQuery(subscription="default/web"), 10)
        assert [(entry.cause.what, entry.clusters) for entry in page.items] == [
            ("Deleted", [ClusterChange("fleet/a", 5, None, 0, 5)]),
            ("Updated", [ClusterChange("fleet/a", 2, 5, 3, 0)]),
            ("Created", [ClusterChange("fleet/a", None, 2, 2, 0)]),
        ]


async def test_each_decision_has_one_entry_though_commits_fail():
    async with World(seed=3) as world:
        world.start()
        await send(world, cluster("a", 100))
        world.doubt[LogError] = 0.3
        for replicas in range(1, 40):
            await send(world, subscription("web", replicas), wait_seconds=1)
        assert world.processes[0].fleet.counters.takeovers > 3
        assert await revisions(world.log) == [each["revision"] for each in reversed(stored(world, Topic.DECISIONS))]


def test_gains_and_losses_are_those_of_each_feed_added_up():
    random = Random(0)
    for _ in range(3000):
        sides = []
        for feeds in random.choices((0, 1, 2, 2), k=2):
            names = sorted(random.sample("ab", random.randint(0, 2)))
            sides.append({name: tuple(random.choices(range(3), k=feeds)) for name in names})
        old, new = sides
        found = entry_of(decision("a/b", old), decision("a/b", new)).clusters
        for name in "ab":
            steps = [has - had for had, has in zip_longest(old.get(name, ()), new.get(name, ()), fillvalue=0)]
            expected = sum(step for step in steps if step > 0), -sum(step for step in steps if step < 0)
            is_listed = any(steps) or (name in old) != (name in new)
            assert [(each.gained, each.lost) for each in found if each.cluster == name] == [expected] * is_listed
