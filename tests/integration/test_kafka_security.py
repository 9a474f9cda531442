"""TLS, mutual TLS and SASL on a real broker, and the one line that each mistake gives."""

import logging
import socket

import pytest
from confluent_kafka.admin import AclBinding, AdminClient

from infra import free_port
from subsched.runtime.kafka import cluster
from subsched.runtime.ports import LogError, Message, Topic
from subsched.runtime.settings import SASL_MECHANISMS
from tests.integration.helpers import KAFKA_PASSWORD, KEY_PASSWORD, eventually, kafka_at, read_all

pytestmark = pytest.mark.anyio


@pytest.fixture
def tls(certificates):
    return {"SUBSCHED_KAFKA_TLS": "true", "SUBSCHED_KAFKA_CA_FILE": certificates.ca}


def sasl(mechanism, password=KAFKA_PASSWORD):
    return {
        "SUBSCHED_KAFKA_SASL_MECHANISM": mechanism,
        "SUBSCHED_KAFKA_USERNAME": "scheduler",
        "SUBSCHED_KAFKA_PASSWORD": password,
    }


async def check_every_kind_of_client(address, environment, fleet):
    async with kafka_at(address, SUBSCHED_KAFKA_GROUP=fleet, **environment) as broker:
        log = broker.log(fleet)
        await log.prepare()
        async with broker.join([fleet], "one", lambda _: None) as membership:
            await eventually(lambda: membership.confirm(fleet))
        async with log.producer() as producer, log.writer() as writer:
            written = await writer.commit([("a", b"decision")], [], await producer.send([Message(b"a", b"event")]))
        assert await read_all(log, Topic.DECISIONS, reach=written) == [(b"a", b"decision")]


async def refusal(address, environment):
    with pytest.raises(LogError) as refused:
        async with kafka_at(address, **environment):
            pass
    prefix = f"Kafka at {address}: cannot connect: "
    assert str(refused.value).startswith(prefix)
    assert "\n" not in str(refused.value)
    return str(refused.value).removeprefix(prefix)


async def test_tls(own_kafka, tls, fleet_name):
    await check_every_kind_of_client(own_kafka.addresses["TLS"], tls, fleet_name)


async def test_mutual_tls_with_an_encrypted_key(own_kafka, tls, certificates, fleet_name):
    identity = {
        "SUBSCHED_KAFKA_CERT_FILE": certificates.client_cert,
        "SUBSCHED_KAFKA_KEY_FILE": certificates.client_key,
        "SUBSCHED_KAFKA_KEY_PASSWORD": KEY_PASSWORD,
    }
    await check_every_kind_of_client(own_kafka.addresses["MUTUAL"], tls | identity, fleet_name)


@pytest.mark.parametrize("mechanism", SASL_MECHANISMS)
async def test_sasl_over_tls_logs_no_password(own_kafka, tls, fleet_name, caplog, mechanism):
    caplog.set_level(logging.DEBUG)
    await check_every_kind_of_client(own_kafka.addresses["SASL"], tls | sasl(mechanism), fleet_name)
    assert KAFKA_PASSWORD not in caplog.text


@pytest.mark.parametrize("mechanism", SASL_MECHANISMS)
async def test_a_wrong_password(own_kafka, tls, mechanism):
    assert await refusal(own_kafka.addresses["SASL"], tls | sasl(mechanism, "typo")) == "wrong user name or password"


async def test_the_documented_rights_are_enough_and_a_missing_one_is_named(own_kafka, tls, fleet_name):
    prefix = f"subsched.{fleet_name}."
    rights = [
        ("TOPIC", prefix, "READ"),
        ("TOPIC", prefix, "DESCRIBE_CONFIGS"),
        ("TOPIC", f"{prefix}decisions", "WRITE"),
        ("TOPIC", f"{prefix}dead-letters", "WRITE"),
        ("GROUP", fleet_name, "READ"),
        ("TRANSACTIONAL_ID", f"{prefix}decisions", "WRITE"),
    ]
    admin = AdminClient({"bootstrap.servers": own_kafka.address})
    acls = [AclBinding(kind, name, "PREFIXED", "User:limited", "*", right, "ALLOW") for kind, name, right in rights]
    for created in admin.create_acls(acls).values():
        created.result()
    async with kafka_at(own_kafka.address, SUBSCHED_KAFKA_GROUP=fleet_name) as owner:
        await owner.log(fleet_name).prepare()
        async with owner.join([fleet_name], "owner", lambda _: None) as membership:
            await eventually(lambda: membership.confirm(fleet_name))

    limited = tls | sasl("PLAIN") | {"SUBSCHED_KAFKA_USERNAME": "limited", "SUBSCHED_KAFKA_GROUP": fleet_name}
    async with kafka_at(own_kafka.addresses["SASL"], **limited) as broker:
        log = broker.log(fleet_name)
        await log.prepare()
        async with broker.join([fleet_name], "limited", lambda _: None) as membership:
            await eventually(lambda: membership.confirm(fleet_name))
        async with log.writer() as writer:
            written = await writer.commit([("a", b"1")], [Message(None, b"bad")], {0: 0})
        assert await read_all(log, Topic.DECISIONS, reach=written) == [(b"a", b"1")]
        assert await eventually(log.committed_offsets) == {0: 0}
        with pytest.raises(LogError, match=f"cannot write to {prefix}events: .*TopicAuthorizationFailed"):
            async with log.producer() as producer:
                await producer.send([Message(b"a", b"1")])


async def test_the_ca_file_replaces_the_systems_authorities(own_kafka, tls, certificates, fleet_name, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", certificates.ca)
    async with kafka_at(own_kafka.addresses["TLS"], SUBSCHED_KAFKA_TLS="true") as broker:
        assert await broker.log(fleet_name).committed_offsets() == {}
    environment = tls | {"SUBSCHED_KAFKA_CA_FILE": certificates.other_ca}
    assert "certificate is not trusted" in await refusal(own_kafka.addresses["TLS"], environment)


async def test_a_certificate_for_another_name(own_kafka, tls):
    address = own_kafka.addresses["TLS"].replace("127.0.0.1", "localhost")
    assert "Hostname mismatch" in await refusal(address, tls)


@pytest.mark.parametrize(("listener", "with_tls"), [("MUTUAL", True), ("SASL", True), ("TLS", False)])
async def test_less_security_than_the_listener_wants(own_kafka, tls, listener, with_tls):
    assert "suit the listener" in await refusal(own_kafka.addresses[listener], tls if with_tls else {})


async def test_sasl_where_there_is_none(own_kafka, tls):
    assert "SUBSCHED_KAFKA_SASL_MECHANISM" in await refusal(own_kafka.addresses["TLS"], tls | sasl("PLAIN"))


async def test_a_closed_port():
    assert await refusal(f"127.0.0.1:{free_port()}", {}) == "connection refused"


async def test_a_port_that_never_answers(monkeypatch):
    monkeypatch.setattr(cluster, "REQUEST_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert await refusal(f"127.0.0.1:{silent.getsockname()[1]}", {}) == "no answer in time"


async def test_one_good_address_among_several_is_enough(kafka_address, fleet_name):
    async with kafka_at(f"127.0.0.1:{free_port()}, {kafka_address}") as broker:
        assert await broker.log(fleet_name).committed_offsets() == {}
