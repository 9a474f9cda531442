"""Checkpoints that earlier versions wrote must go on working. Never change a sample: add one for a new format."""

import asyncio
import json
from pathlib import Path

from msgspec.structs import replace

from subsched.engine import Engine
from subsched.model.config import Config
from subsched.runtime.checkpoint_tools import import_
from subsched.runtime.debts import Debts
from subsched.runtime.mark import Mark, encode_mark, read_mark
from subsched.runtime.origins import Origin, Origins
from subsched.runtime.ports import Topic
from tests.runtime.topics import decided, stored
from tests.runtime.virtual_time import EPOCH_SECONDS
from tests.runtime.world import World

SAMPLE = Path(__file__).parents[1] / "samples" / "checkpoint-1.jsonl"


async def test_a_service_goes_on_from_a_checkpoint_of_format_1():
    """`job` runs on a node, `big` backs off, `urgent` is nominated for room from `web`, and cluster b is not ready."""
    async with World() as world:
        with SAMPLE.open("rb") as sample:
            head = (await import_(world.store, sample, Config())).head
        world.log.info = replace(world.log.info, identity=head.log)
        for topic, offsets in ((Topic.EVENTS, head.events), (Topic.DECISIONS, head.decisions)):
            partition = world.log.topics[topic][0]
            partition.start = partition.end = offsets[0]  # so that nothing but the checkpoint can be read
        await asyncio.sleep(10)
        process = world.start()
        await asyncio.sleep(1)

        engine = process.fleet.engine
        assert engine.phase_counts() == {"Scheduled": 1, "Partial": 1, "Unschedulable": 2}
        big = engine.queue.state("Subscription/default/big")
        assert (big.place, big.attempts, round(big.deadline - EPOCH_SECONDS, 1)) == ("backoff", 4, 16.5)
        assert [letter["offset"] for letter in stored(world, Topic.DEAD_LETTERS)] == [11]
        assert decided(world) == []
        await asyncio.sleep(21)
        assert decided(world) == ["urgent 2 Scheduled"]


def test_the_mark_the_debts_and_the_origins_of_format_1_are_read():
    sample = json.loads(SAMPLE.with_name("mending-1.json").read_text())
    mark = read_mark(sample["mark"])
    assert (mark, encode_mark(mark)) == (Mark(1, "events@1 decisions@2", 7, False, "0123456789ab"), sample["mark"])
    stored = {name: {key: value.encode() for key, value in sample[name].items()} for name in ("debts", "origins")}
    debts, origins = Debts({}, stored["debts"]), Origins(Engine(), stored["origins"])
    assert (debts.absent, debts.partitions("Subscription/default/gone")) == ({"ManagedCluster/fleet/a"}, {0, 2})
    assert [*map(origins.find, stored["origins"])] == [Origin(1, 1700000000000, None), Origin(2, 1700000001000, [0, 2])]
