"""One `subsched serve` on real Kafka and Redis, and one embedded. Each test keeps to a namespace of its own."""

import uuid

import pytest

from infra import KafkaServer, RedisServer
from tests.commands import serving, subsched, write_events
from tests.end_to_end.deployment import Deployment


@pytest.fixture(scope="session")
def quick_steps(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "config.yaml"
    path.write_text("settleSeconds: 0.2\n")
    return "--config", path


@pytest.fixture(scope="session")
def kafka_service(kafka_address, redis_url, quick_steps):
    fleet = f"test-{uuid.uuid4().hex[:12]}"
    variables = {"SUBSCHED_KAFKA": kafka_address, "SUBSCHED_REDIS": redis_url, "SUBSCHED_FLEET": fleet}
    variables["SUBSCHED_KAFKA_GROUP"] = fleet
    with serving(*quick_steps, env=variables) as url:
        yield {**variables, "SUBSCHED_SERVER": url}


@pytest.fixture(scope="session")
def embedded_service(quick_steps):
    with serving("--embedded", *quick_steps) as url:
        yield {"SUBSCHED_SERVER": url}


@pytest.fixture
def service(request, monkeypatch):
    """Points the commands at a service: the one on Kafka, unless the test is parametrized with the other."""
    variables = request.getfixturevalue(getattr(request, "param", "kafka_service"))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


@pytest.fixture
def apply(service, tmp_path):
    """Applies objects, waits, and gives the decisions by subscription."""

    def run(*objects, flags=("--wait",), status=0):
        events = write_events(tmp_path / "applied.jsonl", *objects)
        decisions = subsched("apply", "-f", events, "-o", "json", *flags, status=status).json
        return {decision["subscription"]: decision for decision in decisions}

    return run


@pytest.fixture(scope="session")
def own_kafka(running, tmp_path_factory):
    """A broker that may be crashed, and that compacts without delay."""
    with running(KafkaServer(tmp_path_factory.mktemp("own-kafka"), {"log.cleaner.backoff.ms": 100})) as server:
        yield server


@pytest.fixture
def own_redis(running, tmp_path):
    with running(RedisServer(tmp_path / "redis")) as server:
        yield server


@pytest.fixture
def deployment(tmp_path, own_kafka, own_redis, fleet_name):
    with Deployment(tmp_path, own_kafka.address, own_redis.url, fleet_name) as deployment:
        yield deployment
