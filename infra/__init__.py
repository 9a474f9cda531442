"""Real Kafka and Redis servers on loopback, for tests, benchmarks and development. Not part of the package."""

from infra.kafka import KafkaServer
from infra.kafka_cluster import KafkaCluster
from infra.process import Unobtainable, free_port
from infra.redis import RedisSentinel, RedisServer

__all__ = ["KafkaCluster", "KafkaServer", "RedisSentinel", "RedisServer", "Unobtainable", "free_port"]
