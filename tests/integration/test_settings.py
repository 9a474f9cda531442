"""Addresses and SUBSCHED_* variables. Nothing here connects."""

import pytest

from subsched.model.errors import InvalidInput
from subsched.runtime.settings import KafkaSettings, Login, RedisSettings, read_secret

SASL = {"SUBSCHED_KAFKA_SASL_MECHANISM": "scram-sha-512", "SUBSCHED_KAFKA_USERNAME": "me"}
OAUTH = {"SUBSCHED_KAFKA_SASL_MECHANISM": "oauthbearer"}
TOKEN_FILE = {"SUBSCHED_KAFKA_OAUTH_TOKEN_FILE": "token"}
ENDPOINT = {
    "SUBSCHED_KAFKA_OAUTH_TOKEN_URL": "https://login.test/token",
    "SUBSCHED_KAFKA_OAUTH_CLIENT_ID": "me",
    "SUBSCHED_KAFKA_OAUTH_CLIENT_SECRET": "hunter2",
}


def test_kafka_defaults():
    settings = KafkaSettings.load("kafka-1.test:9093, kafka_2,[::1]:9094", {})
    assert settings.hosts == [("kafka-1.test", 9093), ("kafka_2", 9092), ("::1", 9094)]
    assert (settings.tls, settings.sasl_mechanism, settings.compression, settings.group) == (
        None,
        None,
        None,
        "subsched",
    )
    assert list(settings.topics("east").values()) == [
        f"subsched.east.{role}" for role in ("events", "decisions", "dead-letters", "history", "leader")
    ]


@pytest.mark.parametrize("days", ["0", "-1", "7d", "nan", "99999"])
def test_a_bad_retention_is_refused(days):
    with pytest.raises(InvalidInput, match="SUBSCHED_HISTORY_RETENTION_DAYS"):
        KafkaSettings.load("kafka", {"SUBSCHED_HISTORY_RETENTION_DAYS": days})


def test_topic_names_come_from_templates():
    settings = KafkaSettings.load("kafka", {"SUBSCHED_DEAD_LETTERS_TOPIC": "dlq-{fleet}"})
    assert settings.topics("east")["dead-letters"] == "dlq-east"
    with pytest.raises(InvalidInput, match="SUBSCHED_EVENTS_TOPIC"):
        KafkaSettings.load("kafka", {"SUBSCHED_EVENTS_TOPIC": "{flet}.events"}).topics("east")


@pytest.mark.parametrize("fleet", ["", "a b", "a}b", "a/b", "é", "a\n", "x" * 240])
def test_a_fleet_name_must_suit_a_topic(fleet):
    with pytest.raises(InvalidInput, match="1 to 249 letters"):
        KafkaSettings.load("kafka", {}).topics(fleet)


@pytest.mark.parametrize(
    "address", ["", "a,", "a:b", "a:0", "a:65536", "a..b", "x" * 64, "[1]:9", "kafka://a:9092", "me:hunter2@a:9092"]
)
def test_a_bad_kafka_address_is_refused_unquoted(address):
    with pytest.raises(InvalidInput, match="HOST:PORT") as refused:
        KafkaSettings.load(address, {})
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    ("environment", "named"),
    [
        (SASL, "_PASSWORD go together"),
        (OAUTH, "either SUBSCHED_KAFKA_OAUTH_TOKEN_FILE, or"),
        (OAUTH | ENDPOINT | TOKEN_FILE, "either SUBSCHED_KAFKA_OAUTH_TOKEN_FILE, or"),
        (OAUTH | ENDPOINT | {"SUBSCHED_KAFKA_OAUTH_CLIENT_ID": ""}, "_CLIENT_ID and _CLIENT_SECRET"),
        (OAUTH | ENDPOINT | {"SUBSCHED_KAFKA_OAUTH_TOKEN_URL": "http://login.test"}, "must be an https://"),
        (OAUTH | ENDPOINT | {"SUBSCHED_KAFKA_OAUTH_TOKEN_URL": "https://login.test:x"}, "must be an https://"),
        (OAUTH | ENDPOINT | {"SUBSCHED_KAFKA_OAUTH_CA_FILE": "/missing"}, "OAUTH_CA_FILE: cannot read"),
        (OAUTH | TOKEN_FILE | {"SUBSCHED_KAFKA_OAUTH_EXTENSIONS": "pool"}, "must be NAME=VALUE"),
        (OAUTH | TOKEN_FILE | {"SUBSCHED_KAFKA_USERNAME": "me"}, "takes no SUBSCHED_KAFKA_USERNAME"),
        (TOKEN_FILE, "needs SUBSCHED_KAFKA_SASL_MECHANISM=OAUTHBEARER"),
        ({"SUBSCHED_KAFKA_PASSWORD": "x"}, "SUBSCHED_KAFKA_SASL_MECHANISM"),
        ({"SUBSCHED_KAFKA_SASL_MECHANISM": "GSSAPI"}, "one of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512"),
        ({"SUBSCHED_KAFKA_COMPRESSION": "zip"}, "SUBSCHED_KAFKA_COMPRESSION"),
        ({"SUBSCHED_KAFKA_REPLICATION_FACTOR": "0"}, "SUBSCHED_KAFKA_REPLICATION_FACTOR"),
        ({"SUBSCHED_KAFKA_TLS": "maybe"}, "SUBSCHED_KAFKA_TLS"),
        ({"SUBSCHED_KAFKA_CA_FILE": __file__}, "TLS is off"),
        ({"SUBSCHED_KAFKA_TLS": "1", "SUBSCHED_KAFKA_CA_FILE": __file__}, "SUBSCHED_KAFKA_CA_FILE: expected PEM"),
        ({"SUBSCHED_KAFKA_TLS": "1", "SUBSCHED_KAFKA_CA_FILE": "absent"}, "SUBSCHED_KAFKA_CA_FILE: cannot read"),
        ({"SUBSCHED_KAFKA_TLS": "1", "SUBSCHED_KAFKA_KEY_FILE": __file__}, "needs SUBSCHED_KAFKA_CERT_FILE"),
    ],
)
def test_a_bad_variable_is_named(environment, named):
    with pytest.raises(InvalidInput, match=named):
        KafkaSettings.load("kafka", environment)


def test_an_encrypted_key_without_its_password_is_refused_and_nothing_prompts(certificates):
    files = {"SUBSCHED_REDIS_CERT_FILE": certificates.client_cert, "SUBSCHED_REDIS_KEY_FILE": certificates.client_key}
    with pytest.raises(InvalidInput, match="SUBSCHED_REDIS_KEY_PASSWORD"):
        RedisSettings.load("rediss://redis", files)


@pytest.mark.parametrize(
    ("url", "hosts", "service", "database", "login"),
    [
        ("redis://redis", [("redis", 6379)], None, 0, Login()),
        ("redis://:p%40ss@[::1]:7000/", [("::1", 7000)], None, 0, Login(None, "p@ss")),
        ("rediss://me:a/b@c:d@redis/3", [("redis", 6379)], None, 3, Login("me", "a/b@c:d")),
        ("redis+sentinel://a,b:5000/main", [("a", 26379), ("b", 5000)], "main", 0, Login()),
        ("rediss+sentinel://me:x@a/main/2", [("a", 26379)], "main", 2, Login("me", "x")),
    ],
)
def test_redis_urls(url, hosts, service, database, login):
    settings = RedisSettings.load(url, {})
    assert (settings.hosts, settings.sentinel_service, settings.database) == (hosts, service, database)
    assert (settings.login, bool(settings.tls)) == (login, url.startswith("rediss"))


@pytest.mark.parametrize(
    "url", ["redis:6379", "redis://me:hunter2", "redis://a,b", "redis://a?password=hunter2", "redis+sentinel://a"]
)
def test_a_bad_redis_url_is_refused_unquoted(url):
    with pytest.raises(InvalidInput, match="must be redis") as refused:
        RedisSettings.load(url, {})
    assert "hunter2" not in str(refused.value)


def test_no_secret_is_in_a_repr():
    secrets = ("REDIS_SENTINEL_PASSWORD", "REDIS_KEY_PASSWORD", "KAFKA_PASSWORD")
    environment = SASL | {f"SUBSCHED_{name}": "hunter2" for name in secrets}
    redis, kafka = RedisSettings.load("rediss://me:hunter2@redis/1", environment), KafkaSettings.load("a", environment)
    assert redis.login.password == kafka.login.password == "hunter2"
    assert "hunter2" not in repr((redis, kafka))
    assert redis.address == "rediss://redis/1"


@pytest.mark.parametrize("content", [b" se cret", b" se cret\n", b"\xef\xbb\xbf se cret\r\n"])
def test_a_secret_file_loses_only_its_line_break(tmp_path, content):
    (tmp_path / "secret").write_bytes(content)
    assert read_secret("X", {"X_FILE": str(tmp_path / "secret")}) == " se cret"


@pytest.mark.parametrize(("content", "cause"), [(None, "cannot read"), (b"\n", "empty"), (b"\xff", "not UTF-8")])
def test_a_bad_secret_file_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "secret").write_bytes(content)
    with pytest.raises(InvalidInput, match=f"X_FILE: .*{cause}"):
        read_secret("X", {"X_FILE": str(tmp_path / "secret")})


def test_a_secret_has_one_source():
    with pytest.raises(InvalidInput, match="both set"):
        read_secret("X", {"X": "one", "X_FILE": "another"})
