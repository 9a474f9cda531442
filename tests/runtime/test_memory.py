"""What only the in-process log does. What it shares with Kafka is in the contract tests."""

import asyncio

from subsched.runtime.memory import MemoryBroker
from subsched.runtime.memory.log import COMPACTION_LAG_SECONDS, MIN_CLEAN_RECORDS
from subsched.runtime.ports import Message, Topic
from tests.runtime.virtual_time import clock


async def test_endless_traffic_takes_bounded_memory_and_keeps_the_last_of_each_key():
    log = MemoryBroker(clock=clock).log("default")
    await log.send([Message(b"quiet", b"kept")])
    for round_ in range(30):
        await log.send([Message(b"%d" % key, b"%d" % round_) for key in range(2000)])
        await asyncio.sleep(COMPACTION_LAG_SECONDS)
    [partition] = log.topics[Topic.EVENTS]
    assert len(partition.records) < MIN_CLEAN_RECORDS
    assert set({record.key: record.value for record in partition.records}.values()) == {b"kept", b"29"}
