"""The connection to Redis, directly or through Sentinel."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from redis.asyncio import Connection, ConnectionPool, Redis, Sentinel
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import SentinelManagedConnection
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from subsched.runtime.ports import Checkpoints
from subsched.runtime.redis.store import RedisStore
from subsched.runtime.settings import Host, Login, RedisSettings

SENTINEL_SECONDS = 0.75  # short, so that a call gets past two silent sentinels
CLOSE_SECONDS = 1


class _Connection(Connection):
    """Takes a TLS context as it is. redis-py's own trusts the system's authorities beside those that it is given."""

    def __init__(self, *, tls: ssl.SSLContext | None, **options: Any) -> None:
        self._tls = tls
        super().__init__(**options)

    def _connection_arguments(self) -> Mapping[str, object]:
        return {**super()._connection_arguments(), "ssl": self._tls}


class _ConnectionToPrimary(SentinelManagedConnection, _Connection):
    pass


@asynccontextmanager
async def connect_redis(settings: RedisSettings) -> AsyncIterator[Checkpoints]:
    """Redis need not be up: each call connects if it has to."""
    options = _options(settings, settings.login, timeout_seconds=None)
    options["db"] = settings.database
    sentinels: list[Redis] = []
    if settings.sentinel_service:
        sentinel_options = _options(settings, settings.sentinel_login, SENTINEL_SECONDS)
        finder = Sentinel([])
        finder.sentinels = sentinels = [_client(host, sentinel_options) for host in settings.hosts]
        client = finder.master_for(settings.sentinel_service, connection_class=_ConnectionToPrimary, **options)
    else:
        client = _client(settings.hosts[0], options)
    try:
        yield RedisCheckpoints(client, settings)
    finally:
        for connected in (client, *sentinels):
            with anyio.move_on_after(CLOSE_SECONDS, shield=True), suppress(RedisError, OSError):
                await connected.aclose()


class RedisCheckpoints:
    def __init__(self, client: Redis, settings: RedisSettings) -> None:
        self._client = client
        self._settings = settings

    def store(self, fleet: str) -> RedisStore:
        return RedisStore(self._client, self._settings, fleet)


def _client(host: Host, options: Mapping[str, Any]) -> Redis:
    return Redis.from_pool(ConnectionPool(connection_class=_Connection, host=host[0], port=host[1], **options))


def _options(settings: RedisSettings, login: Login, timeout_seconds: float | None) -> dict[str, Any]:
    return {
        "username": login.username,
        "password": login.password,
        "protocol": 2,
        "socket_timeout": timeout_seconds,
        "socket_connect_timeout": timeout_seconds,
        "retry": Retry(NoBackoff(), 0),  # the store sets deadlines, and its caller decides what to repeat
        "tls": settings.tls and settings.tls.context(),
    }
