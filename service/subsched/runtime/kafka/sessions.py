"""Patches to aiokafka's SASL: connections outlive their sessions, and a refused token is an error.

Under `connections.max.reauth.ms` a broker tells how long a login holds, and drops the connection at its first request
after that. aiokafka ignores this. Here a new connection takes over in time, and the old one closes once it is answered.
"""

import asyncio
from functools import partial
from math import inf
from time import monotonic
from typing import Any

import aiokafka.client
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.errors import KafkaError
from aiokafka.protocol.admin import SaslAuthenticateRequest

from subsched.runtime.kafka.oauth import NoToken, Tokens

SHARE_OF_SESSION_USED = 0.7
RETRY_SECONDS = 1


async def _connect(*arguments: object, connect: Any = aiokafka.client.create_conn, **options: object) -> Any:
    connection = await connect(*arguments, **options)
    connection.connect_again = partial(_connect, *arguments, **options)
    return connection


def _noting_sessions(send: Any) -> Any:
    async def note(connection: Any, answer: Any) -> Any:
        asked_at, response = monotonic(), await answer
        if life_ms := getattr(response, "session_lifetime_ms", 0):
            connection.renew_at = asked_at + life_ms / 1000 * SHARE_OF_SESSION_USED
        return response

    def noting(connection: Any, request: object, *arguments: object, **options: object) -> Any:
        answer = send(connection, request, *arguments, **options)
        return note(connection, answer) if type(request) is SaslAuthenticateRequest else answer

    return noting


async def _get_connection(
    client: Any, node: int, *, group: int = ConnectionGroup.DEFAULT, get: Any = AIOKafkaClient._get_conn, **options: Any
) -> Any:
    old = client._conns.get((node, group))
    if old is not None and monotonic() >= old.renew_at:
        async with client._get_conn_lock:
            if client._conns.get((node, group)) is old and old.connected() and monotonic() >= old.renew_at:
                try:
                    client._conns[node, group] = await old.connect_again()
                except (OSError, KafkaError):
                    old.renew_at = monotonic() + RETRY_SECONDS  # it may serve a while yet
                else:
                    _close_once_answered(old)
    return await get(client, node, group=group, **options)


def _close_once_answered(connection: Any) -> None:
    answers = [answer for *_, answer in connection._requests]
    if answers:
        asyncio.gather(*answers, return_exceptions=True).add_done_callback(lambda _: connection.close())
    else:
        connection.close()


async def _oauth_step(authenticator: Any, challenge: bytes | None, step: Any = OAuthAuthenticator.step) -> Any:
    """A broker refuses a token with a challenge, which aiokafka takes for a welcome."""
    if challenge and isinstance(tokens := authenticator._sasl_oauth_token_provider, Tokens):
        tokens.refused()
        raise NoToken(f"the broker refused the OAuth token: {challenge[:200].decode(errors='replace')}")
    return await step(authenticator, challenge)


AIOKafkaConnection.renew_at = inf
AIOKafkaConnection.send = _noting_sessions(AIOKafkaConnection.send)
AIOKafkaClient._get_conn = _get_connection
OAuthAuthenticator.step = _oauth_step
aiokafka.client.create_conn = _connect
