"""Writing to and reading from a world's first fleet."""

import asyncio
import json

from subsched.runtime.ports import Topic


async def send(world, *messages, wait_seconds=0.5):
    offsets = world.log.append(Topic.EVENTS, messages)
    await asyncio.sleep(wait_seconds)
    return offsets


async def stop(process):
    process.service.stop()
    while not process.ended:
        await asyncio.sleep(0.01)


def stored(world, topic):
    records = [record for partition in world.log.topics[topic] for record in partition.records]
    return [record.value and json.loads(record.value) for record in records]


def decided(world):
    """Each record of the decisions topic as `name revision phase`."""
    return [
        decision and f"{decision['subscription'].removeprefix('default/')} {decision['revision']} {decision['phase']}"
        for decision in stored(world, Topic.DECISIONS)
    ]


def logged(logs, event):
    return [entry for entry in logs if entry["event"] == event]
