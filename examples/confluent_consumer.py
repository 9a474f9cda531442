"""Follow decisions with nothing but confluent-kafka, until Ctrl-C. Set SUBSCHED_KAFKA, and start a scheduler first."""

import json
import os
import uuid
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaException

TOPIC = f"subsched.{os.environ.get('SUBSCHED_FLEET', 'default')}.decisions"

consumer = Consumer(
    {
        "bootstrap.servers": os.environ["SUBSCHED_KAFKA"],
        # Otherwise it would also see the decisions of aborted transactions, which were never made.
        "isolation.level": "read_committed",
        # The topic is compacted, so reading it from the start gives every subscription's last decision.
        "group.id": f"example-{uuid.uuid4()}",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
    }
)
with closing(consumer), suppress(KeyboardInterrupt):
    consumer.subscribe([TOPIC])
    while True:
        message = consumer.poll(0.5)
        if message is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        key = message.key().decode()
        if message.value() is None:
            print(key, "is gone", flush=True)
        else:
            decision = json.loads(message.value())
            print(key, decision["phase"], decision["bindingClusters"], decision["replicas"], flush=True)
