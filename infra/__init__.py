"""Real Kafka and Redis servers on loopback, for tests, benchmarks and development. Not part of the package."""

from infra.kafka import KafkaServer
from infra.process import Unobtainable, free_port
from infra.redis import RedisSentinel, RedisServer

__all__ = ["KafkaServer", "RedisSentinel", "RedisServer", "Unobtainable", "free_port"]
