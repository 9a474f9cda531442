"""Reading a stretch of a topic once."""

from collections.abc import AsyncGenerator, Sequence

from subsched.runtime.ports import Log, Offsets, Record, Topic, covers

READ_RECORDS = 1000
READ_WAIT_SECONDS = 1.0


async def scan(
    log: Log, topic: Topic, after: Offsets, ends: Offsets
) -> AsyncGenerator[tuple[int, Sequence[Record]], None]:
    """Records by partition, from these offsets or the topic's start, at least as far as the ends."""
    starts = await log.start_offsets(topic)
    offsets = {partition: max(starts.get(partition, 0), after.get(partition, 0)) for partition in ends}
    if covers(offsets, ends):
        return
    async with log.reader(topic, dict(offsets)) as reader:
        while not covers(offsets, ends):
            if not (batches := await reader.read(READ_RECORDS, READ_WAIT_SECONDS)):
                # This raises in an outage, which looks like an idle topic; and a topic that was made anew ends sooner.
                now = await log.end_offsets(topic)
                ends = {partition: min(end, now.get(partition, 0)) for partition, end in ends.items()}
            for fetched in batches:
                yield fetched.partition, fetched.records
                offsets[fetched.partition] = fetched.next_offset
