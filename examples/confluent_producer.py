"""Send two objects with nothing but confluent-kafka. Set SUBSCHED_KAFKA, and start a scheduler first."""

import json
import os
import sys

from confluent_kafka import KafkaError, Message, Producer

TOPIC = f"subsched.{os.environ.get('SUBSCHED_FLEET', 'default')}.events"
CLUSTER = {
    "kind": "ManagedCluster",
    "metadata": {"namespace": "fleet", "name": "edge", "labels": {"tier": "edge"}},
    "status": {"allocatable": {"cpu": "4", "memory": "8Gi"}},
}
SUBSCRIPTION = {
    "kind": "Subscription",
    "metadata": {"namespace": "demo", "name": "cache"},
    "spec": {
        "subscribers": [{"clusterAffinity": {"matchLabels": {"tier": "edge"}}}],
        "feeds": [
            {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "demo", "name": "cache", "desiredReplicas": 3}
        ],
    },
}


def report(error: KafkaError | None, message: Message) -> None:
    if error:
        sys.exit(f"not sent: {error}")
    print("sent", message.key().decode())


producer = Producer(
    {
        "bootstrap.servers": os.environ["SUBSCHED_KAFKA"],
        # Order holds within a partition, so every producer must hash a key alike. This is Java's and subsched's
        # hash; librdkafka's default is another.
        "partitioner": "murmur2_random",
        "enable.idempotence": True,  # a retry keeps its place in that order
        "message.timeout.ms": 30_000,
    }
)
for item in (CLUSTER, SUBSCRIPTION):
    key = f"{item['kind']}/{item['metadata']['namespace']}/{item['metadata']['name']}"
    producer.produce(TOPIC, key=key, value=json.dumps({"type": "ADDED", "object": item}), on_delivery=report)
producer.flush()
