"""Which tests are slow, and real servers for any that asks: one Kafka and one Redis a run, or the environment's."""

import os
import signal
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from infra import KafkaServer, RedisServer, Unobtainable

# Taken out of the environment, so that no command under test reaches a server unless it is told to.
GIVEN = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("SUBSCHED_")}

# A shell starts background jobs with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Folders and modules that start processes, serve HTTP or play many seeds.
SLOW = [
    "benchmarks",
    "chaos/test_run.py",
    "cli/test_process.py",
    "cli/test_read_ahead.py",
    "client/test_http.py",
    "end_to_end",
    "engine/fixes",
    "engine/property",
    "engine/test_shortcuts.py",
    "integration",
    "runtime/test_simulation.py",
    "web",
]


def pytest_itemcollected(item):
    """Every real server is started through `running`, so a test that needs one is slow wherever it is."""
    if "running" in item.fixturenames or any(item.path.is_relative_to(Path(__file__).parent / path) for path in SLOW):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def running():
    """`with running(server):` starts it and kills it. If it cannot be had the test is skipped, or in CI fails."""

    @contextmanager
    def run(server):
        with ExitStack() as stack:
            try:
                stack.enter_context(server)
            except Unobtainable as error:
                give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
                give_up(f"NOT TESTED ON A REAL {type(server).__name__}: {error} (try `python -m infra install`)")
            yield server

    return run


@pytest.fixture(scope="session")
def kafka_address(running, tmp_path_factory):
    if address := GIVEN.get("SUBSCHED_KAFKA"):
        yield address
    else:
        with running(KafkaServer(tmp_path_factory.mktemp("kafka"))) as server:
            yield server.address


@pytest.fixture(scope="session")
def redis_url(running, tmp_path_factory):
    """Shared, and perhaps someone's own: a test that flushes or stops Redis starts one for itself."""
    if url := GIVEN.get("SUBSCHED_REDIS"):
        yield url
    else:
        with running(RedisServer(tmp_path_factory.mktemp("redis"))) as server:
            yield server.url


@pytest.fixture
def fleet_name():
    """A fleet that no other test or run uses, and so its own topics and Redis keys."""
    return f"test-{uuid.uuid4().hex[:12]}"
