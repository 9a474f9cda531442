"""Kafka clients that take little of the machine from what they measure."""

from collections.abc import Iterable
from contextlib import closing
from uuid import uuid4

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from benchmarks.workloads.events import Record
from chaos.waiting import PATIENCE_SECONDS, wait_for

BATCH = 10_000
MAX_TRANSACTION_MS = 900_000  # the most that a broker allows by default


def _settings(kafka: str) -> dict[str, str | int | bool]:
    return {"bootstrap.servers": kafka, "log_level": 0, "socket.nagle.disable": True}


def open_producer(kafka: str) -> Producer:
    """It lingers for the client's default 5 ms, which latencies include: a request an event would load the broker."""
    return Producer(_settings(kafka))


def open_transactional_producer(kafka: str) -> Producer:
    transactions = {"transactional.id": uuid4().hex, "transaction.timeout.ms": MAX_TRANSACTION_MS}
    producer = Producer({**_settings(kafka), **transactions, "retry.backoff.ms": 1})
    producer.init_transactions(PATIENCE_SECONDS)
    return producer


def open_consumer(kafka: str, group: str = "reader") -> Consumer:
    """It joins no group, and commits nothing."""
    reading = {"isolation.level": "read_committed", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    return Consumer({**_settings(kafka), **reading, "group.id": group})


def open_tail(kafka: str, topic: str) -> Consumer:
    """Reads what is committed from now on."""
    consumer = open_consumer(kafka)
    consumer.assign([TopicPartition(topic, 0, end_offset(consumer, topic))])
    return consumer


def end_offset(consumer: Consumer, topic: str) -> int:
    return consumer.get_watermark_offsets(TopicPartition(topic, 0), PATIENCE_SECONDS)[1]


def key_of(message: Message) -> str:
    if error := message.error():
        raise KafkaException(error)
    return (message.key() or b"").decode()


def stage(producer: Producer, topic: str, records: Iterable[Record]) -> int:
    """Write them in a transaction that is left open, and give the offset after the last."""
    end = 0

    def delivered(_: KafkaError | None, message: Message) -> None:  # an error fails the commit
        nonlocal end
        end = max(end, (message.offset() or 0) + 1)

    producer.begin_transaction()
    for index, (key, value) in enumerate(records, 1):
        producer.produce(topic, value, key, on_delivery=delivered)
        if index % BATCH == 0:
            producer.flush(PATIENCE_SECONDS)
    producer.flush(PATIENCE_SECONDS)
    return end


def await_keys(kafka: str, topic: str, keys: Iterable[str]) -> None:
    """Fails unless the topic has a record for each."""
    missing = set(keys)
    with closing(open_consumer(kafka)) as consumer:
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        while missing:
            messages = wait_for(f"{len(missing)} more keys in {topic}", lambda: consumer.consume(BATCH, 0.1))
            missing.difference_update(map(key_of, messages))
