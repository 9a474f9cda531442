"""The checkpoint store on Redis."""

from subsched.runtime.redis.server import connect_redis

__all__ = ["connect_redis"]
