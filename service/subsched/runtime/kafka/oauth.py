"""Tokens for SASL OAUTHBEARER. Each new connection asks for one."""

import asyncio
import re
import ssl
from base64 import b64encode
from collections.abc import Mapping
from time import monotonic
from urllib.parse import quote_plus, urlsplit

import msgspec
import structlog
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaError

from subsched.model.errors import InvalidInput
from subsched.runtime.settings import OAUTH, OAuth, is_loopback, read_secret

ENDPOINT_SECONDS = 3  # a connection that is being renewed waits this long, which must be well within a group's session
RETRY_SECONDS = 10
ASSUMED_LIFE_SECONDS = 60


class NoToken(KafkaError):  # type: ignore[misc]
    """aiokafka takes it for a connection that failed, and tries again. The message holds no secret."""

    def __str__(self) -> str:
        return str(self.args[0])


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """A token is renewed half-way through its life. While that fails, it is used for the rest."""

    def __init__(self, settings: OAuth) -> None:
        self._settings = settings
        self._token = ""
        self._renew_at = self._expires_at = 0.0
        self._renewing = asyncio.Lock()

    def extensions(self) -> Mapping[str, str]:
        return self._settings.extensions

    async def token(self) -> str:
        if self._settings.token_file:
            return _read(self._settings.token_file)
        async with self._renewing:
            if (asked_at := monotonic()) >= self._renew_at:
                try:
                    grant = await _ask(self._settings)
                except NoToken as error:
                    if monotonic() >= self._expires_at:
                        raise
                    structlog.get_logger().warning("going on with the last OAuth token", error=str(error))
                    self._renew_at = min(monotonic() + RETRY_SECONDS, self._expires_at)
                else:
                    life = grant.expires_in or ASSUMED_LIFE_SECONDS
                    self._token = _checked(grant.access_token, "the token endpoint's answer")
                    self._renew_at, self._expires_at = asked_at + life / 2, asked_at + life
            return self._token

    def refused(self) -> None:
        """A revoked token is soon replaced, but not at every attempt of every connection."""
        self._renew_at = min(self._renew_at, monotonic() + RETRY_SECONDS)


def _read(path: str) -> str:
    try:
        token = read_secret(f"{OAUTH}_TOKEN", {f"{OAUTH}_TOKEN_FILE": path})
    except InvalidInput as error:
        raise NoToken(str(error)) from None
    return _checked((token or "").strip(), f"{OAUTH}_TOKEN_FILE")


def _checked(token: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]+", token):
        raise NoToken(f"{source}: a token may hold only visible ASCII characters")
    return token


async def _ask(settings: OAuth) -> _Grant:
    """The client credentials grant of RFC 6749."""
    import httpx

    assert settings.token_url
    login = ":".join(quote_plus(part or "") for part in (settings.client.username, settings.client.password))
    headers = {"Authorization": f"Basic {b64encode(login.encode()).decode()}", "Accept": "application/json"}
    form = {"grant_type": "client_credentials", **({"scope": settings.scope} if settings.scope else {})}
    by_proxy = not is_loopback(urlsplit(settings.token_url).hostname or "")
    try:
        trusted = await asyncio.to_thread(ssl.create_default_context, cafile=settings.ca_file)
        async with asyncio.timeout(ENDPOINT_SECONDS), httpx.AsyncClient(verify=trusted, trust_env=by_proxy) as client:
            response = await client.post(settings.token_url, data=form, headers=headers)
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise NoToken(f"the token endpoint cannot be reached: {str(error) or 'no answer in time'}") from None
    if not response.is_success:
        code = re.search(r'"error"\s*:\s*"(\w{1,60})"', response.text)  # the rest of it might repeat the secret
        raise NoToken(f"the token endpoint answered {response.status_code}{f' {code[1]}' if code else ''}")
    try:
        return msgspec.json.decode(response.content, type=_Grant, strict=False)  # some give the life as a string
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise NoToken("the token endpoint's answer is not JSON with an access_token") from None
