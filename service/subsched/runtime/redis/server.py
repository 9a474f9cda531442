"""The connection to Redis, directly or through Sentinel."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from redis.asyncio import Redis, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from subsched.runtime.ports import Checkpoints
from subsched.runtime.redis.store import RedisStore
from subsched.runtime.settings import Login, RedisSettings

SENTINEL_SECONDS = 0.75  # short, so that a call gets past two silent sentinels
CLOSE_SECONDS = 1


@asynccontextmanager
async def connect_redis(settings: RedisSettings) -> AsyncIterator[Checkpoints]:
    """Redis need not be up: each call connects if it has to."""
    options = _options(settings, settings.login, timeout_seconds=None)
    options["db"] = settings.database
    sentinels: list[Redis] = []
    if settings.sentinel_service:
        sentinel_options = _options(settings, settings.sentinel_login, SENTINEL_SECONDS)
        finder = Sentinel(settings.hosts, sentinel_kwargs=sentinel_options)
        client, sentinels = finder.master_for(settings.sentinel_service, **options), finder.sentinels
    else:
        host, port = settings.hosts[0]
        client = Redis(host=host, port=port, **options)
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


def _options(settings: RedisSettings, login: Login, timeout_seconds: float | None) -> dict[str, Any]:
    options: dict[str, Any] = {
        "username": login.username,
        "password": login.password,
        "protocol": 2,
        "socket_timeout": timeout_seconds,
        "socket_connect_timeout": timeout_seconds,
        "retry": Retry(NoBackoff(), 0),  # the store sets deadlines, and its caller decides what to repeat
    }
    if tls := settings.tls:
        options |= {
            "ssl": True,
            "ssl_check_hostname": True,
            "ssl_ca_certs": tls.ca_file,
            "ssl_certfile": tls.cert_file,
            "ssl_keyfile": tls.key_file,
            "ssl_password": tls.key_password,
        }
    return options
