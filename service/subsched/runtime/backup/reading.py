"""Reading a topic up to an exact point, beside a leader that writes on."""

from collections.abc import AsyncGenerator
from typing import Protocol

import anyio

from subsched.runtime.ports import Log, LogError, Offsets, Record, Topic, covers

RECORDS_PER_READ = 5000
READ_WAIT_SECONDS = 1.0
POLL_SECONDS = 0.005
MARKER_SECONDS = 2.0  # a transaction that holds a topic's end for longer has not been committed
MAX_WAIT_SECONDS = 30.0


class OpenLog(Log, Protocol):
    """One that shows the transactions that are open."""

    async def written_offsets(self, topic: Topic) -> Offsets: ...


async def settled_ends(log: OpenLog, topic: Topic) -> Offsets:
    """Ends that are past all that was committed before this call, and that cut no transaction in two.

    A commit's markers reach the partitions one by one. So with several, only a moment without a transaction will do.
    """
    wanted, last, last_at = await log.written_offsets(topic), None, 0.0
    with anyio.move_on_after(MAX_WAIT_SECONDS):
        while True:
            ends = await log.end_offsets(topic)
            if len(ends) > 1:
                wanted = await log.written_offsets(topic)
            if ends != last:
                last, last_at = ends, anyio.current_time()
            if covers(ends, wanted) or anyio.current_time() - last_at > MARKER_SECONDS:
                return ends
            await anyio.sleep(POLL_SECONDS)
    raise LogError(f"the {topic} topic was never between two transactions in {MAX_WAIT_SECONDS:.0f} s")


async def read_to(
    log: Log, topic: Topic, positions: Offsets, ends: Offsets
) -> AsyncGenerator[tuple[int, list[Record]], None]:
    """The records up to these ends, in batches with their partition. It moves `positions` along."""
    unread = {part: positions.get(part, 0) for part, end in ends.items() if positions.get(part, 0) < end}
    if not unread:
        return
    async with log.reader(topic, unread) as reader:
        while not covers(positions, ends):
            batches = await reader.read(RECORDS_PER_READ, READ_WAIT_SECONDS)
            if not batches and not covers(await log.end_offsets(topic), ends):  # asking also shows an outage
                raise LogError(f"the {topic} topic lost records while it was being read")
            for batch in batches:
                end = ends[batch.partition]
                positions[batch.partition] = min(batch.next_offset, end)
                yield batch.partition, [record for record in batch.records if record.offset < end]
