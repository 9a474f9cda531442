"""Fixtures for the adapters. `broker` and `store` run a test both in process and on real servers."""

from types import SimpleNamespace

import pytest
import trustme
from confluent_kafka.admin import AdminClient, NewTopic
from cryptography.hazmat.primitives import serialization

from subsched.runtime.memory import MemoryBroker, MemoryCheckpoints
from tests.integration.helpers import KAFKA_PASSWORD, KEY_PASSWORD, kafka_at, redis_at
from tests.integration.managed import ManagedKafka


@pytest.fixture
async def kafka(kafka_address, fleet_name):
    async with kafka_at(kafka_address, SUBSCHED_KAFKA_GROUP=fleet_name) as broker:
        yield broker


@pytest.fixture
def create_topic(kafka_address, fleet_name):
    """Makes one of the fleet's topics as its owner might have, before the scheduler first runs."""

    def create(role, partitions=1, config=None, address=kafka_address):
        admin = AdminClient({"bootstrap.servers": address})
        topic = NewTopic(f"subsched.{fleet_name}.{role}", partitions, 1, config=config or {"cleanup.policy": "compact"})
        admin.create_topics([topic])[topic.topic].result()
        return topic.topic

    return create


@pytest.fixture(params=["memory", "kafka"])
def kind_of_broker(request):
    return request.param


@pytest.fixture
def broker(kind_of_broker, request, anyio_backend):
    """Its events and decisions have three partitions."""
    if kind_of_broker == "memory":
        return MemoryBroker(partitions=3)
    for role in ("events", "decisions"):
        request.getfixturevalue("create_topic")(role, partitions=3)
    return request.getfixturevalue("kafka")


@pytest.fixture
async def redis_checkpoints(redis_url):
    async with redis_at(redis_url) as checkpoints:
        yield checkpoints


@pytest.fixture(params=["memory", "redis"])
def checkpoints(request, anyio_backend):
    return MemoryCheckpoints() if request.param == "memory" else request.getfixturevalue("redis_checkpoints")


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """PEM files: an authority, a server's and a client's certificates from it, and an unrelated authority."""
    folder = tmp_path_factory.mktemp("certificates")
    authority = trustme.CA()
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("scheduler.test")

    def pkcs8(leaf, encryption):
        key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
        return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)

    contents = {
        "ca": authority.cert_pem.bytes(),
        "other_ca": trustme.CA().cert_pem.bytes(),
        "server": pkcs8(server, serialization.NoEncryption()) + server.cert_chain_pems[0].bytes(),
        "client_cert": client.cert_chain_pems[0].bytes(),
        "client_key": pkcs8(client, serialization.BestAvailableEncryption(KEY_PASSWORD.encode())),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return SimpleNamespace(**{name: str(folder / name) for name in contents})


@pytest.fixture(scope="session")
def own_kafka(running, tmp_path_factory, certificates):
    """A second broker, with secure listeners, a policy and an eager log cleaner. A test may pause or restart it."""
    login = "org.apache.kafka.common.security.{}LoginModule required{};".format
    users = f' user_scheduler="{KAFKA_PASSWORD}" user_limited="{KAFKA_PASSWORD}"'
    settings = {
        "log.cleaner.backoff.ms": 50,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:scheduler;User:client",
        "ssl.principal.mapping.rules": "RULE:^.+$/client/",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates.server,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates.ca,
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": login("plain.Plain", users),
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": login("scram.Scram", ""),
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": login("scram.Scram", ""),
        "listener.name.brief.sasl.enabled.mechanisms": "OAUTHBEARER,PLAIN",
        "listener.name.brief.oauthbearer.sasl.jaas.config": login("oauthbearer.OAuthBearer", ""),  # unsigned tokens
        "listener.name.brief.oauthbearer.connections.max.reauth.ms": 3_600_000,  # or until the token expires
        "listener.name.brief.plain.sasl.jaas.config": login("plain.Plain", users),
        "listener.name.brief.plain.connections.max.reauth.ms": 2000,
    }
    server = ManagedKafka(
        tmp_path_factory.mktemp("own-kafka"),
        settings,
        listeners={"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL", "BRIEF": "SASL_PLAINTEXT"},
        format_options=[
            f"--add-scram=SCRAM-SHA-{bits}=[name=scheduler,password={KAFKA_PASSWORD}]" for bits in (256, 512)
        ],
    )
    with running(server):
        yield server
