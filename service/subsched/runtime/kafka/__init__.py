"""The log and the group on Apache Kafka."""

from subsched.runtime.kafka.broker import KafkaBroker, connect_kafka
from subsched.runtime.kafka.log import KafkaLog

__all__ = ["KafkaBroker", "KafkaLog", "connect_kafka"]
