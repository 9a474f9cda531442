import anyio

from subsched.runtime.kafka import connect_kafka
from subsched.runtime.ports import Head
from subsched.runtime.redis import connect_redis
from subsched.runtime.settings import KafkaSettings, RedisSettings

KAFKA_PASSWORD = "open-sesame"
KEY_PASSWORD = "key-phrase"
PATIENCE_SECONDS = 60


def kafka_at(address, **environment):
    return connect_kafka(KafkaSettings.load(address, environment))


def redis_at(url, **environment):
    return connect_redis(RedisSettings.load(url, environment))


async def eventually(attempt, *tolerated):
    """The first true result of `attempt`, which may be asynchronous and may at first raise what is tolerated."""
    with anyio.fail_after(PATIENCE_SECONDS):
        while True:
            try:
                result = attempt()
                if result := await result if hasattr(result, "__await__") else result:
                    return result
            except tolerated:
                pass
            await anyio.sleep(0.05)


async def read_all(log, topic, reach=None):
    """(key, value) of every committed record, partition by partition, up to the end and at least to `reach`."""
    positions, ends = await log.start_offsets(topic), await log.end_offsets(topic)
    ends = {partition: max(end, (reach or {}).get(partition, 0)) for partition, end in ends.items()}
    records = {partition: [] for partition in sorted(positions)}
    with anyio.fail_after(PATIENCE_SECONDS):
        async with log.reader(topic, dict(positions)) as reader:
            while any(positions[partition] < end for partition, end in ends.items()):
                for fetched in await reader.read(1000, 1):
                    positions[fetched.partition] = fetched.next_offset
                    records[fetched.partition] += [(record.key, record.value) for record in fetched.records]
    return [record for partition in records.values() for record in partition]


def head(version):
    return Head(format=1, version=version, log="log", events={0: 2**53 + 1}, decisions={0: 3, 1: 4}, time=1798198575.25)


async def load_all(store, version, sections):
    loaded = {}
    async for section, entries in store.load(version, sections):
        assert loaded.setdefault(section, {}).keys().isdisjoint(entries)
        loaded[section].update(entries)
    return loaded
