"""Reaching a running scheduler from a command."""

import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext
from typing import TYPE_CHECKING, TypeVar

from subsched.cli.output import note
from subsched.cli.progress import ReadProgress
from subsched.model.errors import InvalidInput

if TYPE_CHECKING:
    from subsched.client import Client
    from subsched.client.http import HttpApi
    from subsched.runtime.ports import Log

Result = TypeVar("Result")

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def run(work: Callable[[], Awaitable[Result]]) -> Result:
    import anyio

    return anyio.run(work)


def run_until_stopped(work: Callable[[], Coroutine[None, None, None]]) -> None:
    """For a command that has no end of its own: SIGTERM and Ctrl-C are the way to end it, and not an error."""
    import anyio

    async def until_signalled() -> None:
        with anyio.open_signal_receiver(*STOP_SIGNALS) as signals:
            async with anyio.create_task_group() as group:
                group.start_soon(work)
                await anext(signals)
                group.cancel_scope.cancel()

    run(until_signalled)


def uses_kafka(kafka: str | None, server: str | None) -> bool:
    """Kafka is preferred, unless it only comes from the environment and --server was typed."""
    server_was_typed = server and server != os.environ.get("SUBSCHED_SERVER")
    return bool(kafka) and not (server_was_typed and kafka == os.environ.get("SUBSCHED_KAFKA"))


def fleet_for_api(kafka: str | None, server: str | None, fleet: str | None) -> str | None:
    """Left out, it is `default` on Kafka and the first over HTTP. What is asked must be what is changed."""
    from subsched.client.transport import DEFAULT_FLEET

    return fleet or (DEFAULT_FLEET if uses_kafka(kafka, server) else None)


def _server_beside(kafka: str | None, server: str | None) -> str | None:
    """One that only comes from the environment may belong to other brokers than those that were typed."""
    is_foreign = server == os.environ.get("SUBSCHED_SERVER") and kafka != os.environ.get("SUBSCHED_KAFKA")
    return None if is_foreign else server


@contextmanager
def _advising(server: str | None, *, overrides_kafka: bool = False) -> Iterator[None]:
    """Where a command went to the wrong place, its error says how to send it to the right one."""
    from subsched.client.http import TakesNoEvents, Unreachable
    from subsched.client.transport import ClientError

    try:
        yield
    except Unreachable as error:
        if server:
            raise
        raise ClientError(f"{error}; if it listens elsewhere, set SUBSCHED_SERVER") from error
    except TakesNoEvents as error:
        if not overrides_kafka:
            raise
        advice = "a typed --server overrides SUBSCHED_KAFKA, so put its address in SUBSCHED_SERVER instead"
        raise ClientError(f"{error}; {advice}") from error


@asynccontextmanager
async def open_client(kafka: str | None, server: str | None, fleet: str | None) -> AsyncIterator["Client"]:
    from subsched.client import connect

    if uses_kafka(kafka, server):
        _log_to_standard_error()
        server = _server_beside(kafka, server)
        advice: AbstractContextManager[None] = nullcontext()
    else:
        advice = _advising(server, overrides_kafka=bool(kafka))
        kafka = None
    with advice, ReadProgress() as shown:
        async with connect(kafka=kafka, server=server, fleet=fleet, on_remark=note, on_progress=shown) as client:
            yield client


@asynccontextmanager
async def open_api(server: str | None, fleet: str | None) -> AsyncIterator["HttpApi"]:
    from subsched.client.http import HttpApi

    with _advising(server), ReadProgress() as shown:
        async with HttpApi.open(server, fleet, on_progress=shown) as api:
            yield api


@asynccontextmanager
async def service_if_any(kafka: str | None, server: str | None, fleet: str | None) -> AsyncIterator["HttpApi | None"]:
    """The service that `open_client` would reach. Beside Kafka, that is one which was given, and has the fleet."""
    from subsched.client.beside import ServiceBeside
    from subsched.client.transport import DEFAULT_FLEET

    if not uses_kafka(kafka, server):
        async with open_api(server, fleet) as api:
            yield api
    elif server := _server_beside(kafka, server):
        with ReadProgress() as shown:
            async with ServiceBeside(server, fleet or DEFAULT_FLEET, None, shown).if_serving(
                "leader", "standby"
            ) as one:
                yield one
    else:
        yield None


def _log_to_standard_error() -> None:
    """A warning from Kafka's adapter would otherwise land on standard output, among the results."""
    import structlog

    structlog.configure(logger_factory=lambda *_: structlog.PrintLogger(sys.stderr))


def ask_api(server: str | None, fleet: str | None, question: Callable[["HttpApi"], Awaitable[Result]]) -> Result:
    async def ask() -> Result:
        async with open_api(server, fleet) as api:
            return await question(api)

    return run(ask)


@asynccontextmanager
async def open_log(kafka: str | None, fleet: str | None) -> AsyncIterator["Log"]:
    from subsched.client.transport import DEFAULT_FLEET
    from subsched.runtime.kafka import connect_kafka
    from subsched.runtime.settings import KafkaSettings

    if not kafka:
        raise InvalidInput("this command needs --kafka or SUBSCHED_KAFKA")
    fleet = fleet or DEFAULT_FLEET
    _log_to_standard_error()
    async with connect_kafka(KafkaSettings.load(kafka)) as broker, broker.naming_absence(fleet):
        yield broker.log(fleet)
