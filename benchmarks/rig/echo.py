"""The least that any exactly-once service does: a process that copies one topic to another in transactions."""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from benchmarks.rig import clients
from chaos.waiting import PATIENCE_SECONDS

SOURCE, SINK = "echo.in", "echo.out"


@contextmanager
def echoing(kafka: str) -> Iterator[None]:
    admin = AdminClient({"bootstrap.servers": kafka})
    for creation in admin.create_topics([NewTopic(topic, 1) for topic in (SOURCE, SINK)]).values():
        creation.result(PATIENCE_SECONDS)
    process = multiprocessing.get_context("spawn").Process(target=_echo, args=[kafka])
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _echo(kafka: str) -> None:
    producer, consumer = clients.open_transactional_producer(kafka), clients.open_consumer(kafka)
    consumer.assign([TopicPartition(SOURCE, 0, OFFSET_BEGINNING)])
    while True:
        if (first := consumer.poll(1)) is not None:
            producer.begin_transaction()
            for message in (first, *consumer.consume(clients.BATCH, 0)):
                producer.produce(SINK, message.value(), clients.key_of(message))
            producer.commit_transaction(PATIENCE_SECONDS)
