"""What the guarantees stand on, shown with aiokafka's own interface: transactions, fencing and read_committed."""

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import ProducerFenced

pytestmark = pytest.mark.anyio


async def values_up_to(last, address, topic, isolation_level):
    values = []
    async with AIOKafkaConsumer(bootstrap_servers=address, isolation_level=isolation_level) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        consumer.seek(TopicPartition(topic, 0), 0)
        while last not in values:
            values.append((await consumer.getone()).value)
    return values


async def test_a_successor_fences_an_open_transaction_and_readers_see_only_commits(kafka_address, create_topic):
    topic = create_topic("decisions")
    async with AIOKafkaProducer(bootstrap_servers=kafka_address, transactional_id=topic) as old:
        async with old.transaction():
            await old.send_and_wait(topic, b"committed", b"key")
        await old.begin_transaction()
        await old.send_and_wait(topic, b"cut off", b"key")
        async with AIOKafkaProducer(bootstrap_servers=kafka_address, transactional_id=topic) as new:
            with pytest.raises(ProducerFenced):
                await old.commit_transaction()
            async with new.transaction():
                await new.send_and_wait(topic, b"successor", b"key")

    assert await values_up_to(b"successor", kafka_address, topic, "read_committed") == [b"committed", b"successor"]
    assert b"cut off" in await values_up_to(b"successor", kafka_address, topic, "read_uncommitted")
