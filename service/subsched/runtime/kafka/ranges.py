"""Offsets and short ranges of records, by plain requests. A consumer would read megabytes ahead of each place."""

from aiokafka import errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest

from subsched.runtime.kafka import topics
from subsched.runtime.kafka.batches import committed_records
from subsched.runtime.kafka.cluster import Cluster, check
from subsched.runtime.kafka.topics import MIB
from subsched.runtime.ports import Offsets, Record

CONSUMER_REPLICA_ID = -1
FETCH_BYTES_PER_OFFSET = 400  # a guess: a broker sends one whole batch in any case, and the rest takes another fetch


async def list_offsets(cluster: Cluster, name: str, which_end: int, isolation: int) -> Offsets:
    async def attempt() -> Offsets:
        leaders = (await topics.require(cluster, [name]))[name].leader_by_partition
        offsets = {}
        for node in set(leaders.values()):
            if node < 0:
                raise errors.LeaderNotAvailableError(name)
            wanted = [(partition, which_end) for partition, leader in leaders.items() if leader == node]
            request = OffsetRequest(CONSUMER_REPLICA_ID, isolation, [(name, wanted)])
            for partition, code, _, offset in dict((await cluster.ask(request, node)).topics)[name]:
                check(code, name)
                offsets[partition] = offset
        return offsets

    return await cluster.query(f"list the offsets of {name}", attempt)


async def read(cluster: Cluster, name: str, partition: int, start: int, end: int, isolation: int) -> list[Record]:
    records: list[Record] = []
    position = start

    async def attempt() -> list[Record]:
        nonlocal position
        leader = (await topics.require(cluster, [name]))[name].leader_by_partition[partition]
        if leader < 0:
            raise errors.LeaderNotAvailableError(name)
        while position < end:
            size = min(MIB, (end - position) * FETCH_BYTES_PER_OFFSET)
            request = FetchRequest(0, 0, size, isolation, [(name, [(partition, position, size)])])
            [(_, [answer])] = (await cluster.ask(request, leader)).topics
            check(answer[1], name)
            fetched, reached = committed_records(name, answer, position, end)
            if reached == position:
                raise errors.StaleMetadata(f"{name} has nothing at offset {position} yet")
            records.extend(fetched)
            position = reached
        return records

    return await cluster.query(f"read {name}", attempt)
