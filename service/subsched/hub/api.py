"""Calls to the hub's API server. None waits for ever, and each raises only BridgeError."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from importlib.metadata import version
from typing import Self

import aiohttp
import anyio
import msgspec

from subsched.hub.credentials import Credentials, load_credentials
from subsched.runtime.bridging import BridgeError

CALL = aiohttp.ClientTimeout(total=60, sock_connect=5, sock_read=30)
WATCH = aiohttp.ClientTimeout(sock_connect=5, sock_read=90)  # a bookmark comes every minute
CREDENTIALS_SECONDS = 300.0
MIN_CREDENTIALS_SECONDS = 1.0
MAX_PLUGIN_SECONDS = 60.0
MAX_LINE_BYTES = 8 << 20  # well over what etcd stores as one object
MAX_MESSAGE_CHARACTERS = 500
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS, MAX_RETRY_AFTER_SECONDS = 0.1, 5.0, 300


class Refused(BridgeError):
    """The hub answered, with an error."""

    def __init__(self, message: str, status: int, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after_seconds = status, retry_after_seconds


class Failure(msgspec.Struct):
    """A Kubernetes `Status`."""

    code: int = 0
    message: str = ""


def status_of(error: BridgeError) -> int:
    """0 if the hub gave none."""
    return error.status if isinstance(error, Refused) else 0


def retry_seconds(failures: int, error: BridgeError) -> float:
    backoff = min(MAX_RETRY_SECONDS, MIN_RETRY_SECONDS * 2.0 ** min(failures - 1, 30))
    return max(backoff, error.retry_after_seconds if isinstance(error, Refused) else 0)


class Api:
    def __init__(self, session: aiohttp.ClientSession, credentials: Credentials) -> None:
        self.server = credentials.server
        self._session, self._credentials = session, credentials
        self._loaded_at, self._loading = anyio.current_time(), anyio.Lock()

    @classmethod
    @asynccontextmanager
    async def open(cls, context: str | None) -> AsyncIterator[Self]:
        credentials = await _load_in_time(context)
        headers = {"User-Agent": f"subsched/{version('subsched')}", "Accept": "application/json"}
        async with aiohttp.ClientSession(headers=headers, read_bufsize=MAX_LINE_BYTES // 2) as session:
            yield cls(session, credentials)

    async def call(
        self, what: str, method: str, path: str, body: object = None, query: Mapping[str, str] | None = None
    ) -> bytes:
        """`what` completes "the hub refused to". A PATCH is a merge patch."""
        async with self._request(what, method, path, body, query, CALL) as response:
            return await response.read()

    @asynccontextmanager
    async def watch(self, what: str, path: str, query: Mapping[str, str]) -> AsyncIterator[AsyncIterator[bytes]]:
        async with self._request(what, "GET", path, None, query, WATCH) as response:
            yield aiter(response.content)

    @asynccontextmanager
    async def _request(
        self, what: str, method: str, path: str, body: object, query: Mapping[str, str] | None,
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:  # fmt: skip
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else msgspec.json.encode(body)
        try:
            for is_last in False, True:
                own = await self._fresh_credentials(MIN_CREDENTIALS_SECONDS if is_last else CREDENTIALS_SECONDS)
                async with self._session.request(
                    method, self.server + path, params=query, data=data, timeout=timeout, allow_redirects=False,
                    headers=own.headers | {"Content-Type": content_type}, ssl=own.tls, proxy=own.proxy,
                    server_hostname=own.server_name,
                ) as response:  # fmt: skip
                    if response.status < HTTPStatus.MULTIPLE_CHOICES:
                        yield response
                        return
                    if is_last or response.status != HTTPStatus.UNAUTHORIZED:  # else the token may have been rotated
                        raise self._refusal(what, response, await response.content.read(1 << 16))
        except (aiohttp.ClientError, OSError) as error:
            raise BridgeError(f"cannot reach the hub at {self.server}: {_cause(error)}") from None

    async def _fresh_credentials(self, max_age_seconds: float) -> Credentials:
        if anyio.current_time() - self._loaded_at > max_age_seconds:
            async with self._loading:
                if anyio.current_time() - self._loaded_at > max_age_seconds:
                    self._loaded_at = anyio.current_time()  # if it fails, the next call tries the old ones
                    self._credentials = await _load_in_time(self._credentials.context)
        return self._credentials

    def _refusal(self, what: str, response: aiohttp.ClientResponse, body: bytes) -> Refused:
        cause = f"{response.status} {response.reason}"
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            cause = msgspec.json.decode(body, type=Failure).message[:MAX_MESSAGE_CHARACTERS] or cause
        message = f"the hub at {self.server} refused to {what}: {cause}"
        if response.status == HTTPStatus.UNAUTHORIZED:
            message = f"the hub at {self.server} does not accept these credentials"
        wait = response.headers.get("Retry-After", "")
        seconds = int(wait[:9]) if wait.isdecimal() else int(response.status == HTTPStatus.TOO_MANY_REQUESTS)
        return Refused(message, response.status, min(seconds, MAX_RETRY_AFTER_SECONDS))


async def _load_in_time(context: str | None) -> Credentials:
    with anyio.move_on_after(MAX_PLUGIN_SECONDS):
        return await load_credentials(context)
    raise BridgeError(f"the kubeconfig's exec plugin gave no credentials within {MAX_PLUGIN_SECONDS:g} s")


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted ({error.certificate_error})"
    if isinstance(error, aiohttp.ClientConnectorError):
        return (
            "the connection was refused" if isinstance(error.os_error, ConnectionRefusedError) else str(error.os_error)
        )
    return "it did not answer in time" if isinstance(error, TimeoutError) else "the connection was lost"
