"""The connection to a Kafka cluster: its security, deadlines, retries, and errors in an operator's words."""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

import anyio
from aiokafka import errors
from aiokafka.client import AIOKafkaClient, CoordinationType
from aiokafka.conn import create_conn

from subsched.runtime.kafka.oauth import Tokens
from subsched.runtime.kafka.workarounds import TopicsRequest, shut_down
from subsched.runtime.ports import Denied, Fenced, LogError, OffsetOutOfRange
from subsched.runtime.settings import KafkaSettings

T = TypeVar("T")

REQUEST_SECONDS = 4  # one broker's answer; short enough to try another within a query
QUERY_SECONDS = 10
RETRY_SECONDS = 0.05

# A misused or fenced aiokafka producer fails an assertion, or calls a send illegal. A broker that is too old is
# "not implemented".
_FAILURES = (errors.KafkaError, errors.IllegalOperation, OSError, AssertionError, NotImplementedError)
_PASSING = (errors.CoordinatorLoadInProgressError, errors.RequestTimedOutError)


def check(error_code: int, about: str | None = None) -> None:
    """Raise the error that a broker's answer holds."""
    if error_code:
        kind = errors.for_code(error_code)
        raise kind(f"error {error_code}, {about}" if kind is errors.UnknownError else about or kind.description)


class Cluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._security = {
            "client_id": "subsched",
            "security_protocol": ("SASL_" if settings.sasl_mechanism else "")
            + ("SSL" if settings.tls else "PLAINTEXT"),
            "ssl_context": settings.tls and settings.tls.context(),
            "sasl_mechanism": settings.sasl_mechanism,
            "sasl_plain_username": settings.login.username,
            "sasl_plain_password": settings.login.password,
            "sasl_oauth_token_provider": settings.oauth and Tokens(settings.oauth),
        }
        self.client = AIOKafkaClient(
            bootstrap_servers=settings.address, request_timeout_ms=REQUEST_SECONDS * 1000, **self._security
        )

    def make(self, kind: Any, **options: object) -> Any:
        """An aiokafka producer or consumer. It starts from the live brokers: a silent one would use up its deadline."""
        brokers = self.client.cluster.brokers()
        live = [f"[{one.host}]:{one.port}" if ":" in one.host else f"{one.host}:{one.port}" for one in brokers]
        return kind(bootstrap_servers=live or self.settings.address, **self._security, **options)

    @asynccontextmanager
    async def started(self, user: Any, doing: str, seconds: float = QUERY_SECONDS) -> AsyncIterator[None]:
        """Run a producer or consumer for the length of the context."""
        try:
            with self.deadline(doing, seconds):
                await user.start()
            yield
        finally:
            await shut_down(user)

    @contextmanager
    def deadline(self, doing: str, seconds: float = QUERY_SECONDS) -> Iterator[anyio.CancelScope]:
        """Bound a call to aiokafka, and turn its errors into the port's."""
        try:
            with anyio.fail_after(seconds) as scope:
                yield scope
        except errors.ProducerFenced as error:
            raise Fenced(self._failure(doing, "a newer writer has taken over")) from error
        except errors.OffsetOutOfRangeError as error:
            raise OffsetOutOfRange(self._failure(doing, _explain(error))) from error
        except errors.TopicAuthorizationFailedError as error:
            raise Denied(self._failure(doing, _explain(error))) from error
        except _FAILURES as error:
            raise LogError(self._failure(doing, _explain(error))) from error

    async def connect(self) -> None:
        """Find the brokers afresh."""
        with self.deadline("connect"):
            try:
                await self.client.bootstrap()
            except errors.KafkaConnectionError:
                # aiokafka only logs why it failed, so try once more by a route that raises the cause.
                host, port = self.settings.hosts[0]
                (await create_conn(host, port, request_timeout_ms=REQUEST_SECONDS * 1000, **self._security)).close()
                await self.client.bootstrap()

    async def check_version(self) -> None:
        """A broker does not tell its release, but 2.8 is the first that can be asked for topic ids."""

        async def attempt() -> None:
            try:
                await self.ask(TopicsRequest([]))
            except NotImplementedError:
                raise NotImplementedError("the broker is too old: Kafka 2.8 or later is needed") from None

        await self.query("connect", attempt)

    async def query(self, doing: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt` while leaders and coordinators move. It fails at once if no broker can be reached."""
        with self.deadline(doing) as scope:
            while True:
                try:
                    return await attempt()
                except errors.KafkaError as error:
                    if not self.may_pass(error):
                        raise
                    if anyio.current_time() > scope.deadline - 1:
                        raise  # says more than the deadline would, as of an advertised address that is wrong
                await anyio.sleep(RETRY_SECONDS)
                await self.connect()

    @staticmethod
    def may_pass(error: errors.KafkaError) -> bool:
        return error.retriable or isinstance(error, _PASSING)

    async def ask(self, request: Any, node: int | None = None) -> Any:
        """Send to that broker, or to any."""
        return await self.client.send(self.client.get_random_node() if node is None else node, request)

    async def ask_coordinator(self, group: str, request: Any) -> Any:
        return await self.ask(request, await self.client.coordinator_lookup(CoordinationType.GROUP, group))

    def _failure(self, doing: str, cause: str) -> str:
        return f"Kafka at {self.settings.address}: cannot {doing}: {' '.join(cause.split())}"


def _explain(error: BaseException) -> str:
    match error:
        case TimeoutError() | errors.KafkaTimeoutError() | errors.RequestTimedOutError():
            return "no answer in time"
        case ConnectionRefusedError():
            return "connection refused"
        case errors.SaslAuthenticationFailed():
            return "wrong user name or password"
        case errors.UnsupportedSaslMechanismError() | errors.IllegalSaslStateError():
            return "the listener does not offer this SUBSCHED_KAFKA_SASL_MECHANISM"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message})"
        case errors.KafkaConnectionError() | ConnectionResetError() | ssl.SSLError():
            return "the connection was closed; if that lasts, check that TLS, certificate and SASL suit the listener"
        case errors.NodeNotReadyError():
            return "a broker cannot be reached at the address that it advertises"
    return str(error) or type(error).__name__
