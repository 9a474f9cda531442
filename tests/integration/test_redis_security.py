"""TLS and ACLs on a real Redis, and the one line that each mistake gives."""

import re
from types import SimpleNamespace

import pytest

from infra import RedisSentinel, RedisServer, free_port
from subsched.runtime.ports import CheckpointDamaged, StoreError
from tests.integration.helpers import KEY_PASSWORD, head, load_all, redis_at

pytestmark = pytest.mark.anyio


def tls_settings(port, certificates):
    return [
        "port 0",
        f"tls-port {port}",
        f"tls-cert-file {certificates.server}",
        f"tls-key-file {certificates.server}",
        f"tls-ca-cert-file {certificates.ca}",
    ]


@pytest.fixture(scope="module")
def secure_port(running, tmp_path_factory, certificates, pytestconfig):
    rights = re.search(
        r"ACL SETUSER scheduler on >PASSWORD (.*)", (pytestconfig.rootpath / "docs/connections.md").read_text()
    )[1]
    port = free_port()
    settings = [
        *tls_settings(port, certificates),
        "user default off",
        f"user scheduler on >p@ss/word {rights}",
        f"user hampered on >p@ss/word {rights} -hset",
    ]
    with running(RedisServer(tmp_path_factory.mktemp("redis"), settings)):
        yield port


@pytest.fixture
def tls(certificates):
    return {
        "SUBSCHED_REDIS_CA_FILE": certificates.ca,
        "SUBSCHED_REDIS_CERT_FILE": certificates.client_cert,
        "SUBSCHED_REDIS_KEY_FILE": certificates.client_key,
        "SUBSCHED_REDIS_KEY_PASSWORD": KEY_PASSWORD,
    }


async def refusal(url, environment):
    async with redis_at(url, **environment) as checkpoints:
        with pytest.raises(StoreError) as refused:
            await checkpoints.store("east").head()
    assert "\n" not in str(refused.value)
    return str(refused.value)


async def test_mutual_tls_with_the_documented_rights(secure_port, tls, fleet_name):
    async with redis_at(f"rediss://scheduler:p%40ss%2Fword@127.0.0.1:{secure_port}/1", **tls) as checkpoints:
        store = checkpoints.store(fleet_name)
        await store.replace(None, head("1"), {"objects": {"a": b"1"}})
        assert await load_all(store, "1", ["objects"]) == {"objects": {"a": b"1"}}
        await store.write("1", head("2"), {"objects": {"a": None, "b": b"2"}})
        assert (await store.head(), await store.sizes()) == (head("2"), {"objects": 1})


async def test_a_write_that_a_missing_right_cuts_short_reads_as_damage(secure_port, tls, fleet_name):
    async with (
        redis_at(f"rediss://scheduler:p@ss/word@127.0.0.1:{secure_port}", **tls) as full,
        redis_at(f"rediss://hampered:p@ss/word@127.0.0.1:{secure_port}", **tls) as hampered,
    ):
        await full.store(fleet_name).replace(None, head("1"), {"objects": {"a": b"1"}})
        with pytest.raises(StoreError):
            await hampered.store(fleet_name).write("1", head("2"), {"objects": {"a": b"2"}})
        with pytest.raises(CheckpointDamaged):
            await full.store(fleet_name).head()


@pytest.mark.parametrize("login", ["scheduler:typo@", ""])
async def test_a_wrong_or_missing_password(secure_port, tls, login):
    message = await refusal(f"rediss://{login}127.0.0.1:{secure_port}", tls)
    assert message == f"Redis at rediss://127.0.0.1:{secure_port}: wrong or missing user name or password"


async def test_a_certificate_from_another_authority_or_for_another_name(secure_port, tls, certificates):
    distrustful = tls | {"SUBSCHED_REDIS_CA_FILE": certificates.other_ca}
    assert "certificate verify failed" in await refusal(f"rediss://127.0.0.1:{secure_port}", distrustful)
    assert "Hostname mismatch" in await refusal(f"rediss://localhost:{secure_port}", tls)


async def test_the_ca_file_replaces_the_systems_authorities(
    running, secure_port, tls, certificates, tmp_path, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", certificates.ca)
    port = free_port()
    settings = [
        *tls_settings(port, certificates),
        "tls-replication yes",
        "sentinel down-after-milliseconds main 600000",  # it has no login there
    ]
    host = "scheduler:p@ss/word@127.0.0.1"
    with running(RedisSentinel(tmp_path, SimpleNamespace(port=secure_port), "main", settings)):
        for url in (f"rediss://{host}:{secure_port}", f"rediss+sentinel://{host}:{port}/main"):
            async with redis_at(url, **tls | {"SUBSCHED_REDIS_CA_FILE": ""}) as checkpoints:
                assert await checkpoints.store("none").head() is None
            assert "verify failed" in await refusal(url, tls | {"SUBSCHED_REDIS_CA_FILE": certificates.other_ca})


async def test_a_closed_port():
    port = free_port()
    assert (
        await refusal(f"redis://:secret@127.0.0.1:{port}", {})
        == f"Redis at redis://127.0.0.1:{port}: connection refused"
    )
