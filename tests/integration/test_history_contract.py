"""The history, in process and on Kafka alike."""

import pytest

from subsched.runtime.history.index import BLOCK_OFFSETS, HistoryWriter
from subsched.runtime.ports import Fenced, Message, NoHistory
from tests.history import Counting, decision, lead, numbered, revisions

pytestmark = pytest.mark.anyio


@pytest.fixture
async def log(broker, fleet_name):
    log = broker.log(fleet_name)
    await log.prepare()
    return log


async def test_there_is_none_until_a_leader_has_written(log):
    with pytest.raises(NoHistory, match="there is no history"):
        await revisions(log)
    await lead(log, [])
    assert await revisions(log) == []


async def test_a_writer_knows_where_its_next_record_goes(log):
    for _ in range(2):
        async with log.writer() as writer:
            for count in (3, 0, 1):
                start, values = writer.history.next_offset, [b"%d" % number for number in range(count)]
                await writer.commit([("a", b"1")], [], None, [Message(value, value) for value in values])
                _, end = await log.history_offsets()
                read = await log.read_history(start, end)
                assert [(record.offset, record.value) for record in read] == list(enumerate(values, start))
    assert [record.value for record in await log.read_history(1, 2)] == [b"1"]


async def test_a_fenced_writer_leaves_none(log):
    async with log.writer() as old:
        history = HistoryWriter(old.history)
        await lead(log, [numbered(1)])
        history.add([numbered(2)])
        with pytest.raises(Fenced):
            await old.commit([], [], None, history.take())
    assert await revisions(log) == [1]


async def test_a_lookup_reads_little_through_changes_of_leader(log):
    changes = [numbered(number) for number in range(40_000)]
    await lead(log, changes[:9000], changes[9000:19_000], *([change] for change in changes[19_000:19_300]))
    await lead(log, changes[19_300:19_310])
    await lead(log, *(changes[start : start + 2070] for start in range(19_310, 40_000, 2070)))
    for query in ({"subscription": "rare/app"}, {"namespace": "rare"}, {"cluster": "fleet/rare"}):
        counting = Counting(log)
        assert await revisions(counting, **query) == list(range(35_100, 0, -7000))
        assert counting.records < (6 + 3) * BLOCK_OFFSETS  # a block for each match, and each leader's last
        assert counting.reads < 40

    counting = Counting(log)
    assert await revisions(counting, cluster="fleet/c7", since=39_000.0) == list(range(39_957, 39_000, -50))
    assert counting.records < 1000 + 2 * BLOCK_OFFSETS


async def test_a_change_that_is_too_large_for_one_record_loses_nothing(log):
    old, new = ({f"fleet/{side}{number:0200}": 1 for number in range(4000)} for side in "ab")
    await lead(log, [(decision("shop/web", old), decision("shop/web", new))])
    parts = len(await revisions(log, subscription="shop/web"))
    assert parts > 10
    for cluster in (min(old), max(old), max(new)):
        assert await revisions(log, cluster=cluster) == [1]
