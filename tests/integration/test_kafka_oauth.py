"""SASL OAUTHBEARER, and logins that run out, on a real broker that takes unsigned tokens."""

import json
import logging
import ssl
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import anyio
import pytest
from aiokafka.conn import AIOKafkaConnection, CloseReason
from structlog.testing import capture_logs

from subsched.runtime.kafka import oauth, sessions
from subsched.runtime.kafka.oauth import NoToken, Tokens
from subsched.runtime.ports import LogError, Topic
from subsched.runtime.settings import KafkaSettings
from tests.integration.helpers import KAFKA_PASSWORD, eventually, kafka_at, read_all

pytestmark = pytest.mark.anyio

OAUTHBEARER = {"SUBSCHED_KAFKA_SASL_MECHANISM": "OAUTHBEARER"}
SECRET = "s3cret:&"
LIFE_SECONDS = 3


def token(life_seconds):
    parts = {"alg": "none"}, {"sub": "scheduler", "exp": time.time() + life_seconds}
    return "".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = f"Basic {b64encode(b'subsched:s3cret%3A%26').decode()}"
        status, body = 401, {"error": "invalid_client", "error_description": self.headers["Authorization"]}
        if (self.headers["Authorization"], form) == (login, {"grant_type": ["client_credentials"], "scope": ["a b"]}):
            self.server.given.append(token(LIFE_SECONDS))
            status, body = self.server.answer or (200, {"access_token": self.server.given[-1], "expires_in": "3"})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint(certificates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates.server)
    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.given, server.answer = [], None
        server.variables = OAUTHBEARER | {
            "SUBSCHED_KAFKA_OAUTH_TOKEN_URL": f"https://127.0.0.1:{server.server_port}/token",
            "SUBSCHED_KAFKA_OAUTH_CA_FILE": certificates.ca,
            "SUBSCHED_KAFKA_OAUTH_CLIENT_ID": "subsched",
            "SUBSCHED_KAFKA_OAUTH_CLIENT_SECRET": SECRET,
            "SUBSCHED_KAFKA_OAUTH_SCOPE": "a b",
            "SUBSCHED_KAFKA_OAUTH_EXTENSIONS": "logicalCluster=one, pool=two",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def lead(address, variables, fleet, seconds):
    async with kafka_at(address, SUBSCHED_KAFKA_GROUP=fleet, **variables) as broker:
        log, assignments, count = broker.log(fleet), [], 0
        await log.prepare()
        async with broker.join([fleet], "one", assignments.append), log.writer() as writer:
            await eventually(lambda: assignments)
            until = time.monotonic() + seconds
            while time.monotonic() < until:
                count += 1
                written = await writer.commit([(str(count), b"1")], [], {0: count})
        assert assignments == [{fleet}]
        assert len(await read_all(log, Topic.DECISIONS, reach=written)) == count


async def test_no_commit_fails_and_no_connection_is_dropped_as_logins_run_out(
    own_kafka, endpoint, fleet_name, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG)
    reasons = []

    def close(connection, reason=None, exc=None, close=AIOKafkaConnection.close):
        reasons.append(reason)
        return close(connection, reason, exc)

    def rotate():
        (tmp_path / "new").write_text(token(LIFE_SECONDS) + "\n")
        (tmp_path / "new").rename(tmp_path / "token")

    async def keep_rotating():
        while True:
            await anyio.sleep(0.2)
            rotate()

    monkeypatch.setattr(AIOKafkaConnection, "close", close)
    monkeypatch.setattr(sessions, "SHARE_OF_SESSION_USED", 0.3)  # so that a busy machine has a second to spare
    rotate()
    logins = {
        "file": OAUTHBEARER | {"SUBSCHED_KAFKA_OAUTH_TOKEN_FILE": str(tmp_path / "token")},
        "endpoint": endpoint.variables,
        "password": {
            "SUBSCHED_KAFKA_SASL_MECHANISM": "PLAIN",
            "SUBSCHED_KAFKA_USERNAME": "scheduler",
            "SUBSCHED_KAFKA_PASSWORD": KAFKA_PASSWORD,
        },
    }
    async with anyio.create_task_group() as rotating:
        rotating.start_soon(keep_rotating)
        async with anyio.create_task_group() as leaders:
            for name, variables in logins.items():
                leaders.start_soon(lead, own_kafka.addresses["BRIEF"], variables, f"{fleet_name}-{name}", 3.2)
        rotating.cancel_scope.cancel()
    assert CloseReason.CONNECTION_BROKEN not in reasons
    assert len(endpoint.given) >= 2
    assert not any(secret in caplog.text for secret in (SECRET, *endpoint.given))


async def test_each_mistake_is_named(own_kafka, endpoint, certificates, tmp_path):
    async def refusal(variables):
        with pytest.raises(LogError) as refused:
            async with kafka_at(own_kafka.addresses["BRIEF"], **variables):
                pass
        return str(refused.value).partition("cannot connect: ")[2]

    from_file = OAUTHBEARER | {"SUBSCHED_KAFKA_OAUTH_TOKEN_FILE": str(tmp_path / "token")}
    assert (await refusal(from_file)).startswith("SUBSCHED_KAFKA_OAUTH_TOKEN_FILE: cannot read the file")
    (tmp_path / "token").write_text(token(-60))
    assert await refusal(from_file) == 'the broker refused the OAuth token: {"status":"invalid_token"}'
    mistyped = endpoint.variables | {"SUBSCHED_KAFKA_OAUTH_CLIENT_SECRET": "typo"}
    assert await refusal(mistyped) == "the token endpoint answered 401 invalid_client"
    distrustful = endpoint.variables | {"SUBSCHED_KAFKA_OAUTH_CA_FILE": certificates.other_ca}
    assert "certificate verify failed" in await refusal(distrustful)
    endpoint.answer = 200, {"token": "elsewhere"}
    assert "not JSON with an access_token" in await refusal(endpoint.variables)


async def test_a_token_is_shared_and_outlasts_an_outage_of_the_endpoint_until_it_expires(endpoint, monkeypatch):
    now = 0
    monkeypatch.setattr(oauth, "monotonic", lambda: now)
    tokens = Tokens(KafkaSettings.load("127.0.0.1", endpoint.variables).oauth)
    first = await tokens.token()
    assert (await tokens.token(), endpoint.given) == (first, [first])
    now, endpoint.answer = 2, (503, {})
    with capture_logs() as logs:
        assert await tokens.token() == first
    assert [entry["error"] for entry in logs] == ["the token endpoint answered 503"]
    now = 3
    with pytest.raises(NoToken, match="503"):
        await tokens.token()
    endpoint.answer = None
    assert await tokens.token() == endpoint.given[-1] != first
